"""Event-free survival curves, for a patient and for each arm of the study."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats, Integers
from ite_core._util.sampling import split_into_chunks, subsample_rows
from ite_core._util.text import format_values
from ite_core.effects.average_effects import Averages
from ite_core.errors import InputError
from ite_core.estimators.hazard.incidence import Incidence
from ite_core.inference.censoring import CensoringFits
from ite_core.outcomes.censored import TimeToEvent
from ite_core.outcomes.survival.follow_up import (
    EVENT,
    KNOT_SPACING,
    STEP_COUNT,
    FollowUp,
    make_time_grid,
)
from ite_core.outcomes.survival.product_limit import count_at_risk, estimate_aalen_johansen
from ite_core.outcomes.target import Target
from ite_core.prediction.assessment import Assessment
from ite_core.privacy.aggregates import MIN_CELL_SIZE, find_pool_starts
from ite_core.sampling.design import SamplingDesign
from ite_core.storage.records import record
from ite_core.study.blueprint import Cohort
from ite_core.study.design.strata import append_stratum_indicators

SUPPRESSED_COUNT = -1  # stands for a number at risk from 1 to 9, which a model file may not hold
_MAX_CURVE_ROWS = 2000
_BISECTION_STEPS = 30
_MAX_LOG_HAZARD_RATIO = 12.0  # a log hazard ratio


@record("curves")
class Curves:
    """For one censored outcome. Curves are shaped (arms, times), on the grid up to its horizon."""

    name: str  # of the target
    measure: TimeToEvent
    incidences: tuple[Incidence, ...]  # one for each fold
    crude: Floats  # Kaplan and Meier's, or Aalen and Johansen's where events compete
    adjusted: Floats  # had everyone received each arm
    ticks: Floats  # a few round times
    at_risk: Integers  # (arms, ticks)
    is_pooled: bool = False  # until then, the curves drop in just the steps with an event
    stratum_feature_count: int = 0  # the inputs of `incidences` that follow a patient's features

    @property
    def times(self) -> Floats:
        return make_time_grid(self.measure.horizon)

    def pool_events(self, event_counts: Floats | None = None, start_step: int = 0) -> Curves:
        """Return curves that are straight between knots with ten or more of an arm's events.

        `event_counts` is (arms, times); without it, a lower bound is read from the crude curves.
        The curves stay at 1 up to `start_step`, the last step before a landmark.
        """
        if self.is_pooled:
            return self
        counts = self._bound_event_counts() if event_counts is None else event_counts
        knots = [_choose_knots(by_step) for by_step in counts]
        if start_step:
            knots = [np.r_[start_step, steps[1:]] for steps in knots]
        return replace(
            self,
            incidences=tuple(incidence.pool_events() for incidence in self.incidences),
            crude=_interpolate(self.crude, knots),
            adjusted=_interpolate(self.adjusted, knots) if event_counts is None else self.adjusted,
            is_pooled=True,
        )

    def _bound_event_counts(self) -> Floats:
        before = np.column_stack([np.ones(len(self.crude)), self.crude[:, :-1]])
        hazards = 1 - self.crude / before.clip(1e-12)
        next_ticks = np.searchsorted(self.ticks, self.times).clip(max=len(self.ticks) - 1)
        counts = np.maximum(np.ceil(hazards * self.at_risk[:, next_ticks] - 1e-6), 1)
        return np.where(self.crude < before, counts, 0)

    def predict_patient_curves(self, assessment: Assessment) -> Floats:
        """Return the hazard model's curves, (patients, arms, times), calibrated to `assessment`.

        Display them only where `assessment.supported` is true.
        """
        features = _pad_features(
            assessment.schema.build_features(assessment.codes), self.stratum_feature_count
        )
        expected = assessment.expected[..., assessment.targets[self.name].index]
        chunks = split_into_chunks(np.arange(len(features)), _MAX_CURVE_ROWS)
        return np.concatenate(
            [
                _calibrate_curves(
                    _predict_mean_curves(self.incidences, features[rows]),
                    expected[rows],
                    self.measure,
                )
                for rows in chunks
            ]
        )

    def to_frame(self, assessment: Assessment, blank: bool = True) -> pd.DataFrame:
        """Return a row for each patient, arm and time."""
        curves, supported = self.predict_patient_curves(assessment), assessment.supported
        if blank:
            curves[~np.column_stack([supported.any(axis=1), supported])] = np.nan
        patients, arms, times = np.indices(curves.shape).reshape(3, -1)
        return pd.DataFrame(
            {
                "patient": assessment.ids.to_flat_index()[patients],
                "arm": pd.Index(assessment.arms)[arms],
                "time": self.times[times],
                "event_free": curves.ravel(),
            }
        )


def get_curves(curves: tuple[Curves, ...], name: str) -> Curves:
    for candidate in curves:
        if candidate.name == name:
            return candidate
    raise InputError(
        f"Only an outcome that was given with time= has curves, and {name!r} was not. This model "
        f"has them for {format_values(candidate.name for candidate in curves) or 'none'}."
    )


def fit_curves(
    cohort: Cohort,
    target: Target,
    censoring: CensoringFits,
    features: Floats,
    sampling_design: SamplingDesign,
    averages: Averages,
    seed: int,
) -> Curves:
    """Fit the crude and adjusted curves of `target`.

    The adjusted curves are the hazard model's, standardised over `features` (Robins 1986) and
    calibrated to the arms' doubly robust `averages`.
    """
    measure, means = target.time_to_event, averages.means[:, target.index]
    assert measure
    start_step = int((cohort.setup.landmark or 0) * STEP_COUNT / measure.horizon)
    incidences = tuple(fold.pool_events(start_step) for fold in censoring[measure].incidences)
    follow_up, ticks = cohort.read_follow_up(measure), _choose_ticks(measure)
    by_arm = [follow_up.take(cohort.arm == arm) for arm in range(len(cohort.arms))]
    counts = np.array([count_at_risk(arm_follow_up, ticks) for arm_follow_up in by_arm])
    rows = subsample_rows(np.arange(len(features)), _MAX_CURVE_ROWS, seed)
    stratum_feature_count = append_stratum_indicators(
        np.empty((len(cohort), 0)), cohort.strata
    ).shape[1]
    features = _pad_features(features, stratum_feature_count)
    curves = Curves(
        target.name,
        # Censoring labels can be one patient's free text, and curves read no table.
        replace(measure, censored=()),
        incidences,
        1
        - np.array(
            [
                estimate_aalen_johansen(arm_follow_up, make_time_grid(measure.horizon))
                for arm_follow_up in by_arm
            ]
        ),
        _calibrate_curves(
            sampling_design.take(rows).compute_mean(
                _predict_mean_curves(incidences, features[rows])
            ),
            means,
            measure,
        ),
        ticks,
        np.where((counts > 0) & (counts < MIN_CELL_SIZE), SUPPRESSED_COUNT, counts),
        stratum_feature_count=stratum_feature_count,
    )
    return curves.pool_events(
        np.array([_count_events(arm_follow_up, curves.times) for arm_follow_up in by_arm]),
        start_step,
    )


def _pad_features(features: Floats, stratum_feature_count: int) -> Floats:
    """Return `features` with stratum indicators at 0, which represents an average stratum."""
    return np.pad(features, ((0, 0), (0, stratum_feature_count)))


def _count_events(follow_up: FollowUp, times: Floats) -> Floats:
    event_times = np.sort(follow_up.time[follow_up.cause == EVENT])
    return np.diff(np.searchsorted(event_times, times, side="right"), prepend=0).astype(float)


def _choose_knots(event_counts: Floats) -> Integers:
    """Return steps at multiples of `KNOT_SPACING` with ten events between them, then the last."""
    by_interval = event_counts[1:].reshape(-1, KNOT_SPACING).sum(axis=1)
    knots = np.r_[find_pool_starts(by_interval) * KNOT_SPACING, STEP_COUNT]
    # Step 0 holds the events at time 0, which are shown only if they are many.
    return knots if event_counts[0] >= MIN_CELL_SIZE else np.r_[-1, knots[1:]]


def _interpolate(curves: Floats, knots: list[Integers]) -> Floats:
    """A knot of -1 starts its curve from 1 at step 0."""
    return np.array(
        [
            np.interp(np.arange(STEP_COUNT + 1), steps.clip(0), np.r_[curve, 1][steps])
            for curve, steps in zip(curves, knots, strict=True)
        ]
    )


def _choose_ticks(measure: TimeToEvent) -> Floats:
    display_horizon = measure.horizon / measure.display_unit[1]
    digits = {
        count: f"{display_horizon / count:.6g}".replace(".", "").strip("0")
        for count in (5, 6, 4, 7, 3)
    }
    count = min(
        digits, key=lambda count: (digits[count] not in ("1", "2", "5"), len(digits[count]))
    )
    return np.linspace(0, measure.horizon, count + 1)


def _predict_mean_curves(incidences: tuple[Incidence, ...], features: Floats) -> Floats:
    arms = [np.full(len(features), arm) for arm in range(len(incidences[0].event.baseline))]
    curves = [
        sum(incidence.predict_curve(features, arm) for incidence in incidences) for arm in arms
    ]
    return np.stack(curves, axis=1).astype(float) / len(incidences)


def _calibrate_curves(curves: Floats, expected: Floats, measure: TimeToEvent) -> Floats:
    """Raise each curve to the power at which its mean payoff equals `expected`, by bisection.

    This scales the hazard by a constant, so the result is a valid curve of the same shape.
    """
    payoffs = measure.payoffs
    log_curves, changes = np.log(curves.clip(1e-9, 1)), np.diff(payoffs)
    direction = np.sign(changes.sum())  # the payoff rises with the curve for a time, not for a risk
    log_hazard_ratio, step_size = np.zeros_like(expected), _MAX_LOG_HAZARD_RATIO
    for _ in range(_BISECTION_STEPS):
        step_size /= 2
        mean_payoff = (
            payoffs[0] + np.exp(log_curves * np.exp(log_hazard_ratio)[..., None]) @ changes
        )
        log_hazard_ratio += step_size * direction * np.sign(mean_payoff - expected)
    return np.exp(log_curves * np.exp(log_hazard_ratio)[..., None])
