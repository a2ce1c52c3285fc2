"""The preferred arm across a slider's range and at its current value."""

from collections.abc import Sequence
from itertools import groupby

from markupsafe import Markup

from ite_core.decision.patient.trade_off import TradeOff
from ite_core.reporting.aid.rendering import render_component
from ite_core.reporting.text.units import format_arm_names


def render_preference_strip(trade_off: TradeOff, stops: Sequence[float], caption: str) -> Markup:
    """Render a band, coloured by preferred arm, for a slider with evenly spaced `stops`."""
    preferences = map(trade_off.evaluate_at, stops)
    states = [(preferred.arm, not preferred.overlapping_arms) for preferred in preferences]
    # Each stop covers half a step on either side.
    half_steps = [state for state in states for _ in range(2)][1:-1]
    spans = [(arm, is_clear, len(list(run))) for (arm, is_clear), run in groupby(half_steps)]
    return render_component(
        "strip", spans=spans, names=format_arm_names(trade_off.result.model), caption=caption
    )


def render_verdict(headline: str, details: Sequence[str]) -> Markup:
    return render_component("verdict", headline=headline, details=" ".join(filter(None, details)))
