"""Refusal of covariates that were measured only in the patients who did well."""

import numpy as np

from ite_core.study.blueprint import Cohort
from ite_core.study.checks.refusals.errors import DesignError
from ite_core.study.design.separation import is_recorded_after_outcome


def refuse_late_covariates(cohort: Cohort) -> None:
    """Refuse a covariate that is missing for nearly every patient with the bad outcome.

    Parameters
    ----------
    cohort : Cohort
        A study or a new cohort. Only a binary main outcome is checked.

    Raises
    ------
    DesignError
        Unless the covariate is vouched for.
    """
    main = cohort.targets.main
    if not main.family.is_binary:
        return
    values = cohort.values[:, main.index]
    harm = values if main.sign < 0 else 1 - values
    for name, is_missing in zip(cohort.schema.names, np.isnan(cohort.codes).T, strict=True):
        if is_missing.all() or cohort.setup.is_vouched(name):
            continue
        if is_recorded_after_outcome(is_missing, harm):
            raise DesignError(
                name,
                f"The covariate {name!r} is blank for {is_missing[harm == 1].mean():.0%} of "
                f"patients with the worse value of {main.measure.column!r}, and for "
                f"{is_missing[harm == 0].mean():.0%} of the others, as if it were measured after "
                "treatment began. Adjusting for it would hide part of the effect: remove it from "
                "the covariates.",
                "it was recorded before treatment",
            )
