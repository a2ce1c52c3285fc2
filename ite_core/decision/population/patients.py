"""Held-out predictions and doubly robust scores for policy evaluation."""

from dataclasses import dataclass, field

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.analysis import StudyAnalysis
from ite_core.decision.population.economics import Economics, Value, compute_increments
from ite_core.model import Model
from ite_core.sampling.design import SamplingDesign
from ite_core.study.schema import Schema
from ite_core.study.study import Study


@dataclass(frozen=True)
class PolicyData:
    """Per-patient data on the *axes*: incremental health and, if there is a cost, incremental cost.

    An *allocation* is each patient's probability of each arm, shaped (patients, arms).
    """

    schema: Schema
    codes: Floats
    fold: Integers
    sampling_design: SamplingDesign
    is_personalised: Flags  # (axes,): whether effects are known to differ between patients
    received: Floats  # the allocation observed in the study
    baseline: Floats  # the main outcome predicted with the comparator, signed so that more is worse
    predicted: Floats  # (patients, arms, axes), out of fold
    scores: Floats  # (patients, arms, axes), doubly robust
    observed_arm_scores: Floats  # (patients, axes): the score of the arm received
    # The rows that belong to the population. The others only inform its scores.
    members: Flags | slice = field(default_factory=lambda: slice(None))

    def __len__(self) -> int:
        return len(self.fold)

    @property
    def fold_masks(self) -> list[Flags]:
        return [self.fold == number for number in np.flatnonzero(np.bincount(self.fold))]

    def estimate_value(
        self, allocation: Floats, measure_weights: Floats, against: int = 0
    ) -> Value:
        """Return the mean AIPW score of `allocation` minus arm `against` (Athey and Wager 2021).

        It is unbiased if no patient's allocation depends on their own outcomes.
        """
        policy_scores = np.einsum("pa,pat->pt", allocation, self.scores)
        return self.estimate_mean(policy_scores - self.scores[:, against], measure_weights)

    def estimate_mean(self, values: Floats, measure_weights: Floats) -> Value:
        return Value(
            *(self.sampling_design.estimate_mean(values @ weights) for weights in measure_weights)
        )


def build_policy_data(analysis: StudyAnalysis, economics: Economics) -> PolicyData:
    """Apply the weights and prices of `economics` to the scores and held-out predictions."""
    model, scores = analysis.model, analysis.policy_scores
    expected = analysis.population_predictions
    main, received = model.targets.main, scores.received
    aipw, axes = economics.add_prices(scores.aipw), economics.utility.axes.T
    as_treated = economics.add_prices(scores.as_treated[:, None])
    personalised = model.evidence.personalised
    return PolicyData(
        model.schema,
        analysis.study.codes[scores.rows],
        scores.fold,
        scores.sampling_design,
        personalised @ (axes[: len(personalised)] != 0),
        received,
        -main.sign * expected[:, 0, main.index],
        compute_increments(economics.add_prices(expected)) @ axes,
        compute_increments(aipw) @ axes,
        (np.einsum("pa,pat->pt", received, as_treated) - aipw[:, 0]) @ axes,
        scores.is_member,
    )


def population(model: Model, study: Study) -> StudyAnalysis:
    """Pair a model with its study, for policy evaluation at any price or budget.

    Parameters
    ----------
    model
        The fitted model.
    study
        The study that `model` was fitted on.

    Returns
    -------
    StudyAnalysis
        The input of `Options`.

    Raises
    ------
    InputError
        If `model` was not fitted on `study`.
    """
    return StudyAnalysis(model, study)
