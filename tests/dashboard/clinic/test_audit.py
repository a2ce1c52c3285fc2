import json
import subprocess
import sys

import pytest

from ite_dashboard.clinic import audit

# RLIMIT_FSIZE simulates a full disk. It applies to a whole process, hence the subprocess.
WRITE_ON_FULL_DISK = """
import resource, sys
from pathlib import Path
from ite_dashboard.clinic.audit import AuditLog
path = Path(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 30,) * 2)
AuditLog(path).record_access("signed_in", "ben")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_partial_write_raises_and_is_rolled_back(tmp_path):
    path = tmp_path / "audit.log"
    audit.AuditLog(path).record_access("signed_in", "ada")
    expected = path.read_bytes()
    command = [sys.executable, "-B", "-c", WRITE_ON_FULL_DISK, path]
    assert b"OSError" in subprocess.run(command, capture_output=True, check=False).stderr
    assert path.read_bytes() == expected


def test_record_after_partial_line_starts_a_new_line(tmp_path):
    (path := tmp_path / "audit.log").write_text('{"time": "20')
    audit.AuditLog(path).record_access("signed_in", "ada")
    assert json.loads(path.read_text().splitlines()[-1])["who"] == "ada"
