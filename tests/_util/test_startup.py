import sys
from importlib import import_module

import pytest

from ite_core._util.startup import block_import


def test_blocked_module_is_importable_after_exit(monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    with block_import("colorsys"), pytest.raises(ImportError):
        import_module("colorsys")
    assert import_module("colorsys").rgb_to_hsv(0, 0, 0) == (0, 0, 0)


def test_block_import_keeps_already_imported_module():
    with block_import("pytest"):
        assert import_module("pytest") is pytest
    assert sys.modules["pytest"] is pytest
