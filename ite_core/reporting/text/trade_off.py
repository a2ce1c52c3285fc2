"""Sentences on the trade-off between targets, qualified according to the intervals."""

from collections.abc import Callable
from typing import NamedTuple

from ite_core._util.text import count_decimal_places, join_names
from ite_core.decision.patient.result import PatientResult
from ite_core.decision.patient.trade_off import TradeOff, find_preferred_arm
from ite_core.decision.prices import weight_to_rounded_price
from ite_core.model import Model
from ite_core.outcomes.target import Target
from ite_core.prediction.assessment import LIKELY_BENEFIT, LIKELY_HARM
from ite_core.reporting.text.family_display import get_family_display
from ite_core.reporting.text.labels import format_outcome_name
from ite_core.reporting.text.rounding import format_estimate_parts, format_number
from ite_core.reporting.text.target_display import build_net_health_display
from ite_core.reporting.text.units import UnitFormatter, format_arm_names


def describe_preference(result: PatientResult) -> str:
    arm_names, preferred, criterion = (
        format_arm_names(result.model),
        find_preferred_arm(result),
        _describe_criterion(result),
    )
    if len(result.supported_arms) < len(arm_names) - 1:
        criterion += ", among the options that can be compared"
    leader = arm_names[preferred.arm]
    if not preferred.overlapping_arms:
        return f"{criterion}, {leader} is preferred."
    rivals = [arm_names[arm] for arm in preferred.overlapping_arms]
    rivals_text = f"{len(rivals)} other options" if rivals[2:] else join_names(rivals, "or")
    preference_text = f"{leader} over {rivals_text}" if arm_names[2:] else leader
    return f"{criterion}, it is too close to call, but leans to {preference_text}."


def _describe_criterion(result: PatientResult) -> str:
    wtp, targets = result.utility.wtp, result.model.targets
    if wtp == 0:
        return "On cost alone"
    if wtp is not None:
        return f"At {UnitFormatter(result.model).format_wtp(wtp)}"
    return (
        "On health alone" if targets.cost or not targets.secondary_outcomes else "Weighed this way"
    )


class NetSummary(NamedTuple):
    """A formatted weighted combination of targets: net health or net benefit."""

    title: str
    value: str
    interval: str
    is_favourable: bool

    def __str__(self) -> str:
        return f"{self.title}: {self.value} ({self.interval})."


def build_net_summaries(result: PatientResult, arm: int) -> list[NetSummary]:
    """Return net health if there are several outcomes, and net benefit if `wtp` is set."""
    model, name, summaries = result.model, format_arm_names(result.model)[arm], []
    if model.targets.secondary_outcomes:
        title = f"Net health with {name}, in {_format_unit_phrase(model, model.targets.main, 's')}"
        summaries.append(
            NetSummary(
                title,
                *build_net_health_display(result).format_effect_parts(arm),
                result.estimate_health_gain(arm).estimate > 0,
            )
        )
    if result.utility.wtp is not None:
        benefit = result.estimate_combination(result.utility.net_benefit)[arm]
        point, low, high = map(UnitFormatter(model).add_currency, format_estimate_parts(benefit))
        title = f"Net benefit of {name}, with health counted in money"
        summaries.append(NetSummary(title, point, f"{low} to {high}", benefit.estimate > 0))
    return summaries


def describe_cost_caveat(result: PatientResult) -> str:
    """Return a caveat if cost makes a harmful arm preferred, or a beneficial arm not preferred."""
    arm_names, leader = format_arm_names(result.model), find_preferred_arm(result).arm
    if leader and result.estimate_health_gain(leader).estimate < 0:
        harms = "harms" if result.get_status(leader) == LIKELY_HARM else "may harm"
        return f"{arm_names[leader]} leads only on cost: it saves money but {harms}."
    beneficial_arms = [
        arm_names[arm] for arm in result.supported_arms if result.get_status(arm) == LIKELY_BENEFIT
    ]
    if beneficial_arms and not leader:
        arms_text = join_names(beneficial_arms, "or")
        return f"This is about value for money: health is likely better with {arms_text}."
    return ""


def describe_price_thresholds(result: PatientResult, reference_wtp: float) -> str:
    format_price = UnitFormatter(result.model).format_wtp
    return _describe_thresholds(
        TradeOff.with_cost(result, reference_wtp),
        lambda weight: format_price(weight_to_rounded_price(weight, reference_wtp, 2)),
        "price",
    )


def describe_weight_thresholds(result: PatientResult, outcome: Target, max_weight: float) -> str:
    return _describe_thresholds(
        TradeOff.with_outcome(result, outcome, max_weight),
        lambda weight: format_number(round(weight, count_decimal_places(weight, 2))),
        f"weight up to {format_number(max_weight)}",
    )


def _describe_thresholds(
    trade_off: TradeOff, format_weight: Callable[[float], str], scale_name: str
) -> str:
    arm_names = format_arm_names(trade_off.result.model)
    steps = [
        f"to {arm_names[switch.arm_after]} above about {format_weight(switch.weight)}"
        for switch in trade_off.find_switch_points()
    ]
    if not steps:
        leader = arm_names[trade_off.evaluate_at(trade_off.max_weight / 2).arm]
        return f"The estimate favours {leader} at every {scale_name}."
    return f"The estimate turns {', and '.join(steps)}."


def format_weight_question(model: Model, outcome: Target) -> str:
    """Return a prompt, such as "One case of bleeding is as bad as how many cases of stroke?"."""
    return f"{_describe_equivalence(model, outcome, 'how many', 's')}?"


def describe_weight(model: Model, outcome: Target, weight: float) -> str:
    plural_suffix = "" if weight == 1 else "s"
    return f"{_describe_equivalence(model, outcome, format_number(weight), plural_suffix)}."


def _describe_equivalence(model: Model, outcome: Target, count: str, plural_suffix: str) -> str:
    main = model.targets.main
    verb = "is as bad as" if outcome.sign == main.sign == -1 else "matters as much as"
    return (
        f"One {_format_unit_phrase(model, outcome, '')} {verb} {count} "
        f"{_format_unit_phrase(model, main, plural_suffix)}"
    )


def _format_unit_phrase(model: Model, target: Target, plural_suffix: str) -> str:
    name = format_outcome_name(model, target)
    return get_family_display(target).format_unit_phrase(name, plural_suffix)
