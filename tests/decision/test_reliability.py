"""The verdict on whether a model can be trusted."""

from dataclasses import replace

import pytest
from cohorts import replace_blueprint

from ite_core.decision.reliability import assess_reliability
from ite_core.validation.checks import CohortCheck


@pytest.mark.parametrize(
    ("results", "is_same_version", "expected"),
    [
        ([], True, "supported"),
        (["holds"], True, "validated"),
        (["holds", "effect-differs"], True, "caution"),
        (["holds", "effect-differs"], False, "supported"),
    ],
)
def test_verdict_uses_cohort_checks_of_same_version(case, results, is_same_version, expected):
    model = case().model
    identity = model.identity if is_same_version else "parent"
    checks = tuple(CohortCheck("North", "2026-01-01", 500, result, identity) for result in results)
    assert assess_reliability(replace(model, checks=checks)).verdict == expected


def test_verdict_is_caution_for_observational_study(case):
    model = case().model
    observational = replace_blueprint(model, setup=replace(model.setup, randomised=False))
    assert assess_reliability(observational).verdict == "caution"
