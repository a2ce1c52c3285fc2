"""Set up a virtual environment on first use, then run the dashboard or a development task.

    python3 scripts/run.py dashboard [--port N] [--no-browser] [--model FILE] [--clinic FILE]
    python3 scripts/run.py test [pytest's options]
    python3 scripts/run.py coverage [pytest's options]
    python3 scripts/run.py lint
    python3 scripts/run.py docs

Any Python from 3.9 can start it. uv finds or downloads the version in .python-version.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON_VERSION = (ROOT / ".python-version").read_text(encoding="utf-8").strip()
CONSTRAINTS = ROOT / "scripts" / "constraints.txt"
BIN = "Scripts" if os.name == "nt" else "bin"
# TensorFlow's longest file name leaves about this much of the 260 characters that Windows allows.
MAX_WINDOWS_ROOT_LENGTH = 60


def get_environment_path(root: Path) -> Path:
    if sys.platform == "win32" and len(str(root)) > MAX_WINDOWS_ROOT_LENGTH:
        return Path.home() / ".ite" / hashlib.sha256(bytes(root)).hexdigest()[:8]
    return root / ".venv"


ENVIRONMENT = get_environment_path(ROOT)


def run_command(*command: object, cwd: Path = ROOT, error_message: str = "") -> None:
    """Exit with `error_message`, or else with the command's exit code, if the command fails."""
    if exit_code := subprocess.run([str(part) for part in command], cwd=cwd).returncode:
        sys.exit(error_message or exit_code)


def has_required_python(environment: Path) -> bool:
    python = shutil.which("python", path=environment / BIN)
    if python is None:
        return False
    version = subprocess.run([python, "--version"], capture_output=True, text=True).stdout
    return version.startswith(f"Python {PYTHON_VERSION}.")


def install_uv(directory: Path) -> Path:
    message = "Install uv (https://docs.astral.sh/uv/), then run this command again."
    run_command(sys.executable, "-m", "venv", directory, error_message=message)
    pip_install = (directory / BIN / "python", "-m", "pip", "install", "--quiet")
    run_command(*pip_install, "--constraint", CONSTRAINTS, "uv", error_message=message)
    return directory / BIN / "uv"


def install_project(extras: str) -> None:
    """Skipped while the requirements are unchanged, so later starts need no network."""
    requirements = CONSTRAINTS.read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    digest = hashlib.sha256(requirements + extras.encode()).hexdigest()
    stamp = ENVIRONMENT / f"installed-{digest[:16]}"
    is_reusable = has_required_python(ENVIRONMENT)
    if is_reusable and stamp.exists():
        return
    print(f"Installing into {ENVIRONMENT}. The first time, this takes a few minutes.", flush=True)
    # Hospital networks often add a certificate authority to the system's store.
    os.environ.setdefault("UV_SYSTEM_CERTS", "true")
    with tempfile.TemporaryDirectory() as directory:
        uv = shutil.which("uv") or install_uv(Path(directory))
        if not is_reusable:
            run_command(
                *(uv, "venv", "--quiet", "--clear", "--python", PYTHON_VERSION, ENVIRONMENT),
                error_message=f"Install Python {PYTHON_VERSION} "
                "(https://www.python.org/downloads/), then run this command again.",
            )
        # Without bytecode, importing TensorFlow takes three times as long.
        run_command(
            *(uv, "pip", "install", "--python", ENVIRONMENT, "--compile-bytecode"),
            *("--constraints", CONSTRAINTS.relative_to(ROOT), "--editable", f".{extras}", "pip"),
        )
    # uv compiles no editable source, and some systems set PYTHONDONTWRITEBYTECODE.
    run_command(ENVIRONMENT / BIN / "python", "-m", "compileall", "-q", "ite_core", "dashboard")
    stamp.touch()


def run_tests(*options: str) -> None:
    install_project("[dev]")
    programs = ENVIRONMENT / BIN
    if not shutil.which("chromium"):
        run_command(programs / "playwright", "install", "chromium")
    run_command(programs / "pytest", "--numprocesses", "2", "--dist", "loadfile", *options)


def main() -> None:
    command, options = sys.argv[1:2], sys.argv[2:]
    programs = ENVIRONMENT / BIN
    if command == ["dashboard"]:
        install_project("")
        run_command(programs / "ite-dashboard", *options, cwd=Path.cwd())
    elif command == ["test"]:
        run_tests("-m", "not slow", *options)  # a later -m replaces this one
    elif command == ["coverage"]:
        run_tests("--cov", "--cov-report=term", "--cov-report=html", *options)
    elif command == ["lint"]:
        install_project("[dev]")
        run_command(programs / "ruff", "check")
        run_command(programs / "ruff", "format", "--check")
        run_command(programs / "mypy")
        run_command(programs / "lint-imports")
    elif command == ["docs"]:
        install_project("[dev]")
        # An incremental build would not repeat the warnings of unchanged pages.
        run_command(
            *(programs / "sphinx-build", "--fail-on-warning", "--fresh-env", "--quiet"),
            *("--conf-dir", "docs/site", "--doctree-dir", "build/doctrees", ".", "build/site"),
        )
        print(f"The manual is at {ROOT / 'build' / 'site' / 'index.html'}")
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
