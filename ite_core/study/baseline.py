"""Descriptive tables of a study, by arm. Their cells are plain text and numbers."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats
from ite_core._util.text import append_unit
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.privacy.counts import (
    format_count_and_percent,
    is_small_count,
)
from ite_core.study.schema import Covariate
from ite_core.study.standardised_difference import compute_standardised_difference
from ite_core.study.study import Study

_EMPTY_CELL = "–"
NO_ARM_LABEL = "(no arm: left out)"
LANDMARK_LABEL = "(not at risk at the landmark: left out)"


def participant_flow(study: Study) -> pd.DataFrame:
    """Return the participant flow: how many patients were analysed and excluded.

    A patient with a missing cost is still analysed for the outcome, and vice versa.

    Parameters
    ----------
    study : Study
        The study to describe.

    Returns
    -------
    DataFrame
        One row per arm, then one per step or landmark that excluded patients, and one for
        patients with no arm. The columns are "Arm", "Patients", the counts missing, analysed and
        censored for each target, and the count with an imputed covariate.
    """
    masks: dict[str, Flags] = {"Patients": np.ones(len(study), dtype=bool)}
    for target in study.targets:
        name = target.name
        masks[f"No {name}"] = study.find_missing(target)
        masks[f"Analysed for {name}"] = ~masks[f"No {name}"]
        if target.time_to_event:
            masks[f"Censored early for {name}"] = study.find_censored_at_known_time(target)
    masks["With a covariate filled in"] = np.isnan(study.codes).sum(axis=1) > 0
    rows = [
        {"Arm": name} | {heading: int((mask & arm).sum()) for heading, mask in masks.items()}
        for name, arm in _list_arm_masks(study)
    ]
    exclusion_counts = {
        f"(left out by step {number}: {effect.shareable_step.describe()})": effect.excluded_count
        for number, effect in enumerate(study.prepared.effects, 1)
    }
    exclusion_counts["(sampling weight of 0: left out)"] = study.zero_weight_count
    exclusion_counts[LANDMARK_LABEL] = study.landmark_counts.excluded_count
    for reason, count in (exclusion_counts | {NO_ARM_LABEL: study.no_arm_count}).items():
        if count:
            rows.append({"Arm": reason} | dict.fromkeys(masks, 0) | {"Patients": count})
    return pd.DataFrame(rows)


def target_table(study: Study) -> pd.DataFrame:
    """Return the unadjusted summary statistics of each outcome and the cost, by arm.

    The mean of a censored target is the Kaplan-Meier estimate. Its other statistics use only the
    patients with complete follow-up. Only the mean uses sampling weights.

    Parameters
    ----------
    study : Study
        The study to describe.

    Returns
    -------
    DataFrame
        One row per target and arm, with the columns "Measure", "Arm", "Patients", "Events" and
        "Mean". Non-binary targets also have "SD", "Median", "Largest", "Skewness" and "Zeros".
    """
    rows = []
    for target in study.targets:
        values = study.values[:, target.index]
        label = (
            target.label if target.time_to_event else study.setup.get_label(target.measure.column)
        )
        for (arm_name, in_arm), mean in zip(
            _list_arm_masks(study), study.crude_means[:, target.index], strict=True
        ):
            observed = pd.Series(values[in_arm]).dropna()
            rows.append(
                {"Measure": label, "Arm": arm_name, "Patients": len(observed)}
                | {"Events": None, "Mean": mean}
                | target.family.summarise_values(observed)
            )
    return pd.DataFrame(rows).astype({"Events": "Int64"})


def baseline_table(study: Study) -> pd.DataFrame:
    """Return the baseline characteristics by arm ("Table 1"), as text.

    Counts of 1 to 9 are suppressed, as are the cells from which they could be derived.

    Parameters
    ----------
    study : Study
        The study to describe.

    Returns
    -------
    DataFrame
        One row per numeric covariate, category level and count of missing values, and one column
        per arm. A cell is the mean (SD), or the count (percentage of non-missing values). The last
        column is the largest standardised mean difference between two arms. Counts are of rows,
        and every other figure uses the sampling weights.
    """
    names, arms = zip(*_list_arm_masks(study), strict=True)
    rows = [
        row
        for covariate, codes in zip(study.schema.covariates, study.codes.T, strict=True)
        for row in _iterate_covariate_rows(covariate, codes, arms, study.sample_weights)
    ]
    headings = [f"{name} (n = {arm.sum():,})" for name, arm in zip(names, arms, strict=True)]
    return pd.DataFrame(rows, columns=["Characteristic", *headings, "Standardised difference"])


def _list_arm_masks(study: Study) -> list[tuple[str, Flags]]:
    return [(name, study.arm == index) for index, name in enumerate(study.arm_names)]


def _iterate_covariate_rows(
    covariate: Covariate, codes: Floats, arms: Sequence[Flags], weights: Floats
) -> Iterator[list[str]]:
    is_missing = np.isnan(codes)
    if covariate.levels:
        indicators = [
            np.where(is_missing, np.nan, codes == code) for code in range(len(covariate.levels))
        ]
        yield from _iterate_count_rows(
            [f"{covariate.label}: {name}" for name in covariate.levels], indicators, arms, weights
        )
    elif covariate.is_indicator:
        yield from _iterate_count_rows([f"{covariate.label}: 1"], [codes], arms, weights)
    else:
        by_arm = [np.flatnonzero(arm & ~is_missing) for arm in arms]
        cells = [_format_mean_and_sd(codes[rows], weights[rows]) for rows in by_arm]
        difference = (
            _EMPTY_CELL
            if min(map(len, by_arm)) < MIN_CELL_SIZE
            else _format_difference(codes, arms, weights)
        )
        yield [f"{append_unit(covariate.label, covariate.unit)}, mean (SD)", *cells, difference]
    if is_missing.any():
        yield from _iterate_count_rows(
            [f"{covariate.label}: missing"], [is_missing.astype(float)], arms, weights
        )


def _iterate_count_rows(
    labels: Sequence[str], indicators: Sequence[Floats], arms: Sequence[Flags], weights: Floats
) -> Iterator[list[str]]:
    """Yield a row per indicator. `indicators` are mutually exclusive, and hold 0, 1 or NaN."""
    columns, disclosure_masks = zip(
        *(
            _format_arm_counts([indicator[arm] for indicator in indicators], weights[arm])
            for arm in arms
        ),
        strict=True,
    )
    for label, indicator, is_disclosed, *cells in zip(
        labels, indicators, np.all(disclosure_masks, axis=0), *columns, strict=True
    ):
        yield [
            label,
            *cells,
            _format_difference(indicator, arms, weights) if is_disclosed else _EMPTY_CELL,
        ]


def _format_arm_counts(
    indicators: Sequence[Floats], weights: Floats
) -> tuple[list[str], list[bool]]:
    """Return one arm's cells, and whether each one discloses its count."""
    observed_count, counts = (
        int((~np.isnan(indicators[0])).sum()),
        np.nansum(indicators, axis=1).astype(int),
    )
    if not observed_count:
        return [_EMPTY_CELL] * len(indicators), [False] * len(indicators)
    if len(indicators) == 1 and counts[0] == observed_count:
        return ["all who are known"], [False]
    cells = [format_count_and_percent(count, observed_count, 1) for count in counts]
    is_disclosed = [
        not (is_small_count(count) or is_small_count(observed_count - count)) for count in counts
    ]
    if np.ptp(weights):
        proportions = np.nan_to_num(indicators) @ weights / weights[~np.isnan(indicators[0])].sum()
        for index in np.flatnonzero(is_disclosed):
            cells[index] = f"{counts[index]:,} ({proportions[index]:.1%} weighted)"
    # A single suppressed count follows from the total, so the next smallest is suppressed too.
    if is_disclosed.count(False) == 1 and len(indicators) > 1:
        index = np.where(counts >= MIN_CELL_SIZE, counts, observed_count).argmin()
        cells[index], is_disclosed[index] = f"at least {MIN_CELL_SIZE}", False
    return cells, is_disclosed


def _format_mean_and_sd(observed: Floats, weights: Floats) -> str:
    if len(observed) < MIN_CELL_SIZE:
        return _EMPTY_CELL
    mean = np.average(observed, weights=weights)
    standard_deviation = np.sqrt(np.cov(observed, aweights=weights))
    decimals = int(np.clip(2 - np.floor(np.log10(standard_deviation or 1)), 0, 6))
    return f"{mean:,.{decimals}f} ({standard_deviation:,.{decimals}f})"


def _format_difference(values: Floats, arms: Sequence[Flags], weights: Floats) -> str:
    difference = compute_standardised_difference(values, np.argmax(arms, axis=0), weights, weights)
    return _EMPTY_CELL if np.isnan(difference) else f"{difference:z.2f}"
