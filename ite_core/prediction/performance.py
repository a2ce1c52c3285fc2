"""Discrimination and calibration of one target (Steyerberg et al. 2010)."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.inference.regression import fit_glm
from ite_core.inference.scores import Scores
from ite_core.outcomes.family import Family, Risk
from ite_core.outcomes.target import Target
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.sampling.design import SamplingDesign
from ite_core.sampling.estimate import Estimate
from ite_core.sampling.weights import compute_weighted_quantile
from ite_core.storage.records import record
from ite_core.study.checks.refusals.sample_size import MIN_CLUSTERS
from ite_core.study.grouping import Grouping

_MAX_BINS = 10
_PATIENTS_PER_BIN = 50


@dataclass(frozen=True)
class TargetPredictions:
    """One target's predictions for the arm that each patient received, with observed values."""

    target: Target
    predicted: Floats
    baseline: Floats  # the prediction with the comparator
    values: Floats  # pseudo-values, where some are censored
    observation_weights: Floats  # 0 where missing
    sampling_design: SamplingDesign

    def take(self, rows: Flags | Integers) -> TargetPredictions:
        return TargetPredictions(
            self.target,
            self.predicted[rows],
            self.baseline[rows],
            self.values[rows],
            self.observation_weights[rows],
            self.sampling_design.take(rows),
        )

    @property
    def complete_cases(self) -> TargetPredictions:
        return self.take(self.observation_weights > 0)

    @property
    def family(self) -> Family:
        """The family whose link is used for calibration."""
        return self.target.family.select_calibration_family(self.predicted)

    @property
    def combined_weights(self) -> Floats:
        """The product of the observation weights and the relative sampling weights."""
        return self.observation_weights * self.sampling_design.relative_weights

    def compute_weighted_mean(self, values: Floats) -> float:
        return float(np.average(values, weights=self.combined_weights))


def select_target_predictions(
    scores: Scores, target: Target, expected: Floats
) -> TargetPredictions:
    """Select the received arms' predictions from `expected`, shaped (patients, arms, targets)."""
    index = target.index
    predicted = expected[np.arange(len(scores)), scores.arm, index]
    return TargetPredictions(
        target,
        predicted,
        expected[:, 0, index],
        (scores.values + scores.site_effects)[:, index],
        scores.observation_weights[:, index],
        scores.sampling_design,
    )


@record("calibration-bin")
class CalibrationBin:
    patients: int
    expected: float
    observed: Estimate


@record("performance")
class Performance:
    """Metrics weighted for missing outcomes. A metric that cannot be estimated is None."""

    target: str
    patients: int
    expected: float
    observed: Estimate
    standard_deviation: float  # the standard deviation of the observed values
    slope: Estimate | None  # 1 is calibrated, and less means that predictions are too extreme
    c_statistic: Estimate | None  # for a risk
    r_squared: float | None  # one minus the squared error over the variance; scaled Brier
    bins: tuple[CalibrationBin, ...]  # quantile groups, in ascending order of prediction

    def to_dict(self) -> dict[str, Any]:
        slope = self.slope
        return {
            "patients": self.patients,
            "observed": self.observed.estimate,
            "observed_interval": [self.observed.low, self.observed.high],
            "expected": self.expected,
            "calibration_slope": slope and slope.estimate,
            "calibration_slope_interval": slope and [slope.low, slope.high],
            "c_statistic": self.c_statistic and asdict(self.c_statistic),
            "r_squared": self.r_squared,
            "calibration": [asdict(group) for group in self.bins],
        }


def evaluate_targets(scores: Scores) -> dict[str, Performance]:
    """Return the performance of the held-out predictions in `scores`, by target name."""
    results = (
        evaluate_predictions(select_target_predictions(scores, target, scores.predictions))
        for target in scores.targets
    )
    return {metrics.target: metrics for metrics in results if metrics}


