"""A model's predictions for one patient."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core.decision.prices import compute_price_offsets, parse_prices
from ite_core.model import Model
from ite_core.outcomes.target import Target
from ite_core.outcomes.utility import Utility
from ite_core.prediction.assessment import Assessment, Interval
from ite_core.prediction.curves import Curves
from ite_core.sampling.estimate import Estimate
from ite_core.study.schema import Patients, to_patient_table
from ite_core.tables.headers import find_columns

_IMPLAUSIBLE_REASON_CODES = ("out-of-range", "impossible")


@dataclass(frozen=True)
class ObservedRecord:
    """A study patient's recorded arm and outcomes. They are displayed, and enter no estimate."""

    identifier: str
    arm: int
    values: Floats  # (targets,)


@dataclass(frozen=True)
class PatientResult:
    """The result of `assess_patient`. Changing `utility` or `prices` needs no new prediction."""

    model: Model
    codes: Floats  # (covariates,)
    patient: pd.DataFrame  # one row, as it was typed or recorded
    assessment: Assessment
    observed: ObservedRecord | None
    utility: Utility  # weights on the outcomes and the cost
    prices: Mapping[str, float] = field(default_factory=dict)  # by name; the comparator has none
    # Raw text of the range-valued and unparseable cells, by covariate index.
    ranges: Mapping[int, str] = field(default_factory=dict)
    unreadable: Mapping[int, str] = field(default_factory=dict)

    @property
    def supported_arms(self) -> list[int]:
        """The arms whose contrast with the comparator is supported for this patient."""
        return (np.flatnonzero(self.assessment.supported[0]) + 1).tolist()

    @property
    def missing_covariates(self) -> list[int]:
        return np.flatnonzero(np.isnan(self.codes)).tolist()

    @property
    def implausible_covariates(self) -> set[str | None]:
        """The covariates whose values may be mistyped, or in another unit."""
        reasons = self.assessment.support.reasons[0]
        return {reason.covariate for reason in reasons if reason.code in _IMPLAUSIBLE_REASON_CODES}

    @property
    def best_health_arm(self) -> int:
        """The supported arm with the highest estimated net health."""
        gains = self.estimate_combination(self.utility.health)
        return max(gains, key=lambda arm: gains[arm].estimate)

    def get_status(self, arm: int) -> str:
        return str(self.assessment.classify_effects(self.utility)[0, arm - 1])

    def estimate_health_gain(self, arm: int) -> Estimate:
        """Return the net health of `arm` against the comparator. Higher is better."""
        return self.estimate_combination(self.utility.health)[arm]

    def compute_benefit_probability(self, arm: int, above: float = 0.0) -> float:
        """Return the probability that similar patients' mean net health gain exceeds `above`."""
        return float(self.assessment.probability(self.utility.health, above)[0, arm - 1])

    def get_baseline(self, target: Target) -> float:
        """Return the expected value of `target` under the comparator."""
        return float(self.assessment.expected[0, 0, target.index])

    def estimate_effects(self, target: Target) -> dict[int, Estimate]:
        return self._select_supported_estimates(
            self.assessment.estimate_effect(target), self.model.targets.make_unit_weights(target)
        )

    def estimate_combination(self, weights: Floats) -> dict[int, Estimate]:
        """Return the `weights`-weighted sum of the effects on the targets, by arm."""
        return self._select_supported_estimates(
            self.assessment.estimate_combination(weights), weights
        )

    def estimate_average_effects(self, target: Target) -> dict[int, Estimate]:
        """Return the study's average effects on `target` by arm, including `prices`."""
        averages, price_offsets = (
            self.model.evidence.averages,
            self.compute_price_offsets(self.model.targets.make_unit_weights(target)),
        )
        return {
            arm: averages.estimate_effect(arm, target).shift_by(price_offsets[arm])
            for arm in self.supported_arms
        }

    def predict_curves(self, curves: Curves) -> dict[int, Floats]:
        """Return the event-free probability at each of `curves.times`, by arm."""
        probabilities = curves.predict_patient_curves(self.assessment)[0]
        return {arm: probabilities[arm] for arm in (0, *self.supported_arms)}

    def compute_price_offsets(self, weights: Floats) -> Floats:
        """Return the contribution of `prices` to a weighted sum of the targets, by arm."""
        prices = parse_prices(self.model, self.prices)
        return compute_price_offsets(prices, self.utility) @ weights

    def _select_supported_estimates(
        self, interval: Interval, weights: Floats
    ) -> dict[int, Estimate]:
        """Return supported arms only. Every effect passes through here, so none bypasses that."""
        limits = (np.array(interval)[:, 0] + self.compute_price_offsets(weights)[1:]).T.tolist()
        return {arm: Estimate(*limits[arm - 1]) for arm in self.supported_arms}


def assess_patient(
    model: Model, patient: Patients, observed: ObservedRecord | None = None
) -> PatientResult:
    """Assess one patient exactly as `Model.predict` does.

    Parameters
    ----------
    model
        The fitted model.
    patient
        One row, with a cell for every covariate as it was typed or recorded.
    observed
        The patient's recorded arm and results, if they are a record of the study.

    Returns
    -------
    PatientResult
        The result, with the outcomes' default weights and no willingness to pay.
    """
    table = to_patient_table(patient)
    assessment, coded = model.assess(table), model.schema.encode_for_scoring(table)
    cells = [str(column.iloc[0]).strip() for column in find_columns(table, model.schema.names)]
    return PatientResult(
        model,
        assessment.codes[0],
        table,
        assessment,
        observed,
        Utility(model.targets),
        ranges={index: cells[index] for index in np.flatnonzero(coded.is_range[0]).tolist()},
        unreadable={
            index: cells[index] for index in np.flatnonzero(coded.is_unreadable[0]).tolist()
        },
    )
