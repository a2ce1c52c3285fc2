"""Inverse probability of censoring weights (IPCW), and their augmentation.

They assume that censoring is independent of the event time, given the arm and covariates. With
delayed entry, the probability of remaining uncensored becomes that of being under observation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core._util.parallel import map_in_threads
from ite_core._util.sampling import split_into_chunks, subsample_rows
from ite_core.aipw import MIN_OBSERVATION_PROBABILITY
from ite_core.estimators.contract import Split
from ite_core.estimators.hazard.incidence import MAX_HAZARD_ROWS, Incidence, fit_incidence
from ite_core.estimators.hazard.model import Hazard, fit_hazard
from ite_core.inference.entry import fit_entry_model
from ite_core.inference.folds import build_splits, concatenate_folds
from ite_core.inference.unfollowed import Region, mark_regions
from ite_core.outcomes.censored import TimeToEvent
from ite_core.outcomes.survival.follow_up import CENSORED, STEP_COUNT, Timeline
from ite_core.study.blueprint import Cohort

_CHUNK_ROWS = 8192  # bounds memory, and does not affect results


@dataclass(frozen=True)
class CensoringFit:
    """The censoring adjustment for one time-to-event target. Per-patient values are out-of-fold."""

    timeline: Timeline
    incidences: tuple[Incidence, ...]  # one for each fold
    weights: Floats  # 0 if censored early, else 1 / the probability of remaining uncensored
    pseudo_values: Floats  # defined for every patient, with the target's conditional mean


CensoringFits = Mapping[TimeToEvent, CensoringFit]


def fit_censoring(
    cohort: Cohort, features: Floats, fold: Integers, seed: int, unfollowed: Sequence[Region] = ()
) -> CensoringFits:
    """Fit the adjustment for each censored outcome of `cohort`, cross-fitted over `fold`.

    Patients in the `unfollowed` regions inform the event's hazard only. Their complete cases are
    all events, so they get a weight of 0.
    """
    is_followed = ~mark_regions(unfollowed, cohort.codes)
    return {
        measure: _fit_measure(
            cohort, measure, cohort.values[:, target.index], features, fold, seed, is_followed
        )
        for target in cohort.targets
        if (measure := target.time_to_event)
    }


def compute_ipcw_weights(cohort: Cohort, censoring: CensoringFits) -> Floats:
    """Return the IPCW weights (Robins and Rotnitzky 1992), shape (patients, targets).

    They are 0 where a target is censored, and scaled to average one elsewhere. A cost that
    runs until an event takes that event's weights (Bang and Tsiatis 2000).
    """
    weights = np.ones_like(cohort.values)
    for target in cohort.targets:
        if measure := target.censored_by:
            event_weights = censoring[measure].weights
            weights[:, target.index] = event_weights / event_weights[event_weights > 0].mean()
    return weights


def _fit_measure(
    cohort: Cohort,
    measure: TimeToEvent,
    values: Floats,
    features: Floats,
    fold: Integers,
    seed: int,
    is_followed: Flags,
) -> CensoringFit:
    timeline, arm, arm_count = cohort.build_timeline(measure), cohort.arm, len(cohort.arms)
    is_censored = (timeline.cause == CENSORED) & (timeline.last_step < STEP_COUNT)
    # Censoring in step k means leaving before it, so it follows the events of step k - 1.
    last_step = (timeline.last_step + is_censored).clip(max=STEP_COUNT)
    first_step = entry_model = None
    if timeline.first_step is not None:
        first_step = timeline.first_step + 1
        entry_model = fit_entry_model(features, arm, arm_count, timeline, seed)

    def transform_rows(incidence: Incidence, censoring: Hazard | None, rows: Integers) -> Floats:
        inputs = features[rows], arm[rows]
        event, competing = incidence.predict_step_hazards(*inputs)
        censoring_hazard = censoring.predict_step_hazards(*inputs) if censoring else 0 * event
        if entry_model:
            observed = entry_model.predict_observation_probability(
                *inputs, 1 - (1 - event) * (1 - competing), censoring_hazard
            )
        else:
            observed = np.cumprod(1 - censoring_hazard, axis=1).clip(MIN_OBSERVATION_PROBABILITY)
        return _compute_pseudo_values(
            timeline.take(rows), values[rows], measure.payoffs, event, competing, observed
        )

    def fit_censoring_hazard(rows: Integers) -> Hazard:
        return fit_hazard(
            features[rows],
            arm[rows],
            arm_count,
            last_step[rows],
            is_censored[rows],
            None if first_step is None else first_step[rows],
            timeline.take(rows).weights,
        )

    def fit_fold(split: Split) -> tuple[Incidence, Floats]:
        rows = subsample_rows(split.train_rows, MAX_HAZARD_ROWS, seed)
        incidence = fit_incidence(features[rows], arm[rows], arm_count, timeline.take(rows))
        if not (is_censored.any() or entry_model):
            return incidence, np.column_stack(
                [np.ones(len(split.validation_rows)), values[split.validation_rows]]
            )
        censoring_hazard = (
            fit_censoring_hazard(rows[is_followed[rows]]) if is_censored.any() else None
        )
        chunks = split_into_chunks(split.validation_rows, _CHUNK_ROWS)
        return incidence, np.concatenate(
            [transform_rows(incidence, censoring_hazard, rows) for rows in chunks]
        )

    splits = build_splits(fold)
    incidences, fold_results = zip(*map_in_threads(fit_fold, splits), strict=True)
    weights, pseudo_values = concatenate_folds(fold_results, splits).T
    return CensoringFit(timeline, incidences, weights * is_followed, pseudo_values)


def _compute_pseudo_values(
    timeline: Timeline,
    values: Floats,
    payoffs: Floats,
    event: Floats,
    competing: Floats,
    censoring_survival: Floats,
) -> Floats:
    """Return each patient's weight and the doubly robust censoring unbiased transformation of their
    value (Rubin and van der Laan 2007), as in the causal survival forest (Cui et al. 2023):

        Q_0 + the sum, over each step k at risk, of (what is expected after step k - Q_k) / G_k

    Q_k is the expected value for a patient still at risk at step k, and G_k the probability of not
    being censored before it. Its mean is consistent if either the hazards or G are.
    """
    expected = np.full((len(values), STEP_COUNT + 2), payoffs[-1])
    for step in range(STEP_COUNT, -1, -1):
        expected_without_event = expected[:, step + 1] + competing[:, step] * (
            payoffs[-1] - expected[:, step + 1]
        )
        expected[:, step] = expected_without_event + event[:, step] * (
            payoffs[step] - expected_without_event
        )
    increments = np.diff(expected, axis=1)
    event_rows = np.flatnonzero((timeline.cause != CENSORED) & (timeline.last_step <= STEP_COUNT))
    increments[event_rows, timeline.last_step[event_rows]] = (
        values[event_rows] - expected[event_rows, timeline.last_step[event_rows]]
    )
    is_at_risk = np.arange(STEP_COUNT + 1) <= timeline.last_step[:, None]
    if timeline.first_step is not None:
        is_at_risk &= np.arange(STEP_COUNT + 1) >= timeline.first_step[:, None]
    pseudo_values = expected[:, 0] + (is_at_risk * increments / censoring_survival).sum(axis=1)
    uncensored_probability = censoring_survival[
        np.arange(len(values)), timeline.last_step.clip(0, STEP_COUNT)
    ].clip(MIN_OBSERVATION_PROBABILITY)
    return np.column_stack([~timeline.is_censored_early / uncensored_probability, pseudo_values])
