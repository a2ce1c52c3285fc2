import io
import json
from dataclasses import replace
from datetime import date
from types import SimpleNamespace

import jsonschema
import pandas as pd
import pytest
from fixtures.clinic import CARD, PATIENT
from pydantic import ValidationError

from ite_core import Outcome, fit
from ite_core.cli.main import main as ite
from ite_core.prediction import assessment
from ite_core.tables.preparing.rows import Keep
from ite_dashboard.clinic import catalogue, messages
from ite_dashboard.launcher import main


@pytest.fixture
def create_api_client(start_clinic):
    """Return a factory of clients with a token for every model."""

    def create_client(extra=""):
        client = start_clinic(extra)
        client.headers["authorization"] = f"Bearer {client.clinic.add_token('records')}"
        return client

    return create_client


def post_patients(client, *patients, name="heart", **options):
    payload = {"patients": list(patients or [PATIENT]), **options}
    return client.post(f"/api/v1/models/{name}/predictions", json=payload)


def list_models(client):
    return {model["name"]: model for model in client.get("/api/v1/models").json()["models"]}


def test_predictions_match_ite_predict(create_api_client, tmp_path, capsys):
    changes = [{"age": None}, {"sex": None}, {"pressure": 900}, {"stage": "IX"}]
    patients = [PATIENT, *(PATIENT | change for change in changes)]
    response = post_patients(create_api_client(), *patients, wtp=1000)
    assert "NaN" not in response.text  # Python would read it, but it is not JSON
    rows = pd.DataFrame(response.json()["predictions"])
    pd.DataFrame(patients).to_csv(file := tmp_path / "patients.csv", index=False)
    assert ite(["predict", str(tmp_path / "models/heart.ite"), str(file), "--wtp", "1000"]) == 0
    expected = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype={"model": str})
    assert set(rows) == {*expected, "reasons"}
    numeric = expected.drop(columns="patient").select_dtypes("number").dropna(axis=1, how="all")
    pd.testing.assert_frame_equal(rows[list(numeric)], numeric, check_dtype=False, rtol=1e-12)
    assert list(rows.patient) == [0, 1, 2, 3, 4]
    assert list(rows.status) == list(expected.status)
    assert list(rows.status == "cannot say") == [False, False, False, True, True]
    reason_inputs = [[reason["input"] for reason in reasons] for reasons in rows.reasons]
    assert reason_inputs == [[], ["age"], ["sex"], ["pressure"], ["stage"]]
    assert len({reasons[0]["code"] for reasons in rows.reasons[2:]}) == 3


def test_other_outcomes_take_weights(create_api_client, records, tmp_path):
    table = records.table.assign(pain=records.table.age / 10 + (records.table.arm == "Drug"))
    study = replace(records, table=table).study(others=[Outcome("pain", better="lower")])
    client, model = create_api_client(), fit(study, "linear").lock(CARD)
    model.save(tmp_path / "models" / "pain.ite")
    (row,) = post_patients(client, name="pain", weights={"pain": 3}).json()["predictions"]
    assert row["net_health"] == pytest.approx(row["outcome_effect"] - 3 * row["pain_effect"])
    assert post_patients(client, name="pain", weights={"itch": 3}).status_code == 422
    assert row.keys() <= get_prediction_schema(client)["properties"].keys()


def get_prediction_schema(client):
    return client.get("/api/v1/openapi.json").json()["components"]["schemas"]["Prediction"]


def test_openapi_declares_type_of_every_prediction_field(create_api_client):
    client = create_api_client()
    schema = get_prediction_schema(client)
    (row,) = post_patients(client, wtp=1000).json()["predictions"]
    assert row.keys() <= schema["properties"].keys()
    assert "net_health" not in row
    assert {"outcome_effect", "outcome_effect_low", "outcome_effect_high"} <= {*schema["required"]}
    for name in (name for name, value in row.items() if isinstance(value, float)):
        assert not jsonschema.Draft202012Validator(schema["properties"][name]).is_valid("1")
    assert set(schema["properties"]["status"]["enum"]) == {
        assessment.LIKELY_BENEFIT,
        assessment.TOO_CLOSE,
        assessment.LIKELY_HARM,
        assessment.CANNOT_SAY,
    }


