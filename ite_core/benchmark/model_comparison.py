"""Model comparison on a study without ground truth, where PEHE is unavailable."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats
from ite_core.effects.ranking import equalise_fold_means
from ite_core.inference.scores import Scores, compute_contrasts
from ite_core.model import Model
from ite_core.sampling.estimate import Estimate
from ite_core.study.schema import Covariate
from ite_core.study.study import Study

_MIN_GROUP_SIZE = 20
_MAX_EMBEDDED_ROWS = 400
_RELATIVE_TOLERANCE = 1e-9


class HeldOutPredictions(NamedTuple):
    """A model's held-out scores and held-out conditional means."""

    scores: Scores
    expected: Floats


@dataclass(frozen=True)
class ModelComparison:
    """A comparison of one arm's effect on one target, on the patients common to all models.

    A model's doubly robust loss is mean (score - effect)². Its expectation is the mean squared
    error of the effect, plus noise that is the same for every model (Saito and Yasui 2020), so the
    noise cancels in a difference. That requires unbiased scores and held-out effects. Differences
    are reported as signed square roots, which are in the target's unit.
    """

    pooled_scores: Scores
    scores: Floats  # (patients,), doubly robust
    effects: pd.DataFrame  # a column for each model: its default output, held out

    @cached_property
    def _losses(self) -> pd.DataFrame:
        losses = self.effects.sub(self.scores, axis=0) ** 2
        mean_losses = self.pooled_scores.sampling_design.compute_mean(losses.to_numpy())
        return losses.iloc[:, np.argsort(mean_losses, kind="stable")]

    @property
    def best_model(self) -> str:
        """The name of the model with the lowest loss."""
        return str(self._losses.columns[0])

    def estimate_gains(self) -> dict[str, Estimate]:
        """Return the loss of a constant effect minus each model's loss, best model first."""
        average_effect = self.pooled_scores.sampling_design.compute_mean(self.scores)
        constant_loss = (self.scores - average_effect) ** 2
        return self._estimate_root_means(self._losses.rsub(constant_loss, axis=0))

    def estimate_excess_losses(self) -> dict[str, Estimate]:
        """Return each other model's loss minus the best's, paired by patient, best first."""
        other_losses = self._losses.drop(columns=self.best_model)
        return self._estimate_root_means(other_losses.sub(self._losses[self.best_model], axis=0))

    def list_competitive_models(self) -> list[str]:
        """Return the best model, and the models that are not significantly worse."""
        return [
            self.best_model,
            *(
                name
                for name, difference in self.estimate_excess_losses().items()
                if difference.low <= 0
            ),
        ]

    def _estimate_root_means(self, differences: pd.DataFrame) -> dict[str, Estimate]:
        # Treat rounding error between models with identical effects as no difference.
        differences = differences.mask(
            differences.abs() < _RELATIVE_TOLERANCE * self.scores.var(), 0.0
        )
        return {
            str(name): _take_signed_root(
                self.pooled_scores.sampling_design.estimate_mean(column.to_numpy())
            )
            for name, column in differences.items()
        }

    @property
    def is_disputed(self) -> Flags:
        """For each patient, whether the models disagree on the sign of the effect."""
        return ((self.effects.min(axis=1) < 0) & (self.effects.max(axis=1) > 0)).to_numpy()

    def compute_disagreement(self) -> pd.DataFrame:
        """Return, for each pair of models, the proportion of effects with opposite signs."""
        discordant_counts = (self.effects > 0).astype(float).T @ (self.effects < 0).astype(float)
        return (discordant_counts + discordant_counts.T) / len(self.effects)

    def find_disputed_groups(self, study: Study) -> pd.DataFrame:
        """Return each covariate's group with the highest disputed `share`, in descending order."""
        group_rows = []
        codes, is_disputed = study.codes[self.pooled_scores.rows], pd.Series(self.is_disputed)
        for covariate, column in zip(study.schema.covariates, codes.T, strict=True):
            groups = is_disputed.groupby(_assign_groups(covariate, column)).agg(["size", "mean"])
            groups = groups[groups["size"] >= _MIN_GROUP_SIZE].nlargest(1, "mean")
            group_rows += [(covariate.label, *row) for row in groups.itertuples()]
        table = pd.DataFrame(group_rows, columns=["covariate", "group", "patients", "share"])
        return table.sort_values("share", ascending=False, kind="stable")