def evaluate_predictions(predictions: TargetPredictions) -> Performance | None:
    """Return the metrics, or None if there are so few patients that one could be identified."""
    predictions = predictions.complete_cases
    if (patient_count := len(predictions.values)) < MIN_CELL_SIZE:
        return None
    variance = _compute_mean_squared_error(
        predictions, predictions.compute_weighted_mean(predictions.values)
    )
    target = predictions.target
    metric_names = target.family.get_metrics(is_censored=target.time_to_event is not None)
    # Ties stay in one bin, so that the result does not depend on row order.
    quantiles = np.linspace(
        0, 1, int(np.clip(patient_count // _PATIENTS_PER_BIN, 1, _MAX_BINS)) + 1
    )[1:-1]
    edges = compute_weighted_quantile(
        predictions.predicted, predictions.sampling_design.weights, quantiles
    )
    bin_indices = np.searchsorted(edges, predictions.predicted)
    groups = [
        predictions.take(bin_indices == index)
        for index in np.flatnonzero(np.bincount(bin_indices) >= MIN_CELL_SIZE)
    ]
    return Performance(
        target.name,
        patient_count,
        predictions.compute_weighted_mean(predictions.predicted),
        _estimate_observed_mean(predictions),
        float(np.sqrt(variance)),
        estimate_calibration_slope(predictions),
        estimate_c_statistic(predictions) if "c_statistic" in metric_names else None,
        1 - _compute_mean_squared_error(predictions, predictions.predicted) / variance
        if variance and "r_squared" in metric_names
        else None,
        tuple(
            CalibrationBin(
                len(group.values),
                group.compute_weighted_mean(group.predicted),
                _estimate_observed_mean(group),
            )
            for group in groups
        ),
    )


def _compute_mean_squared_error(predictions: TargetPredictions, predicted: Floats | float) -> float:
    """Return the weighted mean squared error, which for a risk is the Brier score."""
    squares = predictions.target.family.compute_squares(predictions.values)
    return max(
        predictions.compute_weighted_mean(
            squares - 2 * predicted * predictions.values + np.square(predicted)
        ),
        0.0,
    )


def _estimate_observed_mean(predictions: TargetPredictions) -> Estimate:
    mean, family = predictions.compute_weighted_mean(predictions.values), predictions.target.family
    weights, sampling_design = predictions.observation_weights, predictions.sampling_design
    influence = weights * (predictions.values - mean) / sampling_design.compute_mean(weights)
    variance = sampling_design.estimate_variance(influence)
    standard_error = float(np.sqrt(variance + family.compute_variance_floor(len(influence))))
    interval = Estimate.from_standard_error(
        mean, standard_error, sampling_design.degrees_of_freedom
    )
    return Estimate(*np.clip([mean, interval.low, interval.high], family.low, family.high).tolist())


def estimate_calibration_slope(predictions: TargetPredictions) -> Estimate | None:
    """Estimate b in link(E[Y]) = a + b link(prediction) (Cox 1958)."""
    family = predictions.family
    linear = family.apply_link(predictions.predicted)
    design = np.column_stack([np.ones(len(linear)), linear - linear.mean()])
    if np.ptp(linear) <= 1e-6 * np.abs(linear).max():
        return None
    fit = fit_glm(
        design,
        predictions.values,
        predictions.observation_weights,
        predictions.sampling_design,
        family,
        float(linear.mean()),
    )
    return fit.get_estimate(1) if fit else None


def estimate_c_statistic(predictions: TargetPredictions) -> Estimate | None:
    """Estimate the probability that a case has a higher predicted risk than a control.

    Ties count a half. The standard error is that of DeLong et al. 1988, and the interval is taken
    on the logit scale. A patient is a case with weight w y and a control with weight w (1 - y),
    which is also valid for pseudo-values.
    """
    cases, controls = (
        predictions.combined_weights * predictions.values,
        predictions.combined_weights * (1 - predictions.values),
    )
    if min(cases.sum(), controls.sum()) < 2:
        return None
    ranks = np.unique(predictions.predicted, return_inverse=True)[1]

    def sum_weights_below(weights: Floats) -> Floats:
        totals = np.bincount(ranks, weights)
        return (totals.cumsum() - totals / 2)[ranks]

    # No patient is paired with themselves.
    controls_below, cases_above = (
        sum_weights_below(controls) - controls / 2,
        cases.sum() - sum_weights_below(cases) - cases / 2,
    )
    pairs = cases.sum() * controls.sum() - cases @ controls
    area = float(np.clip(cases @ controls_below / pairs, 0, 1))
    influence = cases * (controls_below - area * controls.sum()) + controls * (
        cases_above - area * cases.sum()
    )
    sampling_design = predictions.sampling_design
    influence /= sampling_design.relative_weights  # `estimate_variance` applies them itself
    variance = sampling_design.estimate_variance(influence * len(ranks) / pairs)
    if not 0 < area < 1:
        return Estimate(area, 0.0, 1.0)
    logit, standard_error = (
        Risk().apply_link(np.array(area)),
        np.sqrt(variance) / (area * (1 - area)),
    )
    limits = Estimate.from_standard_error(
        float(logit), standard_error, sampling_design.degrees_of_freedom
    )
    return Estimate(area, *Risk().invert_link(np.array([limits.low, limits.high])).tolist())


def evaluate_by_site(
    predictions: TargetPredictions, grouping: Grouping, rows: Integers
) -> dict[str, Performance]:
    """Return each site's metrics, omitting small sites. `rows` index the patients in `grouping`."""
    sites = {}
    for index, name in enumerate(grouping.names):
        site_predictions = predictions.take(grouping.group_index[rows] == index)
        # If sites are the clusters, treat the patients within a site as independent.
        if (site_design := site_predictions.sampling_design).cluster_count < MIN_CLUSTERS:
            unclustered = replace(site_design, clusters=np.arange(len(site_design)))
            site_predictions = replace(site_predictions, sampling_design=unclustered)
        if metrics := evaluate_predictions(site_predictions):
            sites[name] = metrics
    return sites
