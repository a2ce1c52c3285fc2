"""Summarise a model's evidence as JSON-compatible data and as text."""

from dataclasses import asdict
from typing import Any

from ite_core._util.text import format_p_value
from ite_core.effects.heterogeneity import (
    BEYOND_RISK,
    SIGNIFICANCE_LEVEL,
    THROUGH_RISK,
    HeterogeneityTest,
)
from ite_core.evidence.evidence import Evidence
from ite_core.evidence.trial_summary import summarise_trials
from ite_core.study.blueprint import Blueprint
from ite_core.study.overview import format_design


def describe_heterogeneity(test: HeterogeneityTest, subject: str) -> str:
    """Return the test's conclusion as text. `subject` names the target, such as "cost"."""
    p_value_text = "p > 0.5" if test.p_value > 0.5 else format_p_value(test.p_value)
    basis, effect = f"({test.patients:,} patients, {p_value_text})", f"effect on {subject}"
    if test.personalised:
        suffixes = {
            BEYOND_RISK: ", beyond what their baseline explains",
            THROUGH_RISK: " through their baseline; differences beyond that are not established",
        }
        return (
            f"The {effect} differs between patients{suffixes.get(test.differs or '', '')} {basis}."
        )
    if test.differs == THROUGH_RISK:
        return (
            f"The absolute {effect} differs between patients through their baseline. Differences "
            f"in the relative effect are not established {basis}."
        )
    if not test.rankings:
        basis = f"({test.patients:,} patients are too few to test for them)"
    elif test.p_value < SIGNIFICANCE_LEVEL:
        basis = "(the predicted ones were over twice those observed)"
    shrinkage_text = "shrunk towards" if test.differs else "those of"
    return (
        f"Differences between patients in the {effect} are not established {basis}. Figures are "
        f"{shrinkage_text} one shared effect."
    )


def summarise_evidence(blueprint: Blueprint, evidence: Evidence) -> dict[str, Any]:
    setup, arms, targets, flow = (
        blueprint.setup,
        blueprint.arms,
        blueprint.targets.names,
        evidence.flow,
    )
    tests = dict(zip(targets, evidence.heterogeneity, strict=True))
    return {
        "study": setup.about.title,
        "design": format_design(setup),
        "comparator": arms[0],
        "better": setup.better,
        "covariates": blueprint.schema.names,
        "rows_without_arm": flow.missing_arm_count,
        "arms": [
            {
                "arm": arm,
                "patients": int(flow.patient_counts[arm_index]),
                "missing": dict(zip(targets, flow.missing_counts[arm_index].tolist(), strict=True)),
            }
            for arm_index, arm in enumerate(arms)
        ],
        "population": evidence.averages.population,
        "average_effects": [
            {
                "arm": arm,
                "target": target.name,
                **asdict(evidence.averages.estimate_effect(arm_index, target)),
            }
            for arm_index, arm in enumerate(arms[1:], start=1)
            for target in blueprint.targets
        ],
        "ratios": [
            {"arm": arm, "target": target.name, "kind": kind, **asdict(ratio)}
            for arm_index, arm in enumerate(arms[1:], start=1)
            for target in blueprint.targets
            for kind, ratio in evidence.estimate_ratios(arm_index, target).items()
        ],
        **({"trials": summarise_trials(blueprint, evidence.trials)} if evidence.trials else {}),
        "prediction": {name: result.to_dict() for name, result in evidence.performances.items()},
        "personalised": {name: test.personalised for name, test in tests.items()},
        "validation": {
            name: {
                "verdict": describe_heterogeneity(test, name),
                "differs": test.differs,
                "p_value": test.p_value,
                "slope": test.slope,
                "patients": test.patients,
                "by_arm": [
                    {
                        "arm": arms[arm_index],
                        "loss_gain": asdict(ranking.loss_gain),
                        "rate": asdict(ranking.rate),
                    }
                    for arm_index, ranking in enumerate(test.rankings, start=1)
                ],
            }
            for name, test in tests.items()
        },
        "e_values": [
            asdict(result) | {"arm": arms[result.arm], "target": targets[result.target]}
            for result in evidence.sensitivities
        ],
    }
