import numpy as np
import pytest

from ite_core import fit
from ite_core.privacy.ranges import estimate_range
from ite_core.study.check import check_study
from ite_core.study.covariates import POOLED_LABEL
from ite_core.study.guide import suggest_columns


def fit_extra_covariate(table, study_of, column):
    study = study_of(table.assign(extra=column), "extra")
    findings = [item for item in check_study(study) if item.column == "extra"]
    return study.schema.covariates[-1], study.schema.build_features(study.codes), findings


@pytest.mark.parametrize("label", ["Checked", "Diabetes", 2, "No"])
def test_single_label_with_blanks_is_encoded_as_indicator(table, study_factory, label):
    is_checked = table.age > 70
    covariate, features, _ = fit_extra_covariate(
        table, study_factory, is_checked.map({True: label, False: None})
    )
    assert covariate.name == "extra"
    assert abs(np.corrcoef(features[:, -1], is_checked)[0, 1]) == pytest.approx(1)


def test_rare_labels_are_pooled_and_redacted_from_findings(table, study_factory):
    towns = np.where(table.index < 12, "Town " + (table.index % 4).astype(str), table.sex)
    covariate, _, [finding] = fit_extra_covariate(table, study_factory, towns)
    assert covariate.levels == ("Female", "Male", POOLED_LABEL)
    assert covariate.proportions[-1] == 12 / 400
    assert "Town 0" in finding.text and "Town" not in finding.redact().text


@pytest.mark.parametrize(("rare", "modal"), [(1, 0), ("Yes", "No"), ("x", None), (7.5, 0)])
def test_value_of_under_ten_patients_gives_zero_feature(table, study_factory, rare, modal):
    column = [rare] * 9 + [modal] * 391
    covariate, features, findings = fit_extra_covariate(table, study_factory, column)
    assert (covariate.proportions, covariate.missing_count) == ((1.0,), 0)
    assert not features[:, -1].any()
    assert any("no bearing" in finding.redact().text for finding in findings)


def test_unpoolable_rare_labels_are_imputed_as_mode(table, study_factory):
    _, features, _ = fit_extra_covariate(
        table, study_factory, ["C"] * 4 + ["D"] * 3 + ["B"] * 93 + ["A"] * 300
    )
    np.testing.assert_allclose(features[:7, -1], features[-1, -1], atol=1e-6)
    assert abs(features[7, -1] - features[-1, -1]) == pytest.approx(1)


def test_covariate_outliers_are_missing_in_fit_and_refused_in_prediction(table, study_factory):
    is_outlier = table.index < 3
    study, blanked_study = (
        study_factory(table.assign(age=table.age.mask(is_outlier, age))) for age in (650, None)
    )
    np.testing.assert_array_equal(
        *(encoded.schema.build_features(encoded.codes) for encoded in (study, blanked_study))
    )
    assert set(fit(study, "constant").predict(study.table[is_outlier]).status) == {"cannot say"}


def test_estimate_range_approximates_range_without_disclosing_extremes():
    values = np.random.default_rng(0).normal(80, 10, 1000)
    assert estimate_range(values) == pytest.approx((values.min(), values.max()), abs=8)
    values[0] = 231.7
    assert estimate_range(values)[1] < 170


def test_estimate_range_is_exact_for_bound_shared_by_ten_patients():
    assert estimate_range(np.repeat([-0.594, 0.3, 11.6], 10)) == (-0.594, 11.6)


def test_indicator_named_like_id_is_not_an_identifier(table, study_factory):
    table = table.rename(columns={"id": "row"}).assign(ID14=table.index % 2)
    assert not check_study(study_factory(table, id=None))
    assert not suggest_columns(table)[-1].is_identifier


def test_check_study_reports_repeated_ids_only_within_clusters(table, study_factory):
    table["site"] = table.index // 8
    visits, numbered_by_site = (table.assign(id=ids) for ids in (table.index // 2, table.index % 8))
    [finding] = check_study(study_factory(visits, id=None, cluster="site"))
    assert (finding.topic, finding.stops) == ("duplicates", True)
    assert not check_study(study_factory(numbered_by_site, id=None, cluster="site"))
