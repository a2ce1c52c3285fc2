"""A study's overview for a notebook. It holds names and counts, and no patient's value."""

import numpy as np
import pandas as pd

from ite_core._util.notebook import render_overview
from ite_core._util.text import append_unit, format_values
from ite_core.study.blueprint import Blueprint, Cohort
from ite_core.study.setup import Setup

_MAX_COVARIATES_LISTED = 30


def format_design(setup: Setup) -> str:
    """Return the study design label for pages and exports."""
    kind = "randomised" if setup.randomised else "observational"
    return f"simulated, {kind}" if setup.about.simulated else kind


def describe_blueprint(blueprint: Blueprint) -> dict[str, str]:
    """Return the design, comparator and covariates as text, by heading."""
    return {
        "Design": format_design(blueprint.setup),
        "Comparator": str(blueprint.arms[0]),
        "Covariates": format_values(blueprint.schema.names, _MAX_COVARIATES_LISTED),
    }


def render_study_overview(study: Cohort) -> str:
    """Return HTML of the design, the arms' sizes and each target's number of missing values."""
    arms = pd.DataFrame({"Arm": study.arm_names, "Patients": np.bincount(study.arm)})
    targets = pd.DataFrame(
        {
            "Target": study.targets.names,
            "Measures": [append_unit(target.label, target.unit) for target in study.targets],
            "Better": [target.better for target in study.targets],
            "Missing or censored": np.isnan(study.values).sum(axis=0),
        }
    )
    return render_overview(
        f"Study: {study.setup.about.title}",
        describe_blueprint(study.blueprint),
        {"Arms": arms, "Targets": targets},
    )
