import pytest
from registries import simulate_registry

from ite_core import load
from ite_core.cli.main import main
from ite_core.study.setup import build_setup
from ite_core.study.setup_file import dump_setup

FIT_COMMAND = ["fit", "registry.csv", "--estimator", "constant", "--out", "model.ite"]


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_refusal_names_flags_that_amend_setup_file(tmp_path, capsys):
    table, roles, _ = simulate_registry("landmark")
    table.to_csv("registry.csv", index=False)
    (tmp_path / "setup.json").write_text(dump_setup(build_setup(**roles)))
    command = [*FIT_COMMAND, "--setup", "setup.json"]
    assert main(command) == 2
    assert "--treatment-time 'wait' --landmark" in capsys.readouterr().err
    assert main([*command, "--treatment-time", "wait", "--landmark", "1"]) == 0
    assert load("model.ite").setup.landmark == 1


def test_design_flags_complement_column_flags():
    simulate_registry("strata")[0].to_csv("registry.csv", index=False)
    flags = "--treatment arm --comparator Medical --outcome score --better higher --covariates age"
    assert main([*FIT_COMMAND, *flags.split(), "--strata", "period,smoker"]) == 0
    assert load("model.ite").setup.strata == ("period", "smoker")
