"""The section on a model that was standardised to a local caseload."""

from itertools import product

import pandas as pd

from ite_core.model import Model
from ite_core.reporting.sections.section import Section
from ite_core.reporting.text.units import UnitFormatter, format_arm_names


def build_caseload_section(model: Model) -> Section:
    """Return the caseload's average effects beside the study's."""
    arm_names = format_arm_names(model)
    averages_by_heading = {"Caseload": model.averages, "Study": model.evidence.averages}
    rows = [
        {"Measure": target.label, "Arm": arm_names[arm]}
        | {
            f"{heading} (95% interval)": UnitFormatter(model, target.name).format_interval(
                averages.estimate_effect(arm, target)
            )
            for heading, averages in averages_by_heading.items()
        }
        for target, arm in product(model.targets, range(1, len(arm_names)))
    ]
    finding = f"Each arm minus {arm_names[0]}, for {model.averages.population}."
    note = (
        "Ratios, costs, policies and budgets describe this caseload too. Curves, subgroups and "
        "checks describe the study. The figures assume that patients with the same covariates "
        "fare here as they did in the study, which only outcomes can confirm."
    )
    return Section(
        "The average effect in the caseload", [finding], pd.DataFrame(rows), notes=[note]
    )
