"""A model file must not reveal one outlying patient to a reader who knows the file format."""

import io
import json
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cohorts import make_cohort

from ite_core import Study, fit, load
from ite_core.analysis import StudyAnalysis
from ite_core.decision.reliability import assess_reliability
from ite_core.estimators.neural.backend import import_tensorflow
from ite_core.estimators.neural.cfmednet import CFMedNet
from ite_core.estimators.registry import ESTIMATORS, get_estimator_class
from ite_core.privacy.counts import SUPPRESSED_COUNT
from ite_core.reporting.sections.description import (
    build_baseline_section,
    build_data_check_section,
)
from ite_core.reporting.sections.reliability import build_reliability_section

PLANTED_PATIENT = {
    "id": "Zebedee",
    "age": 117.3719,
    "pressure": 41.2873,
    "sex": "F",
    "stage": "Xanthoma",
    "hiv": 1,
    "arm": "Drug",
    "score": 9.81734,
    "cost": 5731.93,
}
COVARIATES = ["age", "pressure", "sex", "stage", "hiv"]
NUMERIC_COLUMNS = ["age", "pressure", "score", "cost"]
UNREDACTED_DIRECTORY = Path(__file__).parent / "version_1_planted"


def make_table(planted):
    return pd.concat(
        [make_cohort(240).table.assign(hiv=0), pd.DataFrame([planted])], ignore_index=True
    )


def make_study(planted):
    roles = {"treatment": "arm", "comparator": "Usual care", "outcome": "score", "better": "higher"}
    return Study(make_table(planted), covariates=COVARIATES, cost="cost", id="id", **roles)


def extract_contents(data):
    """Return the JSON text, and every number in it and in the arrays."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        text, stream = archive.read("model.json").decode(), io.BytesIO(archive.read("arrays.npy"))
        array_count = json.loads(archive.read("format.json"))["arrays"]
    numbers = []
    json.loads(text, parse_float=lambda number: numbers.append(float(number)))
    arrays = [np.load(stream).ravel().astype(float) for _ in range(array_count)]
    return text, np.concatenate([numbers, *arrays])


def find_leaks(data):
    """Return the names of the planted patient's attributes that the file reveals."""
    (text, numbers), model = extract_contents(data), load(data)
    leaked = {name for name in ("id", "stage") if PLANTED_PATIENT[name] in text}
    for name in NUMERIC_COLUMNS:
        encodings = [PLANTED_PATIENT[name]]
        if name in COVARIATES:
            covariate = model.schema.covariates[COVARIATES.index(name)]
            encodings.append((PLANTED_PATIENT[name] - covariate.centre) / covariate.scale)
        if np.isclose(numbers[:, None], encodings, rtol=1e-6, atol=0).any():
            leaked.add(name)
    numeric = [covariate for covariate in model.schema.covariates if not covariate.levels]
    whitening = model.evidence.support.whitening
    covariance = np.linalg.inv(whitening @ whitening.T) - 0.05 * np.eye(len(numeric))
    # A flag that one patient has reveals their other values, through its covariances.
    for flag, products in zip(numeric, covariance, strict=True):
        age = numeric[0].centre + numeric[0].scale * 241 * products[0] * flag.scale
        if abs(age - PLANTED_PATIENT["age"]) < 5:
            leaked.add("row")
    if np.ptp(model.evidence.support.arm_summaries[-1], axis=0).any():
        leaked.add("arm")
    return leaked


def get_fast_settings(name):
    return {"steps": 1} if hasattr(get_estimator_class(name), "steps") else {}


@pytest.fixture(scope="module")
def study():
    return make_study(PLANTED_PATIENT)


@pytest.fixture
def eager_execution(monkeypatch):
    """For a single step, compiling a network takes far longer than running it."""
    monkeypatch.setattr("ite_core.estimators.auto.CFMedNet", partial(CFMedNet, steps=1))
    import_tensorflow().config.run_functions_eagerly(True)
    yield
    import_tensorflow().config.run_functions_eagerly(False)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_model_file_does_not_leak_planted_patient(study, estimator, eager_execution):
    model = fit(study, estimator, settings=get_fast_settings(estimator))
    assert not find_leaks(model.to_bytes())
    # Predictions must not reveal the rare flag's effect either.
    queries = pd.DataFrame([PLANTED_PATIENT | {"hiv": hiv} for hiv in (0, 1)])
    assert model.predict(queries, raw=True).outcome_arm.nunique() == 1


def test_stored_bounds_differ_from_planted_values(study):
    model = fit(study, "constant")
    age, pressure = model.schema.covariates[:2]
    bounds = [age.high, pressure.low, *model.evidence.ranges[1]]
    assert not np.isclose(
        bounds, [PLANTED_PATIENT[name] for name in NUMERIC_COLUMNS], rtol=0.1
    ).any()
    histogram = model.evidence.balance.overlap
    bin_counts = np.diff(model.mixture.cumulative, prepend=0) * len(study)
    assert min(histogram[histogram > 0].min(), bin_counts[bin_counts > 0].min().round()) >= 10


def test_report_suppresses_small_counts(study):
    sparse_table = make_table(PLANTED_PATIENT).assign(
        sex=lambda table: table.sex.mask(table.index < 3)
    )
    sparse_table.loc[sparse_table.index[sparse_table.arm == "Drug"][:12], "stage"] = "IV"
    sparse_table.loc[sparse_table.index[sparse_table.arm != "Drug"][:2], "stage"] = "IV"
    table = build_baseline_section(Study.from_setup(sparse_table, study.setup)).table
    cells = table.set_index("Characteristic")
    assert not table.astype(str).stack().str.match(r"[1-9] \(").any()
    assert cells.loc["stage: IV"].tolist()[::2] == [SUPPRESSED_COUNT, "–"]
    assert (cells.filter(like="stage", axis=0).iloc[:, 0] == "at least 10").sum() == 1


def test_stored_findings_omit_patient_values(study):
    table = make_table(PLANTED_PATIENT).assign(pressure=lambda table: table.score * 2)
    model = load(fit(Study.from_setup(table, study.setup), "constant").to_bytes())
    summary, section = json.dumps(model.summary()["data_check"]), build_data_check_section(model)
    for text in (summary, " ".join(section.findings)):
        assert "'pressure' gives away 'score'" in text and "'hiv'" in text
        assert "Xanthoma" not in text and "117" not in text
    section = build_reliability_section(model, assess_reliability(model))
    assert "“pressure” may have been recorded after" in section.findings[0]


def test_resaving_version_1_model_redacts_it_and_preserves_estimates():
    original_bytes = (UNREDACTED_DIRECTORY / "linear.ite").read_bytes()
    assert find_leaks(original_bytes) == {"stage", "row", "arm", *NUMERIC_COLUMNS}
    redacted_bytes = load(original_bytes).to_bytes()
    assert not find_leaks(redacted_bytes)
    assert load(redacted_bytes).to_bytes() == redacted_bytes
    table = make_table(PLANTED_PATIENT)
    expected = pd.read_csv(UNREDACTED_DIRECTORY / "predictions.csv")
    actual = load(redacted_bytes).predict(table.iloc[:-1])
    pd.testing.assert_frame_equal(actual[expected.columns], expected, rtol=1e-4)
    assert (
        len(
            StudyAnalysis(
                load(redacted_bytes), Study.from_setup(table, load(redacted_bytes).setup)
            ).scores.rows
        )
        > 200
    )
