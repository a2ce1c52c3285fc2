"""Sections on individualised treatment policies. They need the study."""

from collections.abc import Sequence

import pandas as pd

from ite_core._util.arrays import Floats
from ite_core._util.text import count_decimal_places
from ite_core.decision.population.options import Options
from ite_core.outcomes.target import COST
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.reporting.charts import population as charts
from ite_core.reporting.sections.cost_effectiveness import describe_value_table, format_value_cells
from ite_core.reporting.sections.funding import format_gain
from ite_core.reporting.sections.section import Chart, Section, format_percent
from ite_core.reporting.text.units import SAVES_BUT_HARMS, UnitFormatter, format_arm_names
from ite_core.sampling.weights import compute_weighted_quantile

# (title, checklist items), also used for placeholders when there is no study.
VARIATION_HEADING = "How patients differ", ("CHEERS 18",)
POLICIES_HEADING = "Policies", ("CHEERS 18",)
BUDGET_HEADING = "A fixed budget", ("CHEERS 19",)
ACCESS_HEADING = "Who gains and loses access", ("CHEERS 19",)


def build_variation_section(options: Options) -> Section:
    (title, items), predicted, arm_names = (
        VARIATION_HEADING,
        options.patients.predicted,
        options.model.arm_names,
    )
    harmed_proportions = zip(
        arm_names[1:],
        options.patients.sampling_design.compute_mean(predicted[:, 1:, 0] < 0),
        strict=True,
    )
    findings = [
        f"{name} is predicted to give worse health than {arm_names[0]} in "
        f"{format_percent(proportion)} of patients."
        for name, proportion in harmed_proportions
    ]
    chart = Chart(
        "Predicted effects across patients",
        "Differences between patients, not uncertainty. Each mark is a group of patients, larger "
        f"where there are more; groups under {MIN_CELL_SIZE} are left out.",
        charts.plot_effect_distribution(
            predicted[options.patients.members],
            options.economics.wtp,
            _get_units(options),
            arm_names,
        ),
    )
    return Section(title, findings, None, [chart], _list_heterogeneity_caveats(options), items)


def build_policy_sections(options: Options) -> list[Section]:
    (title, items), model, units = POLICIES_HEADING, options.model, _get_units(options)
    policies = options.policies()
    table = pd.DataFrame(
        {"Policy": name, "Treated": _format_treated_proportion(options, policy.shares)}
        | format_value_cells(policy.value, units)
        for name, policy in policies.items()
    )
    table.iloc[0, 2:] = "Reference"
    values_by_policy = {name: policy.value.objective for name, policy in policies.items()}
    policy_charts = [
        Chart(
            "Value of each policy",
            "Further right is better. Bars are 95% intervals.",
            charts.plot_policy_values(values_by_policy, units, options.economics.has_cost),
        )
    ]
    if curves := options.decision_curves:
        caption = (
            "Health gained per patient, less the threshold for each one treated. At your own "
            "threshold the highest line is best, and treating no one is zero. Cost is not counted."
        )
        policy_charts.append(
            Chart("Decision curves", caption, charts.plot_decision_curves(curves, units))
        )
    note = (
        f"{describe_value_table(model, options.economics)} Estimates are for "
        f"{options.economics.averages.population}. Each policy is valued, by doubly robust "
        "scores, on patients that did not choose it."
    )
    sections = [
        Section(title, _describe_policy_gains(options), table, policy_charts, [note], items)
    ]
    if targeting := options.targeting:
        treated = format_percent(
            float(
                options.patients.sampling_design.compute_mean(
                    targeting.rule.assign_arms(options.patients.codes) > 0
                )
            )
        )
        rule_note = (
            f"Learnt from the whole study, of which it treats {treated}. Its row above comes from "
            f"learning it again without each fold; {targeting.agreeing_fold_count} of those "
            f"{len(options.patients.fold_masks)} rules ask about the same covariates. Other "
            "cut-offs may do as well."
        )
        rule_lines = targeting.rule.words(model.schema, format_arm_names(model))
        sections.append(Section("The simple rule", rule_lines, notes=[rule_note], items=items))
    return sections


def _describe_policy_gains(options: Options) -> list[str]:
    units, economics, patients = _get_units(options), options.economics, options.patients
    findings = [_describe_gain(options, name) for name in reversed(options.targeted_policies)]
    if policy := options.risk_policy:
        main = options.model.targets.main
        threshold = -main.sign * float(
            compute_weighted_quantile(
                patients.baseline, patients.sampling_design.weights, policy.shares[0]
            )
        )
        decimal_places = count_decimal_places(threshold * units.outcome_scale, 2)
        findings.append(
            f"“Highest risk first” treats those whose expected “{main.label}” with "
            f"{format_arm_names(options.model)[0]} is {'above' if main.sign < 0 else 'below'} "
            "about "
            f"{units.format_outcome(threshold, decimal_places)}."
        )
    if (policy := options.model_policy) and economics.has_cost:
        is_cheaper_and_worse = (patients.predicted < 0).all(axis=2)
        if proportion := float(
            patients.sampling_design.compute_mean(policy.allocation * is_cheaper_and_worse).sum()
        ):
            findings.append(
                f"For {format_percent(proportion)} of patients, the full model picks an arm that, "
                f"by its own prediction, {SAVES_BUT_HARMS}."
            )
    return findings or ["No policy picks patients: the model gives them all the same arm."]


