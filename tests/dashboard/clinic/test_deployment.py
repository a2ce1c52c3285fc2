import re
import shutil
import subprocess
from pathlib import Path

import pytest

DEPLOYMENT = Path(__file__).parents[3] / "docs" / "deployment.md"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_documented_unit_has_exposure_of_at_most_2(tmp_path):
    (unit,) = re.findall(r"```ini\n(.*?)```", DEPLOYMENT.read_text(encoding="utf-8"), re.S)
    (path := tmp_path / "ite.service").write_text(unit)
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=20", path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