def _take_signed_root(estimate: Estimate) -> Estimate:
    values = np.array([estimate.estimate, estimate.low, estimate.high])
    return Estimate(*(np.sign(values) * np.sqrt(np.abs(values))).tolist())


def _assign_groups(covariate: Covariate, codes: Floats) -> pd.Series:
    column = pd.Series(codes)
    if covariate.levels or column.nunique() <= 3:
        return column.map(covariate.format_value)
    tertiles = column.groupby(np.digitize(codes, column.quantile([1 / 3, 2 / 3]), right=True))
    low, high = (
        tertiles.transform(statistic).map(covariate.format_value) for statistic in ("min", "max")
    )
    return low.where(low == high, low + " to " + high).where(column.notna(), "unknown")


def is_comparable(study: Study, other: Study) -> bool:
    """Return whether two studies have the same patients and estimand, whatever their encoding."""
    return (
        (study.arms, study.targets.names) == (other.arms, other.targets.names)
        and set(study.setup.covariates) == set(other.setup.covariates)
        and study.setup.outcomes == other.setup.outcomes
        and np.array_equal(study.arm, other.arm)
        and np.array_equal(study.values, other.values, equal_nan=True)
    )


def compare_models(
    held_out: Mapping[str, HeldOutPredictions], arm_index: int, target_index: int
) -> ModelComparison:
    """Compare models on common scores, from their mean nuisances, so that none is favoured."""
    rows = reduce(np.intersect1d, [scores.rows for scores, _ in held_out.values()])
    common_scores, predicted = [], {}
    for name, (scores, expected) in held_out.items():
        is_common = np.isin(scores.rows, rows)
        common_scores.append(scores.take(is_common))
        predicted[name] = equalise_fold_means(
            compute_contrasts(expected)[is_common, arm_index - 1, target_index],
            scores.fold[is_common],
        )
    pooled_scores = replace(
        common_scores[0],
        predictions=np.mean([scores.predictions for scores in common_scores], axis=0),
        propensity=np.mean([scores.propensity for scores in common_scores], axis=0),
    )
    effect_scores = compute_contrasts(pooled_scores.aipw)[:, arm_index - 1, target_index]
    return ModelComparison(pooled_scores, effect_scores, pd.DataFrame(predicted))


def get_rate(model: Model, arm_index: int, target_index: int) -> Estimate | None:
    """Return the RATE from the model's validation, or None if it had too few patients."""
    rankings = model.evidence.heterogeneity[target_index].rankings
    return rankings[arm_index - 1].rate if rankings else None


def has_representation(model: Model) -> bool:
    return hasattr(model.ensemble.predictors[0], "compute_representation")


def compute_embeddings(model: Model, study: Study, seed: int) -> dict[str, pd.DataFrame]:
    """Return t-SNE embeddings of sampled patients' features and first-fold representations."""
    from sklearn.manifold import TSNE

    rows = np.random.default_rng(seed).permutation(len(study))[:_MAX_EMBEDDED_ROWS]
    inputs = model.schema.build_features(study.codes[rows])
    representation = model.ensemble.predictors[0].compute_representation(inputs)  # type: ignore[attr-defined]
    tsne = TSNE(perplexity=min(30, len(rows) / 4), init="random", max_iter=500, random_state=seed)
    return {
        name: pd.DataFrame(tsne.fit_transform(points), columns=["x", "y"]).assign(
            arm=study.arm[rows]
        )
        for name, points in {"Inputs": inputs, "Learned representation": representation}.items()
    }