def test_responses_match_openapi_schema_and_include_notice(create_api_client):
    client = create_api_client()
    document = client.get("/api/v1/openapi.json").json()
    predict_operation = document["paths"]["/models/{name}/predictions"]["post"]
    for operation, response in (
        (document["paths"]["/models"]["get"], client.get("/api/v1/models")),
        (predict_operation, post_patients(client)),
        (predict_operation, post_patients(client, {})),
    ):
        content = operation["responses"][str(response.status_code)]["content"]["application/json"]
        jsonschema.validate(response.json(), content["schema"] | document)
        assert "For research use only." in response.json()["notice"]
    assert (
        "not been checked on any other cohort" in post_patients(client).json()["model"]["validated"]
    )
    inputs = {field["name"]: field for field in list_models(client)["heart"]["inputs"]}
    assert inputs.keys() == PATIENT.keys()
    assert (inputs["age"]["type"], inputs["sex"]["levels"]) == ("number", ["F", "M"])


@pytest.mark.parametrize(
    ("patients", "cause"),
    [
        ([{"age": 61.25}], "pressure"),
        ([PATIENT, PATIENT | {"Age": 61.25}], "differ in the keys 'Age'"),
        ([PATIENT | {"age": [61.25]}], "patients.0.age"),
    ],
)
def test_invalid_patient_is_rejected_without_echoing_values(create_api_client, patients, cause):
    response = post_patients(create_api_client(), *patients)
    assert (response.status_code, response.json()["error"]) == (422, "bad_input")
    assert cause in response.text and "61.25" not in response.text


@pytest.mark.parametrize(
    ("change", "expected_codes"),
    [
        ({"age": "61.25"}, []),
        ({"age": "60-64"}, ["range"]),
        ({"age": "old"}, ["unreadable"]),
        ({"stage": 7}, ["unreadable"]),
        ({"ward": "B"}, []),
    ],
)
def test_values_are_parsed_as_in_predict(create_api_client, model, change, expected_codes):
    (row,) = post_patients(create_api_client(), PATIENT | change).json()["predictions"]
    expected = model.predict(PATIENT | change).iloc[0]
    assert (row["status"], row["notes"]) == (expected.status, expected.notes)
    assert float(row["outcome_effect"] or "nan") == pytest.approx(
        expected.outcome_effect, nan_ok=True
    )
    assert [reason["code"] for reason in row["reasons"]] == expected_codes


def test_eligibility_rule_and_identifier_apply(create_api_client, records, tmp_path):
    table = records.table.assign(bleeds=["yes"] * 20 + ["no"] * (len(records.table) - 20))
    table["mrn"] = range(1000, 1000 + len(table))
    study = replace(records, table=table).study(
        id="mrn", steps=[Keep("bleeds", excluding=("yes",))]
    )
    client = create_api_client()
    fit(study, "linear").lock(CARD).save(tmp_path / "models" / "rule.ite")
    patients = [PATIENT | {"mrn": 8, "bleeds": "no"}, PATIENT | {"mrn": 7, "bleeds": "yes"}]
    rows = post_patients(client, *patients, name="rule").json()["predictions"]
    codes = {row["patient"]: [reason["code"] for reason in row["reasons"]] for row in rows}
    assert codes == {8: [], 7: ["excluded"]}
    assert list_models(client)["rule"]["eligibility_columns"] == ["bleeds"]


@pytest.mark.parametrize(
    "payload",
    [
        {"patients": [0] * 1000},
        {"patients": [{str(index): [] for index in range(1000)}]},
        {"patients": [{}], "weights": {str(index): "" for index in range(1000)}},
        {str(index): 0 for index in range(1000)},
    ],
)
def test_validation_stops_at_first_invalid_item(payload):
    with pytest.raises(ValidationError) as raised:
        messages.PredictionRequest.model_validate(payload)
    assert raised.value.error_count() <= 5  # one for each member of the Value union


def test_patient_limit_is_checked_before_validation(create_api_client):
    assert post_patients(create_api_client(), *[0] * 1001).status_code == 413


