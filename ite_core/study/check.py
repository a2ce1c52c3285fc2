"""The data check: warnings and notices about a study. Its tables are in `baseline`."""

from ite_core.study.checks.findings import Finding
from ite_core.study.checks.rules import completeness, design, distributions, duplicates, leakage
from ite_core.study.study import Study


def check_study(study: Study) -> list[Finding]:
    """Return the findings of the data check, to be read before fitting.

    The check covers leakage, follow-up, duplicates, exclusions, sample sizes, implausible and
    missing values, and sites. It reports problems and refuses nothing.

    Parameters
    ----------
    study : Study
        The study to check.

    Returns
    -------
    list of Finding
        The warnings, then the notices. Each has a `level`, a `topic`, a `text` and, if it concerns
        one column, a `column`.
    """
    file_notices = [
        Finding("notice", "file", text, public="The file was read with a notice.")
        for text in study.prepared.table.attrs.get("notices", [])
    ]
    findings = [
        *leakage.find_leaks(study),
        *completeness.check_follow_up(study),
        *completeness.check_entry(study),
        *duplicates.check_duplicates(study),
        *file_notices,
        *completeness.check_exclusions(study),
        *distributions.check_arm_sizes(study),
        *distributions.check_targets(study),
        *completeness.report_dropped_covariates(study, study.dropped_covariates),
        *distributions.check_covariates(study),
        *completeness.check_missing_covariates(study),
        *design.report_design(study),
        *design.find_informative_missingness(study),
        *design.find_missing_after_event(study),
    ]
    return sorted(findings, key=lambda finding: finding.level != "warning")
