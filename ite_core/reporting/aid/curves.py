"""A patient's event-free curve on each arm, with the values at a selected time."""

import base64

import numpy as np
from markupsafe import Markup

from ite_core._util.arrays import Floats
from ite_core.decision.patient.result import PatientResult
from ite_core.prediction.curves import Curves
from ite_core.reporting.aid.rendering import render_component
from ite_core.reporting.text.answer import describe_event_free_counts
from ite_core.reporting.text.labels import format_event_name
from ite_core.reporting.text.rounding import format_number
from ite_core.reporting.text.target_display import get_risk_denominator
from ite_core.reporting.text.units import format_arm_names

_Y_AXIS_MINIMA = (0.0, 0.8, 0.9, 0.95)  # candidate y-axis minima, to keep rare events visible


def render_curves(result: PatientResult, study_curves: Curves, arm: int, time: float) -> Markup:
    """Render the curves, shaded between `arm` and the comparator, with a line at `time`."""
    model, measure, denominator = (
        result.model,
        study_curves.measure,
        get_risk_denominator(result.model),
    )
    patient_curves = result.predict_curves(study_curves)
    # Include the study-level curves, so that the axis seldom changes between patients.
    min_probability = min(map(np.min, [study_curves.adjusted, *patient_curves.values()]))
    y_min = max(y_min for y_min in _Y_AXIS_MINIMA if y_min <= min_probability)
    lines = {
        arm_index: _format_svg_points(study_curves.times, curve, y_min)
        for arm_index, curve in patient_curves.items()
    }
    svg = render_component("curve_lines", lines=lines, arm=arm)
    unit, unit_length = measure.display_unit
    return render_component(
        "curves",
        title=(
            f"People free of {format_event_name(model, study_curves.name)}, out of {denominator:,}"
        ),
        # Embedded as an image, because the dashboard's HTML sanitiser removes SVG elements.
        picture=base64.b64encode(svg.encode()).decode(),
        x_ticks=[format_number(tick / unit_length) for tick in study_curves.ticks],
        y_ticks=[
            format_number(probability * denominator) for probability in np.linspace(1, y_min, 6)
        ],
        unit=unit or measure.time,
        guide=100 * time / measure.horizon,
        names={arm_index: format_arm_names(model)[arm_index] for arm_index in patient_curves},
        sentence=describe_event_free_counts(result, study_curves, time),
    )


def _format_svg_points(times: Floats, curve: Floats, y_min: float) -> list[str]:
    """Return SVG coordinates as percentages of the plot, with the origin at the top left."""
    x_values, y_values = 100 * times / times[-1], 100 * (1 - curve) / (1 - y_min)
    return [f"{x:.2f},{y:.2f}" for x, y in zip(x_values, y_values, strict=True)]
