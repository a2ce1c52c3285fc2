"""The default estimator: six base learners, stacked by held-out error for each target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, product

import numpy as np

from ite_core._util.arrays import Floats
from ite_core._util.parallel import map_in_background
from ite_core._util.progress import Progress, ProgressUpdate, scale_progress
from ite_core.estimators.classical.by_target import Learner, compute_row_limit, fit_per_target
from ite_core.estimators.classical.doubly_robust import fit_arm_trees
from ite_core.estimators.classical.linear import fit_linear
from ite_core.estimators.classical.quadratic import fit_quadratic
from ite_core.estimators.classical.single_index import fit_single_index
from ite_core.estimators.classical.terms.learner import fit_terms
from ite_core.estimators.contract import FitResult, Predictor, Sample, Split
from ite_core.estimators.hazard.incidence import fit_hazard_learner
from ite_core.estimators.neural.backend import import_tensorflow
from ite_core.estimators.neural.cfmednet import CFMedNet
from ite_core.estimators.stack import (
    Stack,
    compute_held_out_errors,
    fit_stacking_weights,
    shrink_weights_towards,
)
from ite_core.numerics.likelihood import BERNOULLI, GAUSSIAN, Likelihood


@dataclass(frozen=True)
class _LearnerSpec:
    fit_learner: Learner
    max_cells: int  # maximum rows × features for one fold; each fold subsamples different rows
    likelihoods: tuple[Likelihood, ...] = (GAUSSIAN, BERNOULLI)  # those that it can fit


# The cell limits bound the run time, and were set by hand.
_LEARNERS = {
    "terms": _LearnerSpec(fit_terms, 16_000_000),
    "index": _LearnerSpec(fit_single_index, 1_000_000, (GAUSSIAN,)),
    "quadratic": _LearnerSpec(fit_quadratic, 600_000, (GAUSSIAN,)),
    "trees": _LearnerSpec(fit_arm_trees, 4_000_000),
    "linear": _LearnerSpec(fit_linear, 4_000_000),
}
_HAZARD = "hazard"


@dataclass(frozen=True)
class _LearnerFit:
    name: str
    targets: range
    predictors: Sequence[Predictor]  # one for each split


@dataclass(frozen=True)
class Auto:
    """A stacked ensemble, μ_a(x) = Σ_k w_k μ_ak(x), with w from `fit_stacking_weights` by target.

    Its error is close to that of its best base learner. None corrects for unmeasured confounding.
    """

    def fit(
        self, sample: Sample, splits: Sequence[Split], seed: int, progress: Progress
    ) -> FitResult:
        jobs = [
            (target, name)
            for target, name in product(range(sample.target_count), _LEARNERS)
            if sample.likelihoods[target] in _LEARNERS[name].likelihoods
        ]
        jobs += [(target, _HAZARD) for target in sample.timelines]
        import_tensorflow()  # first, since concurrent imports can see a partial module
        # Network training uses one core, so the other learners run in background threads.
        with map_in_background(
            lambda job: _fit_learner(sample, splits, seed, *job), jobs
        ) as learner_fits:
            network_fit = CFMedNet().fit(sample, splits, seed, scale_progress(progress, 0, 0.7))
            entries = [_LearnerFit("cfmednet", range(sample.target_count), network_fit.predictors)]
            for job_index, (target, name) in enumerate(jobs):
                stage = f"Learning the {sample.target_names[target]}: {name}"
                progress(
                    ProgressUpdate(
                        stage, 0.7 + 0.3 * job_index / len(jobs), network_fit.details["losses"]
                    )
                )
                entries.append(next(learner_fits))
        stacking_weights = _fit_weights_by_target(entries, sample, splits, seed)
        stacks = [
            _build_stack(entries, split_index, stacking_weights)
            for split_index in range(len(splits))
        ]
        weights = {
            sample.target_names[target]: {
                entry.name: round(float(weight), 3)
                for entry, weight in zip(entries, stacking_weights[:, target], strict=True)
                if target in entry.targets
            }
            for target in range(sample.target_count)
        }
        shrunk_fractions = {
            name: learner_weights[_HAZARD]
            for name, learner_weights in weights.items()
            if _HAZARD in learner_weights
        }
        return FitResult(
            stacks, network_fit.details | {"weights": weights}, shrunk_fractions=shrunk_fractions
        )


def _fit_learner(
    sample: Sample, splits: Sequence[Split], seed: int, target: int, name: str
) -> _LearnerFit:
    if name == _HAZARD:
        return _LearnerFit(
            name, range(target, target + 1), fit_hazard_learner(sample, splits, seed, target)
        )
    spec = _LEARNERS[name]
    max_rows = compute_row_limit(spec.max_cells, sample)
    target_sample = replace(
        sample,
        values=sample.values[:, [target]],
        weights=sample.weights[:, [target]],
        likelihoods=(sample.likelihoods[target],),
    )
    predictors = fit_per_target(spec.fit_learner, target_sample, splits, seed, max_rows)
    return _LearnerFit(name, range(target, target + 1), predictors)


def _fit_weights_by_target(
    entries: list[_LearnerFit], sample: Sample, splits: Sequence[Split], seed: int
) -> Floats:
    """Return the stacking weights, of shape (entries, targets)."""
    errors = np.stack(
        [compute_held_out_errors(entry.predictors, sample, splits, seed) for entry in entries],
        axis=1,
    )
    weights = np.zeros(errors.shape[1:])
    for target in range(sample.target_count):
        is_candidate = [target in entry.targets for entry in entries]
        stacking_weights = fit_stacking_weights(errors[:, is_candidate, target])
        if target in sample.timelines:
            names = [entry.name for entry in compress(entries, is_candidate)]
            stacking_weights = shrink_weights_towards(
                stacking_weights, errors[:, is_candidate, target], names.index(_HAZARD)
            )
        weights[is_candidate, target] = stacking_weights
    return weights


def _build_stack(entries: list[_LearnerFit], split_index: int, weights: Floats) -> Stack:
    active_indices = np.flatnonzero(weights.any(axis=1))
    return Stack(
        tuple(entries[entry_index].predictors[split_index] for entry_index in active_indices),
        weights[active_indices],
    )