@pytest.mark.parametrize("body", [b"", b"\xff", b"[" * 5000, b'{"patients": [{"age": NaN}]}'])
def test_malformed_body_is_rejected(create_api_client, body):
    assert (
        create_api_client().post("/api/v1/models/heart/predictions", content=body).status_code
        == 422
    )


def test_size_and_rate_are_limited(create_api_client):
    client = create_api_client("limits = {patients = 2, bytes = 500, requests_per_minute = 4}")
    assert post_patients(client, PATIENT, PATIENT).status_code == 200
    assert "2 patients" in post_patients(client, *[PATIENT] * 3).json()["message"]
    for body in (b" " * 501, iter([b" " * 300] * 2)):
        assert client.post("/api/v1/models/heart/predictions", content=body).status_code == 413
    assert (post_patients(client).status_code, post_patients(client).headers["retry-after"]) == (
        429,
        "60",
    )
    client.headers["authorization"] = f"Bearer {client.clinic.add_token('other')}"
    assert post_patients(client).status_code == 200


def test_cli_adds_scopes_and_revokes_tokens(start_clinic, tmp_path, capsys):
    client, arguments = start_clinic(), ["--clinic", str(tmp_path / "clinic.toml")]
    assert (
        post_patients(client).status_code == client.get("/api/v1/openapi.json").status_code == 401
    )
    assert main([*arguments, "--add-token", "ward", "heart"]) == 0
    token = capsys.readouterr().out.strip()
    files = [path for path in (tmp_path / "state").rglob("*") if path.is_file()]
    assert files and not any(token.encode() in path.read_bytes() for path in files)
    client.headers["authorization"] = f"Bearer {token}"
    assert list(list_models(client)) == ["heart"]
    assert [post_patients(client, name=name).status_code for name in ("heart", "kidney")] == [
        200,
        404,
    ]
    assert main([*arguments, "--add-token", "ward"]) == 2
    assert main([*arguments, "--list-tokens"]) == 0
    assert capsys.readouterr().out == "ward: heart\n"
    assert [main([*arguments, "--revoke-token", "ward"]) for _ in range(2)] == [0, 2]
    assert post_patients(client).status_code == 401


def test_catalogue_reloads_directory_and_skips_invalid_files(
    create_api_client, publish_model, model, tmp_path
):
    client = create_api_client()
    assert list(list_models(client)) == ["heart", "kidney"]
    publish_model("heart", version="4")
    publish_model("lung")
    (tmp_path / "models" / "kidney.ite").unlink()
    publish_model("truncated").write_bytes(model.to_bytes()[:500])
    undated = replace(model.lock(CARD), card=replace(CARD, review_date="next spring"))
    undated.save(tmp_path / "models" / "undated.ite")
    model.save(tmp_path / "models" / "unlocked.ite")
    assert list(list_models(client)) == ["heart", "lung"]
    assert post_patients(client).json()["model"]["version"] == "4"


@pytest.mark.parametrize("review_date", ["2027-03-01", "20270301", "2027-W09-1"])
def test_model_is_served_through_its_review_date(
    create_api_client, publish_model, monkeypatch, review_date
):
    client = create_api_client()
    publish_model("heart", review_date=review_date)
    monkeypatch.setattr(catalogue, "date", SimpleNamespace(today=lambda: date(2027, 3, 1)))
    assert post_patients(client).status_code == 200
    monkeypatch.setattr(catalogue, "date", SimpleNamespace(today=lambda: date(2027, 3, 2)))
    assert post_patients(client).json()["error"] == "review_overdue"
    assert list_models(client)["heart"]["overdue"]


def test_prediction_requires_audit_record(create_api_client, model, tmp_path):
    client, log = create_api_client(), tmp_path / "state" / "audit.log"
    post_patients(client, PATIENT, PATIENT)
    added, used = map(json.loads, log.read_text().splitlines())
    assert (added["event"], added["who"]) == ("token_added", "records")
    assert used.pop("time") and len(used.pop("sha256")) == 64
    assert used == {
        "event": "endpoint",
        "who": "records",
        "model": "heart",
        "version": "3",
        "identity": model.identity,
        "patients": 2,
    }
    log.unlink()
    log.mkdir()
    response = post_patients(client)
    assert (response.status_code, response.json()["error"]) == (503, "audit_failed")
