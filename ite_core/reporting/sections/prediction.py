"""Sections on the performance of outcome predictions."""

from collections.abc import Mapping

from ite_core.model import Model
from ite_core.outcomes.target import OUTCOME
from ite_core.prediction.performance import Performance
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.reporting.charts.evidence import plot_outcome_calibration
from ite_core.reporting.sections.section import (
    Chart,
    Section,
    build_placeholder_section,
    build_table,
)
from ite_core.reporting.text.rounding import (
    compute_supported_decimals,
    format_number,
    format_unitless_interval,
)
from ite_core.reporting.text.units import UnitFormatter

TITLE, ITEMS = "How good is the prediction?", ("TRIPOD+AI 23a",)
HELD_OUT_LABEL = "held-out patients"
_METRICS_NOTE = (
    "Figures are for the arm that each patient received, with 95% intervals. The c-statistic is "
    "the chance that a patient with the event was given a higher risk than one without: 0.5 is a "
    "guess. A calibration slope of 1 is right, and a lower one means that predictions are too "
    "extreme. R² is the share of the variation that was predicted."
)


def build_prediction_section(
    model: Model, performances: Mapping[str, Performance], population_label: str
) -> Section:
    """Build the section. `population_label` describes the patients evaluated."""
    if not performances:
        return build_placeholder_section(TITLE, ITEMS)
    units = {name: UnitFormatter(model, name) for name in performances}
    rows = [
        {"Measure": units[name].outcome_label} | _format_performance_cells(performance, units[name])
        for name, performance in performances.items()
    ]
    charts = [
        Chart(
            f"Calibration of {units[name].outcome_label}",
            "Patients in equal groups by prediction. Points on the dotted line came true.",
            plot_outcome_calibration(
                performance, units[name].outcome_scale, units[name].outcome_unit
            ),
        )
        for name, performance in performances.items()
        if len(performance.bins) > 1
    ]
    name = OUTCOME if OUTCOME in performances else next(iter(performances))
    main = performances[name]
    cells = _format_performance_cells(main, units[name])
    metrics = (
        {"a c-statistic": cells["C-statistic"]} if main.c_statistic else {"an R²": cells["R²"]}
    )
    metrics["a calibration slope"] = cells["Calibration slope"]
    metrics_text = " and ".join(f"{label} of {value}" for label, value in metrics.items() if value)
    finding = (
        f"On {main.patients:,} {population_label}, “{units[name].outcome_label}” is predicted with "
        f"{metrics_text or 'one figure for all'}."
    )
    return Section(TITLE, [finding], build_table(rows), charts, [_METRICS_NOTE], ITEMS)


def build_sites_section(model: Model, column: str, sites: Mapping[str, Performance]) -> Section:
    units = UnitFormatter(model)
    ordered = sorted(sites.items(), key=lambda site: -site[1].patients)
    rows = [
        {"Group": name} | _format_performance_cells(performance, units)
        for name, performance in ordered
    ]
    miscalibrated_count = sum(
        not performance.observed.includes(performance.expected) for performance in sites.values()
    )
    finding = (
        f"For “{units.outcome_label}”, the prediction lies outside the observed interval in "
        f"{miscalibrated_count} of {len(sites)} groups. Chance alone would give about one in "
        "twenty."
    )
    note = f"Groups of under {MIN_CELL_SIZE} patients are left out."
    return Section(
        f"Prediction by {model.setup.get_label(column)}",
        [finding],
        build_table(rows),
        notes=[note],
        items=ITEMS,
    )


def _format_performance_cells(performance: Performance, units: UnitFormatter) -> dict[str, str]:
    decimals = compute_supported_decimals(performance.observed.rescale(units.outcome_scale))
    return {
        "Patients": f"{performance.patients:,}",
        "Predicted": units.format_value(performance.expected, decimals),
        "Observed": units.format_interval(performance.observed),
        "C-statistic": format_unitless_interval(performance.c_statistic),
        "Calibration slope": format_unitless_interval(performance.slope),
        "R²": "" if performance.r_squared is None else format_number(performance.r_squared, 2),
    }
