"""The verdict on whether a model can be trusted, and the concerns on which it rests."""

from dataclasses import dataclass
from typing import Literal

from ite_core.effects.confounding import MAX_BALANCED_SMD
from ite_core.model import Model
from ite_core.study.checks.findings import Finding
from ite_core.validation.verdict import describe_miscalibration

# A larger proportion of excluded or missing patients could bias a result.
_MAX_EXCLUDED_FRACTION = 0.2
# Excluding fewer can shift a rare category's mean, but leaves the population much the same.
_MIN_SHIFTING_FRACTION = 0.05
_BIAS_TOPICS = ("duplicates", "follow-up", "implausible", "separation", "size", "telling blanks")
_FAILED_CHECK_RESULTS = ("miscalibrated", "effect-differs")

ReliabilityVerdict = Literal["simulated", "caution", "validated", "supported"]


@dataclass(frozen=True)
class Concerns:
    """Reasons for caution. A field is zero, false or empty unless it is one."""

    is_observational: bool
    unfollowed_fraction: float  # of patients, excluded for lack of follow-up to the horizon
    trimmed_fraction: float  # of patients, excluded for lack of overlap
    leaks: list[Finding]
    bias_warning_count: int
    missing_fractions: dict[str, float]  # by target name
    miscalibrations: list[str]  # sentences on the main outcome's held-out predictions
    failed_cohorts: list[str]

    def __bool__(self) -> bool:
        return any(vars(self).values())


@dataclass(frozen=True)
class Reliability:
    verdict: ReliabilityVerdict
    concerns: Concerns
    unbalanced_count: int  # covariates that differ between arms after weighting


def assess_reliability(model: Model) -> Reliability:
    """Decide the verdict from the model's stored evidence, data check and cohort checks."""
    concerns = _collect_concerns(model)
    verdict: ReliabilityVerdict = "supported"
    if model.setup.about.simulated:
        verdict = "simulated"
    elif concerns:
        verdict = "caution"
    elif _list_checked_cohorts(model, ("holds",)):
        verdict = "validated"
    unbalanced_count = int((model.evidence.balance.after > MAX_BALANCED_SMD).sum())
    return Reliability(verdict, concerns, unbalanced_count)


def is_population_shifted(model: Model) -> bool:
    """Return whether trimming left a population unlike the one that `model` was asked about."""
    averages = model.evidence.averages
    return averages.excluded_fraction > _MAX_EXCLUDED_FRACTION or (
        bool(averages.scope.shifted_covariates)
        and averages.excluded_fraction > _MIN_SHIFTING_FRACTION
    )


def _collect_concerns(model: Model) -> Concerns:
    averages, main = model.evidence.averages, model.targets.main
    is_observational = not model.setup.randomised
    unfollowed = averages.unfollowed_count / averages.patients
    trimmed = averages.excluded_fraction - unfollowed if is_observational else 0.0
    warnings = [finding for finding in model.findings or () if finding.level == "warning"]
    performance = model.evidence.performances.get(main.name)
    return Concerns(
        is_observational=is_observational,
        unfollowed_fraction=unfollowed if unfollowed > _MAX_EXCLUDED_FRACTION else 0.0,
        trimmed_fraction=trimmed if trimmed > _MAX_EXCLUDED_FRACTION else 0.0,
        leaks=[finding for finding in warnings if finding.topic == "leakage"],
        bias_warning_count=sum(finding.topic in _BIAS_TOPICS for finding in warnings),
        missing_fractions=_find_large_missing_fractions(model),
        miscalibrations=list(describe_miscalibration(main, performance)) if performance else [],
        failed_cohorts=_list_checked_cohorts(model, _FAILED_CHECK_RESULTS),
    )


def _find_large_missing_fractions(model: Model) -> dict[str, float]:
    flow = model.evidence.flow
    fractions = flow.missing_counts.sum(axis=0) / flow.patient_counts.sum()
    return {
        target.name: float(fractions[target.index])
        for target in model.targets
        if fractions[target.index] > _MAX_EXCLUDED_FRACTION and not target.censored_by
    }


def _list_checked_cohorts(model: Model, results: tuple[str, ...]) -> list[str]:
    """Return the cohorts on which this version of `model` was checked with one of `results`."""
    return [
        check.cohort
        for check in model.checks
        if check.model == model.identity and check.result in results
    ]
