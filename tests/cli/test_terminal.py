import subprocess
import sys
from pathlib import Path

import pytest

from ite_core.cli.main import main

ESCAPE = "a\x1b]0;title\x07\x1b[2J\x9bb"


@pytest.fixture
def predict_command(model, records, tmp_path):
    model.save(tmp_path / "model.ite")
    records.table.head(1).assign(id=ESCAPE).to_csv(tmp_path / "patients.csv", index=False)
    return ["predict", str(tmp_path / "model.ite"), str(tmp_path / "patients.csv")]


def test_control_characters_are_stripped_for_tty_but_not_pipe(predict_command, capsys, monkeypatch):
    assert main(predict_command) == 0
    assert ESCAPE in capsys.readouterr().out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert main(predict_command) == 0
    assert "a]0;title[2Jb" in capsys.readouterr().out


def test_error_message_strips_control_characters(capsys):
    assert main(["summary", ESCAPE]) == 2
    assert "a]0;title[2Jb" in capsys.readouterr().err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_stdout_write_failure_prints_one_line_error(predict_command):
    script = "import sys; from ite_core.cli.main import main; sys.exit(main())"
    with Path("/dev/full").open("w") as full:
        process = subprocess.run(
            [sys.executable, "-c", script, *predict_command],
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert process.returncode == 2
    assert process.stderr == "ite: Cannot write the output: No space left on device.\n"