def _describe_gain(options: Options, name: str) -> str:
    policy, arm_names = options.targeted_policies[name], format_arm_names(options.model)
    amounts = [format_gain(_get_units(options), options.economics, gain) for gain in policy.gains]
    rival, amount = f"the best single arm, {arm_names[policy.best_arm]}", amounts[policy.best_arm]
    if policy.best_arm in policy.unbeaten_arms:
        return f"“{name}” is not shown to beat {rival}: the difference is {amount}."
    caveats = [
        f"It is not shown to beat {arm_names[arm]} for everyone: the difference is {amounts[arm]}."
        for arm in policy.unbeaten_arms
    ]
    return " ".join([f"“{name}” gains {amount} over {rival}.", *caveats])


def build_budget_section(options: Options) -> Section:
    (title, items), budget, units = BUDGET_HEADING, options.budget, _get_units(options)
    policies_by_budget = {
        total: options.funded(total)
        for total in budget.list_totals(options.budget_allocation.full_cost)
    }
    population_label = f"for {budget.eligible:,} eligible patients"
    rows = {
        total: {
            "Total budget": units.format_money(total, 0),
            "Funded": _format_treated_proportion(options, policy.shares),
        }
        | {
            f"{name} per patient": cell
            for name, cell in format_value_cells(policy.value, units).items()
        }
        for total, policy in policies_by_budget.items()
    }
    findings = [
        "Patients are funded in order of predicted health for the money. Savings are spent on "
        "others, and no one is given an arm predicted to harm them. Patients of equal value "
        "share the last places by lottery."
    ]
    if budget.total is not None:
        selected_policy = policies_by_budget[budget.total]
        amount, funded = (
            units.format_money(budget.total, 0),
            _format_treated_proportion(options, selected_policy.shares),
        )
        health = units.format_outcome_interval(selected_policy.value.health)
        findings.insert(
            0,
            f"A budget of {amount} {population_label} funds {funded} of them. "
            f"Health gained per eligible patient: {health}.",
        )
    if not options.budget_allocation.full_cost:
        findings.append("Extra money is predicted to buy no more health than a budget of 0.")
    gains = {total: policy.value.health for total, policy in policies_by_budget.items()}
    chart = Chart(
        "Health at each budget",
        "Per eligible patient, funded or not. Bars are 95% intervals.",
        charts.plot_budget_curve(gains, budget.total, units, f"Extra budget {population_label}"),
    )
    notes = [
        f"The budget is extra spending {population_label}. "
        f"{describe_value_table(options.model, options.economics)} "
        "Measured cost can differ from the predicted cost that fills the budget. Willingness to "
        "pay does not limit who is funded: where net benefit falls, more money buys too little.",
    ]
    budget_charts = [chart] if len(policies_by_budget) > 1 else []
    return Section(title, findings, pd.DataFrame(rows.values()), budget_charts, notes, items)


def build_access_section(
    options: Options, policy: str, choice: Floats, columns: Sequence[int]
) -> Section:
    (title, items), model = ACCESS_HEADING, options.model
    table = pd.DataFrame(
        {
            "Subgroup": "All patients"
            if column is None
            else f"{model.schema.covariates[column].label}: {group.subgroup}",
            "Patients": f"{group.patient_count:,}",
            "Treated in the study": _format_treated_proportion(options, group.before),
            "Under the policy": _format_treated_proportion(options, group.after),
            "Gain access": format_percent(group.gaining_proportion),
            "Lose access": format_percent(group.losing_proportion),
        }
        for column in (None, *columns)
        for group in options.compute_access(choice, column)
    )
    finding = f"Under “{policy}”, against what each patient received in the study."
    note = (
        f"Treated means any arm but {model.arms[0]}. Subgroups of under {MIN_CELL_SIZE} patients "
        "are left out."
    )
    return Section(title, [finding], table, (), [note], items)


def _get_units(options: Options) -> UnitFormatter:
    return UnitFormatter(options.model)


def _format_treated_proportion(options: Options, proportions: Floats) -> str:
    proportions = proportions.round(9)
    by_arm = zip(options.model.arm_names[1:], proportions[1:], strict=True)
    parts = ", ".join(
        f"{name} {format_percent(proportion)}" for name, proportion in by_arm if proportion
    )
    total = format_percent(1 - proportions[0])
    return f"{total} ({parts})" if len(proportions) > 2 and parts else total


def _list_heterogeneity_caveats(options: Options) -> list[str]:
    personalised_by_axis = zip(
        options.economics.utility.axis_names, options.patients.is_personalised, strict=True
    )
    # An added price is constant across patients, so it has no heterogeneity to test.
    unpersonalised_axes = [
        axis
        for axis, is_personalised in personalised_by_axis
        if not is_personalised and (axis != COST or options.model.targets.cost)
    ]
    sentence = (
        f"That the effect on {' and '.join(unpersonalised_axes)} differs between patients is not "
        "established, so those differences are a best guess."
    )
    return [sentence] if unpersonalised_axes else []
