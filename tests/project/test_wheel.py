import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]
WHEEL_PREFIXES = {
    "ite_core/": "ite_core/",
    "dashboard/ite_dashboard/": "ite_dashboard/",
    "data/": "ite_core/_bundled/data/",
    "assets/": "ite_core/_bundled/assets/",
}


def test_wheel_contains_only_tracked_files_and_runs_outside_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        wheel_files = {name for name in archive.namelist() if ".dist-info/" not in name}
        archive.extractall(tmp_path / "site")
    tracked_files = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    assert wheel_files == {
        wheel_prefix + name.removeprefix(source_prefix)
        for name in tracked_files
        for source_prefix, wheel_prefix in WHEEL_PREFIXES.items()
        if name.startswith(source_prefix)
    }
    script = """
import os
from ite_core.datasets import catalogue, shipped
from ite_core._util.resources import DATA_DIRECTORY
assert DATA_DIRECTORY.is_relative_to(os.getcwd())
for name in catalogue.STUDY_NAMES:
    assert shipped.load_model(name).study_digest == catalogue.load_study(name).digest
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path / "site", check=True)
