import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from ite_core import load
from ite_core.cli.main import main
from ite_core.datasets.censored import simulate_censored

ROLES = ["--treatment", "arm", "--comparator", "usual care", "--outcome", "score"]
ROLES += ["--better", "higher", "--covariates", "age, pressure,sex,stage", "--estimator", "linear"]


@pytest.fixture
def working_directory(records, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records.table.to_csv("patients.csv", index=False)
    return tmp_path


def test_fit_predict_and_summary_agree_with_the_api(working_directory, model, records, capsys):
    assert main(["fit", "patients.csv", *ROLES, "--cost", "cost", "--id", "id", "--out", "m"]) == 0
    assert "Drug against Usual care" in capsys.readouterr().out
    assert main(["predict", "m", "patients.csv", "--wtp", "100"]) == 0
    output = pd.read_csv(io.StringIO(capsys.readouterr().out))
    expected = model.predict(records.table, wtp=100)
    np.testing.assert_allclose(output.net_benefit, expected.net_benefit, rtol=1e-4)
    assert set(output.comparator) == {"Usual care"}
    assert set(output.model) == {load("m").identity}
    assert main(["summary", "m", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == load("m").summary()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["fit", "patients.csv", *ROLES[2:], "--out", "m"], "--treatment"),
        (["fit", "patients.csv", *ROLES, "--cost", "bill", "--out", "m"], "'bill'"),
        (["fit", "patients.csv", *ROLES, "--out", "patients.csv"], "would be lost"),
        (["fit", "patients.csv", *ROLES, "--out", "nowhere/m"], "folder that exists"),
        (["summary", "patients.csv"], "not a model file"),
        (["summary", "absent.ite"], "Cannot open"),
    ],
)
def test_bad_input_exits_2_with_its_cause(working_directory, capsys, command, cause):
    before = (working_directory / "patients.csv").read_bytes()
    assert main(command) == 2
    assert cause in capsys.readouterr().err
    assert (working_directory / "patients.csv").read_bytes() == before


def test_fit_accepts_exported_bundled_study_and_setup(working_directory, capsys):
    for name, options in (("study.csv", []), ("setup.json", ["--setup"])):
        assert main(["datasets", "lindner", *options]) == 0
        (working_directory / name).write_text(capsys.readouterr().out, encoding="utf-8")
    command = ["fit", "study.csv", "--setup", "setup.json", "--estimator", "linear", "--out", "m"]
    assert main(command) == 0
    cost = load("m").summary()["average_effects"][1]
    assert cost["low"] < 950 < cost["high"]  # the published adjusted difference


def test_help_does_not_import_numpy_or_pandas():
    script = "import sys, ite_core.cli.main; assert not {'numpy', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_fit_rejects_missing_code_or_leakage_until_declared(working_directory, records, capsys):
    coded = records.table.score.mask(records.table.index < 9, 999)
    records.table.assign(score=coded, sex=records.table.score).to_csv("patients.csv", index=False)
    command = ["fit", "patients.csv", *ROLES, "--out", "m"]
    for remedy in (["--missing", "score=999"], ["--vouched", "sex"]):
        assert main(command) == 2 and not (working_directory / "m").exists()
        assert f"{remedy[0]} {remedy[1]!r}" in capsys.readouterr().err
        command += remedy
    assert main(command) == 0


def test_fit_accepts_time_to_event_options(working_directory, capsys):
    cohort = simulate_censored(500)
    cohort.table.to_csv("timed.csv", index=False)
    options = "--treatment arm --outcome status --event relapse --competing death --time years"
    options += (
        " --horizon 3 --measure life_years --time-unit years --discount 0.035 --better higher"
    )
    options += " --covariates age,stage,marker,sex --estimator linear --out m"
    assert main(["fit", "timed.csv", "--comparator", "Usual care", *options.split()]) == 0
    assert "up to 3 years, discounted at 3.5%" in capsys.readouterr().out
    study = cohort.make_study(measure="life_years", discount=0.035, better="higher")
    assert load("m").targets == study.targets
