"""The section with the population-level funding recommendation."""

import numpy as np

from ite_core._util.text import join_names
from ite_core.decision.population.economics import Economics
from ite_core.decision.population.horizon import truncates_survival
from ite_core.decision.population.options import Options
from ite_core.model import Model
from ite_core.reporting.sections.section import Section, format_percent
from ite_core.reporting.text.horizon import describe_horizon, describe_horizon_limit
from ite_core.reporting.text.new_setting import describe_new_setting
from ite_core.reporting.text.population import describe_population_shift
from ite_core.reporting.text.rounding import format_probability
from ite_core.reporting.text.units import UnitFormatter, format_arm_names
from ite_core.sampling.estimate import Estimate

_MIN_BEST_ARM_PROBABILITY = (
    0.9  # the minimum probability of being the best arm for a firm recommendation
)


def build_funding_section(model: Model, economics: Economics, options: Options | None) -> Section:
    """Build the section. If `options` is None, compare only single-arm policies."""
    arm_names, units, best_arm = (
        format_arm_names(model),
        UnitFormatter(model),
        economics.find_best_arm(economics.wtp),
    )
    criterion = f"At {units.format_wtp(economics.wtp)}" if economics.has_cost else "On health alone"
    horizon = describe_horizon(model)
    # Costs usually accrue early and survival gains late, so a truncated comparison supports a
    # ranking within the horizon but no funding recommendation.
    is_truncated = economics.has_cost and truncates_survival(model)
    model_policy = options.model_policy if options else None
    if model_policy and model_policy.gain and not model_policy.unbeaten_arms:
        allocations = [
            f"{arm_names[arm]} for {format_percent(proportion)}"
            for arm, proportion in enumerate(model_policy.shares)
            if arm and proportion
        ]
        leader = f"{join_names(allocations)} of patients, those whom the model picks,"
        advice = f"fund {join_names(allocations)} of patients: those whom the model picks"
        gain = format_gain(units, economics, model_policy.gain)
        reasons = [
            f"Within that period, that gains {gain} over {arm_names[best_arm]} for everyone."
        ]
    else:
        probability = economics.acceptability(np.array([economics.wtp]))[0, best_arm]
        leader = f"{arm_names[best_arm]} for everyone"
        advice = f"fund {leader}" if best_arm else f"keep to {leader}"
        if round(probability, 2) < _MIN_BEST_ARM_PROBABILITY:
            leader, advice = "", f"it is too close to call: the estimate leans to {leader}"
        reasons = [
            "Within that period, the chance that it is the best single option is "
            f"{format_probability(probability)}.",
            *["Picking patients is not shown to do better."] * bool(options),
        ]
    if is_truncated:
        ranking = f"{leader} has the highest net benefit" if leader else advice
        headline = f"No verdict on lifetime value. {criterion}, {ranking} within {horizon}."
    else:
        headline = f"{criterion}, {advice}, judged within {horizon}."
    shift = describe_population_shift(model)
    if not shift:
        reasons.append(f"This is for {economics.averages.population}.")
    reasons += describe_new_setting(model)
    findings = [*shift, headline, *reasons, describe_horizon_limit(model)]
    if options and economics.has_cost and options.budget.total is not None:
        funded = options.funded(options.budget.total)
        findings.append(
            f"Your budget funds {format_percent(1 - funded.shares[0])} of the eligible patients."
        )
    if not model.setup.randomised:
        findings.append("This holds only if nothing unrecorded decided who was treated.")
    return Section("Whom to fund", findings)


def format_gain(units: UnitFormatter, economics: Economics, gain: Estimate) -> str:
    if economics.has_cost:
        return f"{units.format_money_interval(gain)} of net benefit per patient"
    return f"{units.format_outcome_interval(gain)} of health"
