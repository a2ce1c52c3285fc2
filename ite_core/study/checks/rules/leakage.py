"""Detection of leakage: covariates that determine the arm or a target, as later values do."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.study.blueprint import Cohort
from ite_core.study.checks.findings import Finding
from ite_core.study.schema import Covariate

# Proportions of variance. An outcome's baseline value can legitimately explain much of it.
MAX_BINARY_R_SQUARED = 0.75
MAX_RANK_R_SQUARED = 0.92
# A count of zero where this many cases are expected is structural, not sampling variation.
MIN_EXPECTED_COUNT = 25
_MAX_SAMPLE_ROWS = 50_000
_ADVICE = "If it was recorded after treatment began, remove it from the covariates."
_VOUCHED_ADVICE = (
    "The analyst vouches that it was known before treatment; if not, results are biased."
)


def find_leaks(cohort: Cohort) -> Iterator[Finding]:
    # A systematic sample of the rows, sorted by arm, preserves the arm proportions.
    rows = np.argsort(cohort.arm, kind="stable")[:: len(cohort) // _MAX_SAMPLE_ROWS + 1]
    # With two arms, the indicators are complementary, so one test is enough.
    first_arm = 1 if len(cohort.arms) == 2 else 0
    arm_masks = [cohort.arm[rows] == arm_index for arm_index in range(first_arm, len(cohort.arms))]
    values = cohort.values[rows].T
    ranks = pd.DataFrame(values.T).rank().to_numpy().T
    for covariate, codes in zip(cohort.schema.covariates, cohort.codes.T, strict=True):
        all_bins = _CovariateBins(covariate, codes[rows])
        # A site may use a single arm without being a post-treatment measurement.
        is_site = covariate.name in cohort.blueprint.design.sites
        leaked_names = (
            ["the arm"]
            if not is_site and any(map(all_bins.determines_indicator, arm_masks))
            else []
        )
        for target, target_values, target_ranks in zip(cohort.targets, values, ranks, strict=True):
            is_observed = ~np.isnan(target_values)
            bins = (
                all_bins
                if is_observed.all()
                else _CovariateBins(covariate, all_bins.codes[is_observed])
            )
            if target.family.is_binary:
                is_leak = bins.determines_indicator(target_values[is_observed] == 1)
            else:
                is_leak = (
                    _compute_adjusted_r_squared(bins.bin_index, target_ranks[is_observed])
                    > MAX_RANK_R_SQUARED
                )
            if is_leak:
                leaked_names.append(repr(target.measure.column))
        if leaked_names:
            text = (
                f"{covariate.name!r} gives away {' and '.join(leaked_names)} for many or all "
                "patients."
            )
            is_vouched = cohort.setup.is_vouched(covariate.name)
            text += f" {_VOUCHED_ADVICE if is_vouched else _ADVICE}"
            yield Finding("warning", "leakage", text, covariate.name, text, stops=not is_vouched)


class _CovariateBins:
    """A covariate's levels, or quantile bins of its values. Missing values form group 0."""

    def __init__(self, covariate: Covariate, codes: Floats) -> None:
        self.covariate, self.codes, self.is_observed = covariate, codes, ~np.isnan(codes)
        indices = codes
        if not covariate.levels and self.is_observed.any():
            sorted_codes = np.sort(codes[self.is_observed])
            bin_count = int(np.clip(len(sorted_codes) // 10, 2, 40))
            edges = np.unique(
                sorted_codes[np.arange(bin_count) * (len(sorted_codes) - 1) // bin_count]
            )
            indices = np.searchsorted(edges, codes).astype(float)
        self.bin_index: Integers = np.where(self.is_observed, indices + 1, 0).astype(int)

    def determines_indicator(self, indicator: Flags) -> bool:
        """Return whether the bins nearly determine `indicator`, or one level determines it."""
        covariate, class_masks, refined_bins = (
            self.covariate,
            (indicator, ~indicator),
            self.bin_index.copy(),
        )
        if not covariate.levels:
            # An edge at each class's maximum detects a threshold however rare the class is.
            for class_mask in class_masks:
                refined_bins += self.codes > self.codes[self.is_observed & class_mask].max(
                    initial=-np.inf
                )
        if (
            _compute_adjusted_r_squared(refined_bins, indicator.astype(float))
            > MAX_BINARY_R_SQUARED
        ):
            return True
        # A scale's extreme may naturally hold one class, so only levels and missingness count.
        is_categorical = covariate.levels or (
            covariate.is_integer and covariate.high - covariate.low == 1
        )
        groups = self.bin_index if is_categorical else self.is_observed.astype(int)
        sizes = np.bincount(groups)
        return any(
            (
                (np.bincount(groups, class_mask) == 0)
                & (sizes * class_mask.mean() >= MIN_EXPECTED_COUNT)
            ).any()
            for class_mask in class_masks
        )


def _compute_adjusted_r_squared(groups: Integers, values: Floats) -> float:
    """Return the adjusted proportion of the variance of `values` that is between `groups`."""
    sizes = np.bincount(groups)
    degrees_of_freedom = len(values) - np.count_nonzero(sizes)
    if degrees_of_freedom < 2 or not values.var():
        return 0.0
    residuals = values - (np.bincount(groups, values) / np.maximum(sizes, 1))[groups]
    return float(1 - (residuals**2).sum() / degrees_of_freedom / values.var(ddof=1))
