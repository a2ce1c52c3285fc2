"""The section that summarises the evidence on a model's reliability."""

from collections.abc import Iterator
from dataclasses import dataclass

from ite_core._util.text import format_count, join_names
from ite_core.decision.reliability import Concerns, Reliability, ReliabilityVerdict
from ite_core.model import Model
from ite_core.reporting.sections.section import Section, format_percent
from ite_core.reporting.text.new_setting import describe_new_setting
from ite_core.reporting.text.population import describe_population_shift
from ite_core.reporting.text.units import UnitFormatter, format_arm_names
from ite_core.reporting.text.validation_history import describe_validation_history

_PARTIAL_COVERAGE_CAVEAT = "it speaks for only part of its study"
_HEADLINES: dict[ReliabilityVerdict, str] = {
    "simulated": "The data are simulated, so this model says nothing about any real patient.",
    "caution": "Use this model with caution: {caveats}.",
    "validated": "This model is well supported, and has held in another cohort.",
    "supported": "This model is well supported for patients like those in its trial.",
}


@dataclass(frozen=True)
class _ReliabilityFinding:
    text: str
    caveat: str = ""  # a short phrase for the headline, if the finding is unfavourable


def build_reliability_section(model: Model, reliability: Reliability) -> Section:
    findings = [
        *_describe_effects(model),
        *_describe_design(model, reliability),
        *_describe_data(model, reliability.concerns),
        *_describe_prediction(model, reliability.concerns),
    ]
    caveats = list(dict.fromkeys(finding.caveat for finding in findings if finding.caveat))
    headline = _HEADLINES[reliability.verdict].format(caveats=caveats and join_names(caveats))
    texts = [finding.text for finding in findings]
    return Section(
        "Can this model be trusted?", [*describe_population_shift(model), headline, *texts]
    )


def _describe_effects(model: Model) -> Iterator[_ReliabilityFinding]:
    arm_names = format_arm_names(model)
    for target in model.targets.health:
        effects = {
            name: model.averages.estimate_effect(arm, target)
            for arm, name in enumerate(arm_names)
            if arm
        }
        significant_effects = [
            f"{name} {'raises' if effect.low > 0 else 'lowers'} it by "
            + UnitFormatter(model, target.name).format_interval(
                effect.rescale(1 if effect.low > 0 else -1)
            )
            for name, effect in effects.items()
            if not effect.includes(0)
        ]
        finding = (
            f"on average {join_names(significant_effects)}"
            if significant_effects
            else "no average effect is established"
        )
        yield _ReliabilityFinding(f"{target.label}: {finding}.")
    yield _ReliabilityFinding(f"Averages are for {model.averages.population}.")
    yield from map(_ReliabilityFinding, describe_new_setting(model))


def _describe_design(model: Model, reliability: Reliability) -> Iterator[_ReliabilityFinding]:
    concerns, patient_count = reliability.concerns, model.evidence.averages.patients
    if concerns.unfollowed_fraction:
        yield _ReliabilityFinding(
            f"It leaves out {format_percent(concerns.unfollowed_fraction)} of patients, whose kind "
            "was not followed to the horizon.",
            _PARTIAL_COVERAGE_CAVEAT,
        )
    if not concerns.is_observational:
        yield _ReliabilityFinding(f"{patient_count:,} patients were randomised.")
        return
    balance = (
        f"{format_count(reliability.unbalanced_count, 'input')} still uneven"
        if reliability.unbalanced_count
        else "every input even"
    )
    yield _ReliabilityFinding(
        f"The {patient_count:,} patients were not randomised. Weighting leaves {balance} "
        "between the arms, and can do nothing about what was not recorded.",
        "its arms were not randomised",
    )
    if concerns.trimmed_fraction:
        yield _ReliabilityFinding(
            f"It leaves out {format_percent(concerns.trimmed_fraction)} of patients, who had "
            "almost no chance of some arm.",
            _PARTIAL_COVERAGE_CAVEAT,
        )


def _describe_data(model: Model, concerns: Concerns) -> Iterator[_ReliabilityFinding]:
    for leak in concerns.leaks:
        yield _ReliabilityFinding(
            leak.text, f"“{leak.column}” may have been recorded after treatment"
        )
    if concerns.bias_warning_count:
        count_text = format_count(concerns.bias_warning_count, "warning")
        text = f"The data check, below, has {count_text} that could matter."
        yield _ReliabilityFinding(text, "its data check has warnings")
    for name, fraction in concerns.missing_fractions.items():
        label = model.targets[name].label
        yield _ReliabilityFinding(
            f"{label} is missing for {format_percent(fraction)} of patients.",
            f"much of “{label}” is missing",
        )


def _describe_prediction(model: Model, concerns: Concerns) -> Iterator[_ReliabilityFinding]:
    if concerns.miscalibrations:
        yield _ReliabilityFinding(
            " ".join(concerns.miscalibrations), "it is miscalibrated in its own study"
        )
    elif performance := model.evidence.performances.get(model.targets.main.name):
        discrimination_text = (
            f", with a c-statistic of {performance.c_statistic.estimate:.2f}"
            if performance.c_statistic
            else ""
        )
        yield _ReliabilityFinding(
            f"On held-out patients its predictions show no miscalibration{discrimination_text}."
        )
    failed_cohorts = concerns.failed_cohorts
    yield _ReliabilityFinding(
        describe_validation_history(model),
        f"it did not hold in {join_names(failed_cohorts)}" if failed_cohorts else "",
    )
