import numpy as np
import pandas as pd
import pytest

from ite_core.study.baseline import baseline_table, participant_flow, target_table
from ite_core.study.check import check_study


def replace_first_cells(column, cell, row_count=5):
    return column.astype(object).mask(column.index < row_count, cell)


def test_check_study_returns_no_findings_for_clean_study(table, study_factory):
    table["before"] = table.score + np.random.default_rng(1).normal(0, 1, len(table))
    assert check_study(study_factory(table, "before")) == []


@pytest.mark.parametrize(
    ("extra", "topic", "text"),
    [
        (lambda t: t.age + 100 * (t.arm == "Drug"), "leakage", "the arm"),
        (lambda t: t.age.where(t.arm == "Drug"), "leakage", "the arm"),
        (lambda t: (t.arm == "Drug") & (t.age > 60), "leakage", "the arm"),
        (lambda t: np.exp(t.score / 9), "leakage", "'score'"),
        (lambda t: t.cost * 1.2, "leakage", "'cost'"),
        (lambda t: replace_first_cells(t.age, -99), "implausible", "-99, which is implausible"),
        (lambda t: replace_first_cells(t.age % 3, 99), "implausible", "99, which is implausible"),
        (lambda t: replace_first_cells(t.age + 90, 0), "implausible", "5 rows: 0"),
        (lambda t: replace_first_cells(t.age, 6500, 1), "implausible", "others: 6500"),
        (lambda t: replace_first_cells(t.age, ">89", 1), "numbers", "'>89' as 89"),
        (lambda t: replace_first_cells(t.sex, "MALE"), "labels", "'Male', 'MALE'"),
        (lambda t: replace_first_cells(t.sex, "Mael", 1), "labels", "'Mael'"),
        (lambda t: np.where(t.age > 70, "x", ""), "tick box", "blanks are read as 'No'"),
        (lambda t: "0" + (t.age % 5).astype(str), "type", "make it a category"),
        (lambda t: np.nan, "dropped", "empty"),
    ],
)
def test_check_study_reports_only_injected_covariate_fault(
    table, study_factory, extra, topic, text
):
    findings = check_study(study_factory(table.assign(extra=extra), "extra"))
    [finding] = [item for item in findings if item.topic != "missing"]
    assert (finding.topic, finding.column) == (topic, "extra")
    assert text in finding.text


@pytest.mark.parametrize(
    ("transform", "roles", "topic", "text"),
    [
        (
            lambda t: t.assign(arm=replace_first_cells(t.arm, "drug ", 1)),
            {},
            "labels",
            "'Drug', 'drug'",
        ),
        (lambda t: t.assign(arm=replace_first_cells(t.arm, "NA")), {}, "exclusions", "5 rows"),
        (
            lambda t: t.assign(cost=replace_first_cells(t.cost, None, 200)),
            {},
            "missing",
            "in 'Drug'",
        ),
        (
            lambda t: t.assign(cost=replace_first_cells(t.cost, -20.0, 1)),
            {},
            "implausible",
            "negative in 1 row",
        ),
        (lambda t: t.assign(cost=(t.cost / 1000) ** 4), {}, "cost", "skewed"),
        (lambda t: t.assign(score=1 + (t.score > 3)), {}, "type", "only 1 and 2"),
        (lambda t: t.assign(score=t.index < 9), {}, "size", "events among"),
        (lambda t: t.assign(score=t.score > 3, fu_days=t.age), {}, "follow-up", "'fu_days'"),
        (lambda t: t.assign(id=t.index // 2), {"id": None}, "duplicates", "repeats in 200 rows"),
        (lambda t: pd.concat([t, t.head(3).assign(id=[*"abc"])]), {}, "duplicates", "In 3 rows"),
    ],
)
def test_check_study_reports_injected_study_fault(
    table, study_factory, transform, roles, topic, text
):
    findings = check_study(study_factory(transform(table), **roles))
    assert any(item.topic == topic and text in item.text for item in findings), findings


def test_check_study_reports_leakage_from_threshold_of_rare_event(table, study_factory):
    table = table.assign(peak=table.score, score=table.score > table.score.quantile(0.965))
    leaks = [
        item.column for item in check_study(study_factory(table, "peak")) if item.topic == "leakage"
    ]
    assert leaks == ["peak"]


def test_descriptive_tables_match_pandas(table, study_factory):
    table = table.assign(
        arm=table.arm.mask(table.index >= 397),
        age=table.age.mask(table.index % 10 == 0),
        cost=table.cost.mask(table.index % 7 == 0),
        score=(table.score > 4).astype(int),
    )
    study = study_factory(table)
    drug, none = (table[table.arm == arm] for arm in ("Drug", "None"))

    flow = participant_flow(study)
    assert flow.Patients.tolist() == [len(none), len(drug), 3]
    assert flow["No cost"].tolist() == [none.cost.isna().sum(), drug.cost.isna().sum(), 0]

    targets = target_table(study).set_index(["Measure", "Arm"])
    assert targets.Events["score", "Drug"] == drug.score.sum()
    assert targets.Skewness["cost", "None"] == pytest.approx(none.cost.skew())

    baseline = baseline_table(study).set_index("Characteristic")
    cells = baseline[f"Drug (n = {len(drug)})"]
    assert cells["age, mean (SD)"] == f"{drug.age.mean():.1f} ({drug.age.std():.1f})"
    assert cells["age: missing"] == f"{drug.age.isna().sum()} ({drug.age.isna().mean():.1%})"
    assert cells["stage: II"].startswith(f"{(drug.stage == 'II').sum()} (")
    expected_difference = (drug.age.mean() - none.age.mean()) / np.sqrt(
        (drug.age.var() + none.age.var()) / 2
    )
    assert float(baseline.iloc[0, -1]) == pytest.approx(expected_difference, abs=0.005)
