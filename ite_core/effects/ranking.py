"""How well predictions rank patients: RATE, its TOC curve, and effects by quantile.

Tied predictions are averaged over their ranks, so results do not depend on row order.
"""

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.sampling.design import SamplingDesign
from ite_core.sampling.estimate import Estimate
from ite_core.storage.records import record

_TOC_POINTS = 20


@record("group")
class QuantileGroup:
    """Patients in one quantile of a prediction. Effects are arm minus comparator."""

    patients: int
    predicted: float
    observed: Estimate


@record("ranking")
class Ranking:
    """How well one arm's predicted effects rank held-out patients.

    These are descriptive, unlike the heterogeneity test. Gains are health gained, or cost saved.
    """

    loss_gain: Estimate  # the constant model's doubly robust loss, minus the estimator's
    rate: Estimate  # the area under the TOC curve
    fractions: tuple[float, ...]
    toc: tuple[Estimate, ...]  # the gain among the top fraction, minus the gain among all
    calibration: tuple[QuantileGroup, ...]


class _TiedRanks:
    """Ranks from the lowest prediction to the highest, with ties.

    A rank is an interval of cumulative sampling weight, from 0 to the number of patients.
    """

    def __init__(self, predicted: Floats, scores: Floats, sampling_design: SamplingDesign) -> None:
        # Round, or a constant prediction would be ranked by floating-point error.
        rounded = np.round((predicted - predicted.min()) / (scores.std() or 1), 5)
        _, self._tie_by_patient, self._sizes = np.unique(
            rounded, return_inverse=True, return_counts=True
        )
        self._tie_by_rank = np.sort(self._tie_by_patient)
        self._sampling_weights = sampling_design.relative_weights
        self._tie_weights = np.bincount(self._tie_by_patient, self._sampling_weights)
        self.all_tied = len(self._sizes) == 1
        self.widths = (self._tie_weights / self._sizes)[self._tie_by_rank]
        self.upper_bounds = self.widths.cumsum()

    def compute_memberships(self, low: float, high: float) -> Floats:
        """Return the fraction of each rank's interval that lies between `low` and `high`."""
        lower_bounds = self.upper_bounds - self.widths
        overlaps = self.upper_bounds.clip(low, high) - lower_bounds.clip(low, high)
        return overlaps / self.widths

    def average_by_patient(self, by_rank: Floats) -> Floats:
        """Return each patient's mean of `by_rank` over the ranks of their tie group."""
        return (np.bincount(self._tie_by_rank, by_rank) / self._sizes)[self._tie_by_patient]

    def average_by_rank(self, by_patient: Floats) -> Floats:
        """Return each rank's weighted mean of `by_patient` over the patients of its tie group."""
        totals = np.bincount(self._tie_by_patient, by_patient * self._sampling_weights)
        return (totals / self._tie_weights)[self._tie_by_rank]


def evaluate_ranking(
    predicted: Floats, constant: Floats, scores: Floats, sampling_design: SamplingDesign, sign: int
) -> Ranking:
    """Estimate the rank-weighted average treatment effect, or RATE (Yadlowsky et al. 2025):

        TOC(q) = mean gain of the top fraction q - mean gain of all,   RATE = mean of TOC over q

    Intervals come from the influence function of TOC(q), 1{top} (gain - m(q)) / q - gain, where
    m(q) is the mean gain at the threshold; that term is there because the threshold is estimated
    too. They are valid if the predictions are out-of-sample.
    """
    patient_count, order = len(scores), _TiedRanks(-sign * predicted, scores, sampling_design)
    gains = sign * (scores - sampling_design.compute_mean(scores))
    sorted_gains, rate_weights = order.average_by_rank(gains), order.widths / order.upper_bounds

    def estimate_weighted_gain(weights: Floats, thresholds: Floats) -> Estimate:
        """Both arguments are indexed by rank."""
        if order.all_tied:  # otherwise rounding error would be reported as an estimate
            return Estimate(0.0, 0.0, 0.0)
        terms = gains * (order.average_by_patient(weights) - 1)
        centred_thresholds = thresholds - np.average(thresholds, weights=order.widths)
        return sampling_design.estimate_mean(terms - order.average_by_patient(centred_thresholds))

    def estimate_toc(point: int) -> Estimate:
        size, bandwidth = -(-point * patient_count // _TOC_POINTS), patient_count // _TOC_POINTS + 1
        weights = order.compute_memberships(0, size) * patient_count / size
        window = order.compute_memberships(size - bandwidth - 1, size + bandwidth) * order.widths
        return estimate_weighted_gain(weights, weights * np.average(sorted_gains, weights=window))

    points = range(1, _TOC_POINTS + 1)
    return Ranking(
        sampling_design.estimate_mean((scores - constant) ** 2 - (scores - predicted) ** 2),
        estimate_weighted_gain(
            _compute_reverse_cumsum(rate_weights),
            _compute_reverse_cumsum(sorted_gains * rate_weights),
        ),
        tuple(point / _TOC_POINTS for point in points),
        tuple(map(estimate_toc, points)),
        estimate_by_quantile(predicted, scores, sampling_design, 5 if patient_count >= 300 else 3),
    )


def equalise_fold_means(predicted: Floats, fold: Integers) -> Floats:
    """Give every fold the same mean prediction: its own is anticorrelated with its outcomes."""
    by_fold = np.bincount(fold, predicted) / np.bincount(fold).clip(1)
    return predicted - by_fold[fold] + predicted.mean()


def _compute_reverse_cumsum(values: Floats) -> Floats:
    return np.cumsum(values[::-1])[::-1]


def estimate_by_quantile(
    predicted: Floats, scores: Floats, sampling_design: SamplingDesign, group_count: int
) -> tuple[QuantileGroup, ...]:
    """Return the effect in each quantile. A tie that spans two is divided in proportion."""
    order, ranks = _TiedRanks(predicted, scores, sampling_design), np.arange(len(scores))

    def build_group(group_ranks: Integers) -> QuantileGroup:
        memberships = order.average_by_patient(
            order.compute_memberships(group_ranks[0], group_ranks[-1] + 1)
        )
        weights = memberships * sampling_design.relative_weights / len(group_ranks)
        rows, mean = memberships > 0, weights @ scores
        group_design = sampling_design.take(rows)
        influence = (scores[rows] - mean) * memberships[rows]
        observed = group_design.estimate_mean(
            mean + influence / group_design.compute_mean(memberships[rows])
        )
        return QuantileGroup(len(group_ranks), float(weights @ predicted), observed)

    return tuple(map(build_group, np.array_split(ranks, group_count)))
