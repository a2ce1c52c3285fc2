"""Cumulative incidence curves and expected values from cause-specific hazards."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core._util.parallel import map_in_threads
from ite_core._util.sampling import subsample_rows
from ite_core.estimators.contract import Predictor, Sample, Split
from ite_core.estimators.hazard.model import Hazard, fit_hazard
from ite_core.outcomes.survival.follow_up import COMPETING, EVENT, Timeline
from ite_core.storage.records import record

MAX_HAZARD_ROWS = 30_000  # per fold; more rows only increase the fitting time


@record("incidence")
class Incidence:
    """Cause-specific hazards (Prentice et al. 1978). Within a step, the event comes first."""

    event: Hazard
    competing: Hazard | None

    def predict_step_hazards(self, features: Floats, arm: Integers) -> tuple[Floats, Floats]:
        """Return the event's and the competing hazards under `arm`, each (patients, steps)."""
        event = self.event.predict_step_hazards(features, arm)
        return event, self.competing.predict_step_hazards(
            features, arm
        ) if self.competing else 0 * event

    def pool_events(self, start_step: int = 0) -> Incidence:
        """Return the same hazards by period, in a form that shows no patient's event time."""
        event, competing = self.event, self.competing
        return Incidence(
            replace(event, periods=event.periods.pool_events(start_step)),
            competing and replace(competing, periods=competing.periods.pool_events(start_step)),
        )

    def predict_curve(self, features: Floats, arm: Integers) -> Floats:
        """Return one minus the event's cumulative incidence, shaped (patients, steps)."""
        event, competing = self.predict_step_hazards(features, arm)
        at_risk = np.cumprod((1 - event) * (1 - competing), axis=1)
        event[:, 1:] *= at_risk[:, :-1]
        return (1 - event.cumsum(axis=1)).clip(0)


def fit_incidence(features: Floats, arm: Integers, arm_count: int, timeline: Timeline) -> Incidence:
    has_event, has_competing_event = timeline.cause == EVENT, timeline.cause == COMPETING
    first_step, last_step, weights = timeline.first_step, timeline.last_step, timeline.weights
    return Incidence(
        fit_hazard(features, arm, arm_count, last_step, has_event, first_step, weights),
        fit_hazard(
            features,
            arm,
            arm_count,
            last_step - has_event,
            has_competing_event,
            first_step,
            weights,
        )
        if has_competing_event.any()
        else None,
    )


@record("expected-payoff")
class ExpectedPayoff:
    """A predictor of a censored target. It sums over periods, which are far fewer than steps."""

    incidence: Incidence
    event_free: Floats  # (arms,), the target's value with no event by the horizon
    changes: Floats  # (arms, periods), how an event in each period changes that
    overlap: Floats  # (competing periods, periods), the fraction elapsed by each period

    def predict(self, features: Floats) -> Floats:
        period_hazards = self.incidence.event.predict_period_hazards(features)
        prior_hazards = period_hazards.cumsum(axis=2) - period_hazards
        if competing := self.incidence.competing:
            prior_hazards += competing.predict_period_hazards(features) @ self.overlap
        event_probabilities = -np.expm1(-period_hazards) * np.exp(-prior_hazards)
        return (self.event_free + (event_probabilities * self.changes).sum(axis=2))[..., None]


def build_payoff_predictor(incidence: Incidence, payoffs: Floats) -> ExpectedPayoff:
    """Build a predictor from `payoffs`, (arms, steps + 1): an event in each step, then none."""
    step_weights = incidence.event.periods.step_weights
    competing = (
        incidence.competing.periods.step_weights if incidence.competing else step_weights[:0]
    )
    return ExpectedPayoff(
        incidence.pool_events(),
        payoffs[:, -1].astype(np.float32),
        ((payoffs[:, :-1] - payoffs[:, -1:]) @ step_weights.T).astype(np.float32),
        ((competing.cumsum(axis=1) - competing) @ step_weights.T).astype(np.float32),
    )


def fit_hazard_learner(
    sample: Sample, splits: Sequence[Split], seed: int, target: int
) -> list[Predictor]:
    """Return a predictor of `target` for each split. The priors make validation rows needless."""
    timeline, payoffs = sample.timelines[target]

    def fit_split(split: Split) -> Predictor:
        rows = subsample_rows(split.train_rows, MAX_HAZARD_ROWS, seed)
        features, arm = sample.features[rows], sample.arm[rows]
        return build_payoff_predictor(
            fit_incidence(features, arm, sample.arm_count, timeline.take(rows)), payoffs
        )

    return map_in_threads(fit_split, splits)
