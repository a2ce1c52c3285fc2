"""Refusal of undeclared stepped wedges, whose treatment is confounded with calendar time."""

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.errors import InputError
from ite_core.study.blueprint import Cohort
from ite_core.study.checks.refusals.errors import RefusalError
from ite_core.study.design.columns import CodedColumn
from ite_core.study.design.sites import is_site_name
from ite_core.study.setup import Setup
from ite_core.tables.cells import normalise_label

MIN_SWITCHING_CLUSTERS = 3
MIN_CLUSTER_SIZE = 10
MAX_PERIOD_LABELS = 60
# Bounds on discordance: the proportion of treated-control pairs that a column orders against the
# majority. A period orders nearly all pairs within a cluster, but not across clusters, which switch
# at different times. A consequence of treatment orders both kinds of pair about equally well.
POOLED_DISCORDANCE_RANGE = (0.01, 0.35)
MAX_DISCORDANCE_RATIO = 0.15
# All clusters span the same periods, unlike a measurement with cluster effects.
MAX_BETWEEN_CLUSTER_VARIANCE = 0.1
MAX_MISSING_PROPORTION = 0.1


def refuse_stepped_wedge(cohort: Cohort, rows: Integers, columns: list[CodedColumn]) -> None:
    """Refuse a table in which clusters change arm at different values of one column.

    A table passes if its cluster and strata are declared, and determine the arm.

    Parameters
    ----------
    cohort : Cohort
        Randomised or not. Neither the cluster nor the period needs a role in its set-up.
    rows : Integers
        The rows that `columns` hold.
    columns : list of CodedColumn
        The candidates for the cluster and the period.

    Raises
    ------
    InputError
        With the names of both columns.
    """
    if cohort.is_cluster_randomised_in_strata:
        return
    arm = cohort.arm[rows]
    is_treated = arm != arm.min()
    # The pattern is symmetric in the cluster and the period. The set-up and the types tell them
    # apart: the likeliest clusters come first, and the likeliest periods last.
    cluster = cohort.setup.cluster
    columns = sorted(
        columns,
        key=lambda column: (
            normalise_label(column.name) != normalise_label(cluster),
            not is_site_name(column.name),
            not column.is_categorical,
            -len(np.unique(column.codes)),
        ),
    )
    groupings = {
        column.name: groups
        for column in columns
        if (groups := _read_clusters(column, is_treated, cluster)) is not None
    }
    for column in reversed(columns) if groupings else ():
        if normalise_label(column.name) == normalise_label(cluster):
            continue
        if (ranks := _rank_periods(column, is_treated)) is None:
            continue
        pooled = _compute_discordance(ranks, is_treated, np.zeros_like(arm))
        if not POOLED_DISCORDANCE_RANGE[0] < pooled < POOLED_DISCORDANCE_RANGE[1]:
            continue
        for name, groups in groupings.items():
            means = np.bincount(groups, ranks) / np.bincount(groups)
            if (
                means[groups].var() < MAX_BETWEEN_CLUSTER_VARIANCE * ranks.var()
                and _compute_discordance(ranks, is_treated, groups) < MAX_DISCORDANCE_RATIO * pooled
            ):
                raise _build_error(cohort.setup, name, column)


def _build_error(setup: Setup, cluster: str, period: CodedColumn) -> InputError:
    cause = (
        f"The groups in {cluster!r} each switch arm at their own value of {period.name!r}, as in "
        f"a stepped wedge. Any trend over {period.name!r} would be reported as a treatment effect, "
        "unless the groups are compared within periods."
    )
    remedy: dict[str, object] = {}
    if normalise_label(cluster) != normalise_label(setup.cluster):
        remedy["cluster"] = cluster
    is_declared = normalise_label(period.name) in map(normalise_label, setup.strata)
    if len(np.unique(period.codes)) > MAX_PERIOD_LABELS or (is_declared and not remedy):
        cause += " That needs a column of periods, with a new period wherever a group switches."
        remedy["strata"] = None
    elif not is_declared:
        remedy["strata"] = (*setup.strata, period.name)
    if not setup.randomised:
        cause += " The study must also be declared as randomised, if the order of the switches was."
    return RefusalError(cause, remedy)


def _read_clusters(column: CodedColumn, is_treated: Flags, cluster: str | None) -> Integers | None:
    """Return cluster indices, or None unless several large groups each have both arms."""
    groups = np.unique(column.codes, return_inverse=True)[1]
    sizes, treated_counts = np.bincount(groups), np.bincount(groups, is_treated)
    switching_count = np.count_nonzero((treated_counts > 0) & (treated_counts < sizes))
    is_large = sizes.mean() >= (
        MIN_CLUSTER_SIZE if normalise_label(column.name) != normalise_label(cluster) else 5
    )
    return groups if is_large and switching_count >= MIN_SWITCHING_CLUSTERS else None


def _rank_periods(column: CodedColumn, is_treated: Flags) -> Floats | None:
    """Return ranks that rise with treatment. Labels are ordered by their treated proportion."""
    values = pd.Series(column.codes)
    if values.isna().mean() > MAX_MISSING_PROPORTION or values.nunique() < 3:
        return None
    if column.is_categorical:
        if values.nunique() > min(MAX_PERIOD_LABELS, len(values) / MIN_CLUSTER_SIZE):
            return None
        values = pd.Series(is_treated).groupby(values).transform("mean")
    ranks = values.rank(pct=True).to_numpy()
    if np.nanmean(ranks[is_treated]) < np.nanmean(ranks):
        ranks = 1 - ranks
    # A row with no period is placed with its arm, so that it cannot hide the pattern.
    return np.where(np.isnan(ranks), 1.0 * is_treated, ranks)


def _compute_discordance(values: Floats, is_treated: Flags, groups: Integers) -> float:
    """Return 1 - AUC over the treated-control pairs within groups. A tie counts as half."""
    ranks = pd.Series(values).groupby(groups).rank().to_numpy()
    treated_counts = np.bincount(groups, is_treated)
    pair_count = treated_counts @ np.bincount(groups, ~is_treated)
    concordant_count = ranks[is_treated].sum() - treated_counts @ (treated_counts + 1) / 2
    return float(1 - concordant_count / pair_count)
