"""Redaction of the values in a format-version-1 model that could identify a patient.

Such a model loads unchanged, and is redacted when it is saved again. Its weights, and the centres
and scales of their inputs, are preserved, since its estimates depend on them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ite_core._util.arrays import Flags, Floats
from ite_core.evidence.evidence import Evidence
from ite_core.explain.mixture import (
    MAX_BINNED_VALUES,
    Mixture,
    build_mixture,
    pool_bins,
    round_covariance,
)
from ite_core.privacy.aggregates import MIN_CELL_SIZE, pool_histogram
from ite_core.privacy.ranges import choose_rounding_step, round_down
from ite_core.study.blueprint import Blueprint
from ite_core.study.schema import Covariate, Schema
from ite_core.support import covariate_summary
from ite_core.support.grading import Support
from ite_core.support.strata import round_up_small_counts

# A patient who contributes more of a column's variance can be recovered from its covariances.
_MAX_VARIANCE_PROPORTION = 1 / MIN_CELL_SIZE
_MAX_PREDICTION_DEVIATIONS = 2  # predictions can lie this many standard deviations from the mean


class RedactedParts(NamedTuple):
    blueprint: Blueprint
    evidence: Evidence
    mixture: Mixture


def redact_model_parts(
    blueprint: Blueprint, evidence: Evidence, mixture: Mixture, target_scales: Floats
) -> RedactedParts:
    """Return a model's redacted parts. `target_scales` are the targets' standard deviations."""
    patient_count, original_schema = int(evidence.flow.patient_counts.sum()), blueprint.schema
    mixture = _pool_small_bins(mixture, original_schema, patient_count)
    covariates = zip(original_schema.covariates, mixture.values, strict=True)
    schema = Schema(
        tuple(_redact_covariate(covariate, bins, patient_count) for covariate, bins in covariates)
    )
    is_varying = mixture.cumulative[:, 0] < 1
    balance = evidence.balance
    balance = replace(
        balance,
        before=balance.before * is_varying,
        after=balance.after * is_varying,
        overlap=np.apply_along_axis(pool_histogram, -1, balance.overlap),
    )
    ranges = evidence.ranges.copy()
    for target in blueprint.targets:
        if target.family.fixed_range is None:
            mean = evidence.flow.crude_means[:, target.index].mean()
            low, high = ranges[:, target.index]
            ranges[:, target.index] = _redact_target_range(
                low, high, float(mean), target_scales[target.index]
            )
    support = _redact_support(evidence.support, original_schema, schema, is_varying, patient_count)
    evidence = replace(evidence, support=support, balance=balance, ranges=ranges)
    return RedactedParts(replace(blueprint, schema=schema), evidence, mixture)


def _pool_small_bins(mixture: Mixture, schema: Schema, patient_count: int) -> Mixture:
    """Return `mixture` with its small bins, some of one patient, pooled."""
    counts = (
        np.diff(mixture.cumulative, prepend=0) * min(patient_count, MAX_BINNED_VALUES)
    ).round()
    bins = map(pool_bins, schema.covariates, mixture.values, counts, strict=False)
    values, cumulative = np.array([*bins]).transpose(1, 0, 2)
    is_varying = cumulative[:, 0] < 1
    keep_mask = np.outer(is_varying, is_varying) | np.eye(len(is_varying), dtype=bool)
    covariance = round_covariance(mixture.covariance * keep_mask)
    return build_mixture(
        mixture.weights, mixture.means * is_varying, covariance, values, cumulative
    )


def _redact_covariate(covariate: Covariate, bins: Floats, patient_count: int) -> Covariate:
    counts = np.rint(np.array(covariate.proportions) * (patient_count - covariate.missing_count))
    levels = tuple(
        level if count >= MIN_CELL_SIZE or covariate.is_checkbox else f"(rare label {index + 1})"
        for index, (level, count) in enumerate(zip(covariate.levels, counts, strict=True))
    )
    low, high = covariate.low, covariate.high
    if not levels and (low, high) != (0, 1):
        # A bound that equals a bin's value is shared by at least ten patients.
        low = low if bins[0] == low else _round_below(low, covariate.scale)
        high = high if bins[-1] == high else _round_above(high, covariate.scale)
    missing = covariate.missing_count * (covariate.missing_count >= MIN_CELL_SIZE)
    return replace(covariate, levels=levels, low=low, high=high, missing_count=missing)


def _round_above(value: float, scale: float) -> float:
    step = choose_rounding_step(scale)
    return -round_down(-value - step / 2, step)


def _round_below(value: float, scale: float) -> float:
    """Return a rounded bound below `value`, which is non-negative if `value` is."""
    lower = -_round_above(-value, scale)
    return (
        lower if value < 0 else max(lower, round_down(0.8 * value, choose_rounding_step(value / 2)))
    )


def _redact_target_range(low: float, high: float, mean: float, scale: float) -> tuple[float, float]:
    """Return a target's coarsened clipping range.

    A bound that predictions can reach keeps three significant digits.
    """

    def floor_to_three_digits(value: float) -> float:
        step = 10 ** np.floor(np.log10(abs(value) or 1) - 2)
        return round_down(value + step / 1e6, step)

    max_distance = _MAX_PREDICTION_DEVIATIONS * scale
    return (
        floor_to_three_digits(low) if low > mean - max_distance else _round_below(low, scale),
        -floor_to_three_digits(-high) if high < mean + max_distance else _round_above(high, scale),
    )


def _redact_support(
    support: Support,
    original_schema: Schema,
    redacted_schema: Schema,
    is_varying: Flags,
    patient_count: int,
) -> Support:
    observed_values = []
    for original, redacted, by_arm, has_variation in zip(
        original_schema.covariates,
        redacted_schema.covariates,
        support.arm_summaries,
        is_varying,
        strict=True,
    ):
        if original.levels:
            counts = by_arm * (by_arm.sum(axis=0) >= MIN_CELL_SIZE)
            observed_values.append(
                covariate_summary.coarsen_counts(counts, support.rules.min_similar_patients)
            )
        else:
            gap = support.rules.max_study_distance * original.scale if has_variation else np.inf
            observed_values.append(
                np.array([_redact_arm_range(bounds, original, redacted, gap) for bounds in by_arm])
            )
    return replace(
        support,
        rules=replace(support.rules, hides_rare_labels=True),
        arm_summaries=tuple(observed_values),
        strata=replace(support.strata, counts=round_up_small_counts(support.strata.counts)),
        cut_offs=covariate_summary.round_cut_offs(support.cut_offs, redacted_schema),
        whitening=_redact_whitening(support.whitening, original_schema, patient_count),
        max_squared_distance=_round_above(
            support.max_squared_distance, support.max_squared_distance / 10
        ),
    )


def _redact_arm_range(
    bounds: Floats, original: Covariate, redacted: Covariate, gap: float
) -> tuple[float, float]:
    """Return an arm's coarsened range.

    A bound within `gap` of the study's flags no patient, so the study's bound replaces it.
    """
    (low, high), scale = bounds, original.scale / 5
    return (
        _round_below(low, scale) if low - original.low > gap else redacted.low,
        _round_above(high, scale) if original.high - high > gap else redacted.high,
    )


def _redact_whitening(whitening: Floats, schema: Schema, patient_count: int) -> Floats:
    numeric_covariates = [covariate for covariate in schema.covariates if not covariate.levels]
    covariance = np.linalg.inv(whitening @ whitening.T)
    covariance -= covariate_summary.VARIANCE_FLOOR * np.eye(len(numeric_covariates))
    variances = np.diag(covariance).clip(1e-12)
    extremes = np.array(
        [
            max(numeric.high - numeric.centre, numeric.centre - numeric.low) / numeric.scale
            for numeric in numeric_covariates
        ]
    )
    weights = (extremes**2 < _MAX_VARIANCE_PROPORTION * patient_count * variances) / np.sqrt(
        variances
    )
    return covariate_summary.compute_whitening(covariance * np.outer(weights, weights), variances)
