"""Average effects in subgroups that the analyst names, with tests of interaction."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.special import fdtrc

from ite_core._util.arrays import Floats, Integers
from ite_core.effects.average_effects import estimate_average_effects
from ite_core.inference.scores import Scores
from ite_core.outcomes.family import Family, Skewed
from ite_core.outcomes.target import Target
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.sampling.estimate import Estimate
from ite_core.study.blueprint import Cohort
from ite_core.study.grouping import Grouping, group_by
from ite_core.tables.cells import Label

# Column names, optionally mapped to the cut points of a numeric column.
SubgroupColumns = str | Sequence[str] | Mapping[str, Sequence[float] | None]

_MIN_EVENTS = 5  # in each arm of a subgroup, for the log of a risk to be nearly normal


@dataclass(frozen=True)
class Subgroup:
    name: str
    patients: int
    effect: Estimate | None  # None where an arm has too few patients
    risk_ratio: Estimate | None


@dataclass(frozen=True)
class SubgroupAnalysis:
    """One arm's effect on one target, by the groups of one column."""

    column: str
    arm: int
    target: str
    groups: tuple[Subgroup, ...]
    p_difference: float | None  # interaction test on the difference scale
    p_ratio: float | None  # interaction test on the risk ratio scale

    def to_dict(self, arms: Sequence[Label]) -> dict[str, Any]:
        return asdict(self) | {"arm": arms[self.arm], "groups": [*map(asdict, self.groups)]}


def estimate_subgroup_effects(
    cohort: Cohort, scores: Scores, by: SubgroupColumns
) -> list[SubgroupAnalysis]:
    """Estimate each group's average effect by its mean AIPW score (Semenova and Chernozhukov 2021).

    This holds only for columns that were known before treatment.
    """
    columns = [by] if isinstance(by, str) else by
    cuts = columns if isinstance(columns, Mapping) else dict.fromkeys(columns)
    groupings = [group_by(cohort, column, cut_points) for column, cut_points in cuts.items()]
    return [
        _analyse_grouping(grouping, scores, arm, target)
        for target in scores.targets
        for arm in range(1, len(cohort.arms))
        for grouping in groupings
    ]


def _analyse_grouping(
    grouping: Grouping, scores: Scores, arm: int, target: Target
) -> SubgroupAnalysis:
    group_of_row, pair = grouping.group_index[scores.rows], [0, arm]
    groups, by_difference, by_ratio = [], [], []
    for group_index, name in enumerate(grouping.names):
        group_scores = scores.take(group_of_row == group_index)
        is_observed = group_scores.arm_indicators[:, pair].T * (
            group_scores.observation_weights[:, target.index] > 0
        )
        effect, ratio = None, None
        if (
            is_observed.sum(axis=1).min() >= MIN_CELL_SIZE
            and group_scores.arm_indicators.any(axis=0).all()
        ):
            averages = estimate_average_effects(group_scores, len(group_scores))
            effect = averages.estimate_effect(arm, target)
            by_difference.append(group_index)
            if (
                "risk_ratio" in target.family.marginal_ratios
                and (is_observed @ group_scores.values[:, target.index]).min() >= _MIN_EVENTS
            ):
                ratio = averages.estimate_ratio(arm, target)
                by_ratio.append(group_index)
        if (member_count := int(group_scores.is_member.sum())) >= MIN_CELL_SIZE:
            groups.append(Subgroup(name, member_count, effect, ratio))

    def compute_p_value(group_indices: list[int], scale: Family) -> float | None:
        return _compute_interaction_p_value(
            scores, group_of_row, group_indices, (slice(None), pair, target.index), scale
        )

    p_values = compute_p_value(by_difference, Family()), compute_p_value(by_ratio, Skewed())
    return SubgroupAnalysis(grouping.column, arm, target.name, tuple(groups), *p_values)


def _compute_interaction_p_value(
    scores: Scores, group_of_row: Integers, group_indices: list[int], cells: tuple, scale: Family
) -> float | None:
    """Return the Wald p-value for equal contrasts on the link of `scale`, by the delta method.

    One covariance serves all the groups, since a cluster can have patients in several.
    """
    if len(group_indices) < 2:
        return None
    contrasts, influence = np.zeros(len(group_indices)), np.zeros((len(scores), len(group_indices)))
    for column, group_index in enumerate(group_indices):
        is_member = group_of_row == group_index
        if not np.ptp(scores.sampling_design.clusters[is_member]):
            return None  # one cluster gives no estimate of the variance between clusters
        group_scores = scores.take(is_member)
        aipw: Floats = group_scores.aipw[cells]
        means = group_scores.sampling_design.compute_mean(aipw)
        proportion = scores.sampling_design.compute_mean(is_member)
        contrasts[column] = np.diff(scale.apply_link(means)).item()
        influence[is_member, column] = (
            np.diff((aipw - means) / scale.compute_slope(means))[:, 0] / proportion
        )
    covariance = scores.sampling_design.estimate_covariance(influence)
    degrees_of_freedom = scores.sampling_design.degrees_of_freedom
    differencing = np.diff(np.eye(len(group_indices)), axis=0)
    differences, denominator_df = (
        differencing @ contrasts,
        degrees_of_freedom - len(differencing) + 1,
    )
    if denominator_df < 1:
        return None
    statistic = (
        differences @ np.linalg.pinv(differencing @ covariance @ differencing.T) @ differences
    )
    return float(
        fdtrc(
            len(differencing),
            denominator_df,
            statistic * denominator_df / degrees_of_freedom / len(differencing),
        )
    )  # Hotelling's
