"""A model's record of its external validations: each cohort's name and aggregate result."""

from datetime import date

from ite_core.errors import InputError
from ite_core.storage.records import record
from ite_core.validation.external_validation import Validation
from ite_core.validation.verdict import Verdict, VerdictCode

_MAX_NAME_LENGTH = 120


@record("cohort-check")
class CohortCheck:
    cohort: str  # its name
    day: str  # an ISO date
    patients: int  # in the cohort
    result: VerdictCode
    model: str  # the identity of the version that was checked
    refused: int | None = None  # of `patients`, those not checked; None in format version 2


def normalise_cohort_name(name: str) -> str:
    name = " ".join(str(name).split())
    if not 0 < len(name) <= _MAX_NAME_LENGTH:
        raise InputError(
            f"Name the cohort in 1 to {_MAX_NAME_LENGTH} characters, such as its place and years."
        )
    return name


def build_cohort_check(
    name: str, validation: Validation, verdict: Verdict, identity: str
) -> CohortCheck:
    if verdict.code == "own-study":
        raise InputError(f"{verdict.sentences[0]} Give a cohort that it has not met.")
    check_date = date.today().isoformat()
    refused_count = validation.refused_count + validation.unfollowed_count
    return CohortCheck(
        normalise_cohort_name(name),
        check_date,
        validation.patient_count,
        verdict.code,
        identity,
        refused_count,
    )
