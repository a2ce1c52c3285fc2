import numpy as np
import pandas as pd
import pytest

from ite_core import InputError, Study, fit, load
from ite_core.study.check import check_study
from ite_core.study.setup_file import dump_setup, parse_setup
from ite_core.study.values.code_detection import find_suspected_codes


def insert_codes(values, codes, repeat_count=6):
    values = np.array(values, dtype=float)
    values[: repeat_count * len(codes)] = np.repeat(codes, repeat_count)
    return values


@pytest.mark.parametrize(
    ("draw", "codes"),
    [
        (lambda rng: rng.integers(2, size=400), (9,)),
        (lambda rng: rng.integers(1, 6, 400), (8, 9)),
        (lambda rng: rng.integers(7, size=400), (9,)),
        (lambda rng: rng.normal(10, 2, 400), (998, 999)),
        (lambda rng: rng.normal(10, 2, 400), (888,)),
        (lambda rng: rng.normal(0, 2, 400), (-99, -98)),
        (lambda rng: rng.normal(0, 2, 400), (-999, 99)),
        (lambda rng: rng.normal(27, 4, 400), (99.9,)),
        (lambda rng: rng.normal(27, 4, 400), (-1, 777, 9999)),
        (lambda rng: rng.lognormal(7, 1, 400), (-9, 999999)),
    ],
)
def test_find_suspected_codes_detects_isolated_codes(draw, codes):
    values = insert_codes(draw(np.random.default_rng(0)), codes)
    assert find_suspected_codes(pd.Series(values, name="x")) == codes


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(75, 10, 300).round().clip(max=99),
        lambda rng: rng.normal(70, 9, 300).round(),
        lambda rng: rng.poisson(2, 300),
        lambda rng: rng.negative_binomial(1, 0.5, 300),
        lambda rng: rng.lognormal(2, 1, 300).round(),
        lambda rng: rng.normal(4, 2, 300).round(),
        lambda rng: rng.integers(-1, 2, 300),
        lambda rng: 3 * rng.integers(4, size=300),
        lambda rng: 99 * rng.integers(2, size=300),
    ],
)
def test_find_suspected_codes_ignores_real_values(draw):
    detected_codes = [
        find_suspected_codes(pd.Series(draw(np.random.default_rng(seed)))) for seed in range(100)
    ]
    assert sum(map(bool, detected_codes)) <= 1


def test_find_suspected_codes_detects_minus_one_below_zero_floor():
    values = insert_codes(np.random.default_rng(0).integers(2, size=400), [-1], 20)
    assert find_suspected_codes(pd.Series(values)) == (-1,)


def test_find_suspected_codes_detects_zero_only_in_body_measurements():
    values = insert_codes(np.random.default_rng(0).normal(80, 12, 400).round(), [0])
    assert find_suspected_codes(pd.Series(values, name="meanbp1")) == (0,)
    assert find_suspected_codes(pd.Series(values, name="dose")) == ()


@pytest.mark.parametrize(
    ("column", "make_cells", "codes", "roles"),
    [
        ("score", lambda table: insert_codes(table.score > 3, [9]), [9], {}),
        ("score", lambda table: insert_codes(table.score > 3, [9]), [9], {"event": [1]}),
        ("score", lambda table: insert_codes(table.score, [998, 999]), [998, 999], {}),
        ("cost", lambda table: insert_codes(table.cost, [-99]), [-99], {}),
        ("arm", lambda table: insert_codes(table.arm == "Drug", [9], 12), [9], {"comparator": 0}),
        ("arm", lambda table: table.arm.mask(table.index < 12, "Unknown"), ["Unknown"], {}),
    ],
)
def test_study_refuses_undeclared_code_in_target_or_arm(
    table, study_factory, column, make_cells, codes, roles
):
    coded = table.assign(**{column: make_cells(table)})
    with pytest.raises(InputError, match=f"'{column}' has .*missing=.*vouched="):
        study_factory(coded, **roles)
    clean = study_factory(coded.assign(**{column: coded[column].replace(codes, np.nan)}), **roles)
    study = study_factory(coded, missing={column.upper(): codes}, **roles)
    assert study.digest == clean.digest
    assert Study.from_setup(coded, parse_setup(dump_setup(study.setup))).digest == clean.digest
    assert study.blueprint.apply(coded).digest == clean.digest
    assert study_factory(coded, vouched=[column], **roles).digest != clean.digest


@pytest.mark.parametrize("text", ["-", "None", "refused"])
def test_study_accepts_text_as_missing_code_in_cost(table, study_factory, text):
    table_with_text = table.assign(cost=table.cost.astype(str).mask(table.index < 5, text))
    with pytest.raises(InputError, match="missing="):
        study_factory(table_with_text)
    assert np.isnan(study_factory(table_with_text, missing={"cost": text}).values).sum() == 5


def test_study_keeps_two_valued_outcome_unchanged(table, study_factory):
    assert set(study_factory(table.assign(score=11.6 * (table.score > 0))).values[:, 0]) == {
        0,
        11.6,
    }


@pytest.mark.parametrize("missing", [None, {"age": 999}, {"age": ["999"]}])
def test_covariate_code_is_missing_in_study_and_prediction(table, study_factory, missing):
    coded = table.assign(age=insert_codes(table.age, [999], 20))
    study = study_factory(coded, missing=missing)
    assert study.digest == study_factory(coded.assign(age=coded.age.replace(999, np.nan))).digest
    assert any("999" in item.text and item.column == "age" for item in check_study(study))
    model, patient = load(fit(study, "linear").to_bytes()), {"sex": "Male", "stage": "I"}
    for cell in (999, "999.0"):
        assert model.predict(patient | {"age": cell}).equals(model.predict(patient | {"age": None}))
    assert (study_factory(coded, vouched=["age"]).codes == 999).sum() == 20


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"randomised": "no"}, "True or False"),
        ({"missing": [999]}, "by column"),
        ({"missing": {"weight": [999]}}, "no column 'weight'"),
    ],
)
def test_study_refuses_invalid_arguments(table, study_factory, roles, message):
    with pytest.raises(InputError, match=message):
        study_factory(table, **roles)
