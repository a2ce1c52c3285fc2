from dataclasses import replace

import numpy as np
import pytest
from statsmodels.duration.survfunc import SurvfuncRight

from ite_core import InputError, fit, load
from ite_core.datasets.censored import HORIZON, simulate_censored
from ite_core.reporting.sections.evidence import build_evidence_sections
from ite_core.storage.records import pack_value

COHORT = simulate_censored(2500)
PATIENTS = COHORT.table.head(40)


@pytest.fixture(scope="module")
def survival_model():
    return load(fit(COHORT.make_study(), "linear").to_bytes())


def reshape_curves(curves):
    return curves.event_free.to_numpy().reshape(len(PATIENTS), 2, -1)


@pytest.mark.parametrize("raw", [False, True])
def test_curves_decrease_from_one_to_predicted_risk(survival_model, raw):
    table, predictions = (
        survival_model.curves(PATIENTS, raw=raw),
        survival_model.predict(PATIENTS, raw=raw),
    )
    assert list(table) == ["patient", "arm", "time", "event_free"]
    assert table.arm.unique().tolist() == ["Usual care", "Drug"] and table.time.max() == HORIZON
    risks = predictions[["outcome_comparator", "outcome_arm"]]
    np.testing.assert_allclose(1 - reshape_curves(table)[..., -1], risks, atol=1e-6)
    assert not (np.diff(reshape_curves(table), prepend=1) > 0).any()


def test_area_under_curve_equals_predicted_time():
    model = fit(COHORT.make_study(measure="time", better="higher"), "constant")
    area = np.trapezoid(reshape_curves(model.curves(PATIENTS)), model.evidence.curves[0].times)
    times = model.predict(PATIENTS)[["outcome_comparator", "outcome_arm"]]
    np.testing.assert_allclose(area, times, atol=0.01)


def test_curves_match_truth_before_horizon(survival_model):
    assert (
        np.nanmean(
            abs(
                1
                - reshape_curves(survival_model.curves(PATIENTS))[..., 40]
                - COHORT.compute_risk(1)[:40]
            )
        )
        < 0.03
    )
    (curves,) = survival_model.evidence.curves
    np.testing.assert_allclose(
        1 - curves.adjusted[:, 40], COHORT.compute_risk(1).mean(axis=0), atol=0.025
    )
    np.testing.assert_allclose(
        1 - curves.adjusted[:, -1], survival_model.evidence.averages.means[:, 0], 1e-5
    )


def test_unsupported_patient_has_no_curve(survival_model):
    outlier = PATIENTS.head(1).assign(age=400)
    assert survival_model.curves(outlier).event_free.isna().all()
    assert survival_model.curves(outlier, raw=True).event_free.notna().all()


def test_report_curves_and_numbers_at_risk_match_kaplan_meier():
    study = COHORT.make_study(event=["relapse", "death"], competing=None)
    model, comparator_rows = fit(study, "constant"), COHORT.table[study.arm == 0]
    reference = SurvfuncRight(comparator_rows.years, comparator_rows.status != "censored")
    section = next(part for part in build_evidence_sections(model) if "over time" in part.title)
    chart = section.charts[0].figure
    indices = np.searchsorted(reference.surv_times, chart.data[0].x, side="right")
    errors = abs(chart.data[0].y - np.r_[1, reference.surv_prob][indices])
    # The curve is exact at its knots, and straight between them.
    assert errors.max() < 0.01 and errors[-1] < 1e-5 and (errors < 1e-5).sum() >= 20
    assert f"{(comparator_rows.years >= 2).sum():,}" in [
        note.text for note in chart.layout.annotations
    ]


def test_model_is_invariant_to_time_changes_below_grid_resolution():
    perturbed_times = COHORT.table.years * np.where(COHORT.table.years < HORIZON, 1 + 1e-7, 1)
    other = replace(COHORT, table=COHORT.table.assign(years=perturbed_times))
    first, second = stored = [], []
    for cohort, arrays in zip((COHORT, other), stored, strict=True):
        pack_value(fit(cohort.make_study(), "constant").evidence.curves, arrays)
    assert first and all(map(np.array_equal, first, second, strict=False))


def test_curves_rejects_outcome_without_time(model, records):
    with pytest.raises(InputError, match="time="):
        model.curves(records.table)
