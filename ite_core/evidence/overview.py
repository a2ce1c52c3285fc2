"""A model's overview for a notebook. It holds only aggregates."""

from typing import Any

import pandas as pd

from ite_core._util.notebook import render_overview
from ite_core._util.text import append_unit
from ite_core.outcomes.target import Target
from ite_core.study.blueprint import Blueprint
from ite_core.study.overview import describe_blueprint


def render_model_overview(blueprint: Blueprint, summary: dict[str, Any]) -> str:
    """Return HTML of the effects, heterogeneity and warnings in `summary`, from `Model.summary`."""
    facts = {
        "Study": summary["study"],
        "Estimator": f"{summary['estimator']}, seed {summary['seed']}",
        **describe_blueprint(blueprint),
        "Averages cover": summary["population"],
    }
    effects = [
        _format_effect(effect, blueprint.targets[effect["target"]])
        for effect in summary["average_effects"]
    ]
    verdicts = [
        {"Target": blueprint.targets[name].label, "Verdict": test["verdict"]}
        for name, test in summary["validation"].items()
    ]
    warnings = [
        {"Topic": finding["topic"], "Warning": finding["text"]}
        for finding in summary["data_check"] or ()
        if finding["level"] == "warning"
    ]
    tables = {
        "Average effects: the arm minus the comparator": pd.DataFrame(effects),
        "Differences between patients": pd.DataFrame(verdicts),
        "Data check": pd.DataFrame(warnings),
    }
    return render_overview(f"Model {summary['model']}", facts, tables)


def _format_effect(effect: dict[str, Any], target: Target) -> dict[str, str]:
    estimate, low, high = (
        f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        for value in (effect["estimate"], effect["low"], effect["high"])
    )
    return {
        "Arm": str(effect["arm"]),
        "Target": append_unit(target.label, target.unit),
        "Better": target.better,
        "Effect": estimate,
        "95% interval": f"{low} to {high}",
    }
