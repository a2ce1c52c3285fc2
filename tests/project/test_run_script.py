import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path
from runpy import run_path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "scripts" / "run.py"


@pytest.fixture
def clone(tmp_path):
    """A partial checkout with only the files that scripts/run.py reads."""
    (tmp_path / "scripts").mkdir()
    for name in ("scripts/run.py", "scripts/constraints.txt", "pyproject.toml", ".python-version"):
        shutil.copy(ROOT / name, tmp_path / name)
    return tmp_path


def run_offline(clone):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "UV_OFFLINE": "true", "UV_NO_CACHE": "true"}
    command = [sys.executable, clone / "scripts" / "run.py", "dashboard"]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_script_parses_under_python_3_9():
    assert ast.parse(SCRIPT.read_bytes(), feature_version=(3, 9)).body


def test_unavailable_python_is_named_in_the_error(clone):
    (clone / ".python-version").write_text("3.99\n")
    result = run_offline(clone)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("Install Python 3.99 ")


@pytest.mark.skipif(os.name == "nt", reason="The stub interpreter is a shell script.")
def test_environment_of_an_older_python_is_rebuilt(clone):
    python = clone / ".venv" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.write_text("#!/bin/sh\necho Python 3.13.0\n")
    python.chmod(0o755)
    (clone / ".venv" / "pyvenv.cfg").write_text("version = 3.13.0\n")
    run_offline(clone)
    assert subprocess.check_output([python, "--version"], text=True).startswith("Python 3.14.")


def test_long_windows_path_gets_a_short_environment_path(monkeypatch):
    get_environment_path = run_path(str(SCRIPT))["get_environment_path"]
    short_path, long_path, other_long_path = (
        Path("/code/ite"),
        Path("/" + "d" * 80),
        Path("/" + "e" * 80),
    )
    monkeypatch.setattr(sys, "platform", "darwin")
    assert get_environment_path(long_path) == long_path / ".venv"
    monkeypatch.setattr(sys, "platform", "win32")
    assert get_environment_path(short_path) == short_path / ".venv"
    assert len(str(get_environment_path(long_path).relative_to(Path.home()))) < 20
    assert get_environment_path(long_path) != get_environment_path(other_long_path)
