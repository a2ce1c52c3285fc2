"""Plain-language sentences that summarise one arm's result for a patient."""

import numpy as np

from ite_core._util.text import capitalise_first, count_decimal_places, join_names
from ite_core.decision.patient.result import PatientResult
from ite_core.outcomes.target import Target
from ite_core.prediction.curves import Curves
from ite_core.reporting.text.labels import format_outcome_phrase
from ite_core.reporting.text.rounding import format_number, format_probability
from ite_core.reporting.text.target_display import (
    TargetDisplay,
    build_target_display,
    get_risk_denominator,
)
from ite_core.reporting.text.units import format_arm_names
from ite_core.sampling.estimate import Estimate

PROBABILITY_CAVEAT = "That is how sure the study is, and not one person's chance of benefiting."


def format_status(result: PatientResult, arm: int) -> str:
    """Return the status label of `arm`, such as "Likely harm on balance"."""
    return capitalise_first(result.get_status(arm)) + " on balance" * bool(
        result.model.targets.secondary_outcomes
    )


def describe_result(result: PatientResult, arm: int) -> str:
    """Describe the effect on the main outcome, and on the top other outcome or else the cost."""
    arm_names, targets = format_arm_names(result.model), result.model.targets
    opening = (
        f"For people like this, {arm_names[arm]} "
        f"{_describe_outcome_effect(result, targets.main, arm)}"
    )
    gain = _compute_gain(result, targets.main, arm)
    if targets.secondary_outcomes:
        health = result.utility.health
        other_outcome = max(
            targets.secondary_outcomes,
            key=lambda target: abs(health[target.index] * _compute_gain(result, target, arm)),
        )
        conjunction = "and" if gain * _compute_gain(result, other_outcome, arm) > 0 else "but"
        return f"{opening}, {conjunction} {_describe_outcome_effect(result, other_outcome, arm)}."
    if targets.cost:
        conjunction = "and" if gain * _compute_gain(result, targets.cost, arm) > 0 else "but"
        return (
            f"{opening}, {conjunction} "
            f"{_describe_cost_effect(build_target_display(result, targets.cost), arm)}."
        )
    return f"{opening}."


def _compute_gain(result: PatientResult, target: Target, arm: int) -> float:
    return target.sign * result.estimate_effects(target)[arm].estimate


def _describe_outcome_effect(result: PatientResult, target: Target, arm: int) -> str:
    display, subject = (
        build_target_display(result, target),
        format_outcome_phrase(result.model, target),
    )
    effect = display.effects[arm]
    if display.format_bare_level(0) == display.format_bare_level(arm):
        return f"leaves {subject} at about {display.format_level(0)}"
    verb = f"{_select_modal_verb(effect)} {'raise' if effect.estimate > 0 else 'lower'}"
    return f"{verb} {subject} from {display.format_bare_level(0)} to {display.format_level(arm)}"


def _describe_cost_effect(display: TargetDisplay, arm: int) -> str:
    verb = "may cost" if display.effects[arm].includes(0) else "costs"
    return f"{verb} {display.format_effect_parts(arm)[0]}"


def _select_modal_verb(effect: Estimate) -> str:
    return "may" if effect.includes(0) else "is likely to"


def describe_number_needed_to_treat(display: TargetDisplay, arm: int) -> str:
    """Describe the number needed to treat, or return "" if no risk difference is displayed.

    It is 1 / |risk difference| (Laupacis, Sackett and Roberts 1988).
    """
    is_shown = display.family_display.shows_number_needed_to_treat
    if not is_shown or display.levels[arm] == display.levels[0]:
        return ""
    effect = display.effects[arm]
    nnt = display.scale / abs(effect.estimate)
    count = format_number(nnt, min(count_decimal_places(nnt, 2), 0))
    name = "treat" if effect.estimate * display.target.sign > 0 else "harm"
    caveat = ", if the difference is real" if effect.includes(0) else ""
    direction = "more" if effect.estimate > 0 else "fewer"
    return (
        f"One {direction} for every {count} people treated (the number needed to {name}){caveat}."
    )


def describe_benefit_probability(result: PatientResult, arm: int) -> str:
    """Describe the probability that the conditional average effect is a benefit.

    This is not an individual's probability of benefit, so the sentence says "on average".
    """
    probability = format_probability(result.compute_benefit_probability(arm))
    return f"The probability of a gain, on average for people like this, is {probability}."


def describe_min_benefit_probability(result: PatientResult, arm: int, min_benefit: float) -> str:
    """Describe the probability of a gain of at least `min_benefit`, given in display units."""
    display = build_target_display(result)
    probability = format_probability(
        result.compute_benefit_probability(arm, min_benefit / display.scale)
    )
    amount = display.add_unit(f"{min_benefit:,g}")
    gain = f"an average gain of at least {amount}" if min_benefit else "any average gain"
    return f"The probability of {gain} is {probability}."


def describe_event_free_counts(result: PatientResult, curves: Curves, time: float) -> str:
    """Describe the event-free count on each arm at `time`.

    Counts are rounded as in `TargetDisplay.levels`, so that the two agree at the horizon.
    """
    arm_names, denominator = format_arm_names(result.model), get_risk_denominator(result.model)
    event_free_counts = {
        arm: denominator * float(np.interp(time, curves.times, curve))
        for arm, curve in result.predict_curves(curves).items()
    }
    baseline = event_free_counts[0]
    counts = [
        f"{min(max(round(baseline) + round(count - baseline), 0), denominator):,} "
        f"with {arm_names[arm]}"
        for arm, count in event_free_counts.items()
    ]
    competing_note = " Another cause that ends follow-up counts as free of it."
    sentence = f"At {curves.measure.format_time(time)}: {join_names(counts)}."
    return sentence + competing_note * bool(curves.measure.competing)
