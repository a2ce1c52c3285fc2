"""A bar chart of the covariates that contribute most to a patient's prediction."""

from markupsafe import Markup

from ite_core._util.text import append_unit
from ite_core.explain.explanation import TOP_COUNT, Explanation
from ite_core.explain.quantities import EFFECT, NET_BENEFIT
from ite_core.reporting.aid.rendering import render_component
from ite_core.reporting.text.explanations import ExplanationFormatter
from ite_core.reporting.text.units import format_arm_names


def render_factors(
    formatter: ExplanationFormatter, explanation: Explanation, axis_limit: float = 0.0
) -> Markup:
    """Render the bars, favourable to the right. A shared `axis_limit` gives charts one scale."""
    top_contributions, decimals = (
        formatter.select_contributions(explanation, TOP_COUNT),
        formatter.compute_decimals(explanation),
    )
    bars = [
        (
            explanation.labels[name],
            contribution,
            "good" if contribution * formatter.direction > 0 else "bad",
        )
        for name, contribution in top_contributions.items()
    ]
    remainder = explanation.contributions.sum() - top_contributions.sum()
    if round(remainder * formatter.scale, decimals):
        missing_suffix = ", with unknowns" if explanation.codes.isna().any() else ""
        bars.append((f"Everything else{missing_suffix}", remainder, "rest"))
    axis_limit = max([axis_limit, *(abs(contribution) for _, contribution, _ in bars)])
    rows = [
        (
            label,
            formatter.format_contribution(contribution, decimals),
            tone,
            50 * contribution * formatter.direction / axis_limit,
        )
        for label, contribution, tone in bars
    ]
    is_effect, arm_name = (
        formatter.quantity.side == EFFECT,
        format_arm_names(formatter.model)[formatter.quantity.arm],
    )
    measure = f"{arm_name}'s effect on {formatter.measure}" if is_effect else formatter.measure
    if formatter.quantity.measure == NET_BENEFIT:
        measure = f"the net benefit of {arm_name}" if is_effect else formatter.measure
    return render_component(
        "factors",
        rows=rows,
        ends=("against", "in favour") if is_effect else ("worse", "better"),
        caption=append_unit(f"How each value moves {measure}", formatter.unit),
    )
