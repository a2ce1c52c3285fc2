"""Who gains and who loses treatment under a policy, against what they received in the study."""

from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.decision.population.patients import PolicyData
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.study.grouping import group_by_quartile


@dataclass(frozen=True)
class SubgroupAccess:
    """Treatment proportions in one subgroup. "Treated" means any arm but the comparator."""

    subgroup: str  # empty for the whole population
    patient_count: int
    before: Floats  # by arm
    after: Floats
    gaining_proportion: float
    losing_proportion: float


def compute_access(
    patients: PolicyData, allocation: Floats, column: int | None
) -> list[SubgroupAccess]:
    """Return access by subgroup of covariate `column`, or overall if it is None.

    Subgroups below the minimum cell size are omitted, because they could identify a patient.
    """
    names, group = [""], np.zeros(len(patients), dtype=int)
    if column is not None:
        grouping = group_by_quartile(patients.schema.covariates[column], patients.codes[:, column])
        names, group = grouping.names, grouping.group_index
    results, counts = [], np.bincount(group[patients.members])
    for group_index in np.flatnonzero(counts >= MIN_CELL_SIZE):
        rows = group == group_index
        before, after = patients.received[rows], allocation[rows]
        gain, lose = before[:, 0] * (1 - after[:, 0]), (1 - before[:, 0]) * after[:, 0]
        group_design = patients.sampling_design.take(rows)
        by_arm = group_design.compute_mean(before), group_design.compute_mean(after)
        changes = float(group_design.compute_mean(gain)), float(group_design.compute_mean(lose))
        results.append(
            SubgroupAccess(names[group_index], int(counts[group_index]), *by_arm, *changes)
        )
    return results
