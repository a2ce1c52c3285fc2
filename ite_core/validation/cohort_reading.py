"""Reading a new cohort by a model's blueprint, with the checks that a study passes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ite_core.errors import InputError
from ite_core.new_tables import prepare_new_cohort
from ite_core.outcomes.target import Target, Targets
from ite_core.study.blueprint import Blueprint, Cohort
from ite_core.study.checks.refusals.design_checks import check_design
from ite_core.study.checks.refusals.errors import DesignError
from ite_core.study.design.design import infer_design
from ite_core.tables.frames import to_dataframe
from ite_core.tables.headers import find_optional_column, has_column
from ite_core.validation.declarations import CohortDeclarations


def read_cohort(
    blueprint: Blueprint, table: pd.DataFrame, declarations: CohortDeclarations | None = None
) -> Cohort:
    """Encode `table` with `blueprint`, omitting any cost or additional outcome that it lacks.

    It raises InputError for any cause of bias for which `Study` would.
    """
    table = to_dataframe(table)
    setup = (declarations or CohortDeclarations()).apply(blueprint.setup, table)
    blueprint = replace(blueprint, setup=setup)
    table = prepare_new_cohort(blueprint, table)
    recorded_targets = [
        target
        for target in blueprint.targets
        if target == blueprint.targets.main or _is_recorded(target, table)
    ]
    targets = Targets(
        tuple(replace(target, index=index) for index, target in enumerate(recorded_targets))
    )
    cohort = replace(blueprint, targets=targets).apply(table)
    cohort = _learn_cohort_design(cohort)
    _check_declared_design(cohort)
    return cohort


def _learn_cohort_design(cohort: Cohort) -> Cohort:
    """Return the cohort with its own strata and clusters, found as a study's are.

    Sites that each had one arm are a trial's clusters, and are refused in any other design.
    """
    if len(np.unique(cohort.arm)) < len(cohort.arms):
        return cohort
    blueprint = cohort.blueprint
    present_covariates = tuple(
        name for name in cohort.setup.covariates if has_column(cohort.table, name)
    )
    design, setup = infer_design(
        cohort.table, replace(cohort.setup, covariates=present_covariates), cohort.arms
    )
    if (design.sites, setup.cluster) == (blueprint.design.sites, cohort.setup.cluster):
        return cohort
    return replace(
        blueprint,
        setup=replace(cohort.setup, cluster=setup.cluster),
        design=replace(blueprint.design, sites=design.sites),
    ).apply(cohort.source)


def _check_declared_design(cohort: Cohort) -> None:
    """Run `check_design`, adding a remedy if only the claim of randomisation fails."""
    try:
        check_design(cohort)
    except InputError as error:
        if isinstance(error, DesignError) and "entry" in error.remedy:
            raise InputError(
                f"{error} entry is an argument of the model's study, where it may be 0 for every "
                "patient. Refit with it, or keep this cohort's patients who entered at time 0."
            ) from None
        if not cohort.setup.randomised:
            raise
        setup = replace(cohort.setup, randomised=False)
        try:
            check_design(replace(cohort.blueprint, setup=setup).apply(cohort.source))
        except InputError:
            raise error from None
        raise InputError(
            f"{error} If this cohort was not randomised, give randomised=False (--no-randomised)."
        ) from None


def _is_recorded(target: Target, table: pd.DataFrame) -> bool:
    """Return whether `table` has the target's column, and that of any outcome that censors it."""
    measures = filter(None, [target.measure, target.censored_by])
    return all(find_optional_column(table, measure.column) is not None for measure in measures)
