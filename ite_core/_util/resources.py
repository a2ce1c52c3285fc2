"""Paths of the bundled data and assets."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel carries `data/` and `assets/` inside the package; a checkout has them beside it.
_ROOT_DIRECTORY = (
    _PACKAGE_DIRECTORY / "_bundled"
    if (_PACKAGE_DIRECTORY / "_bundled").is_dir()
    else _PACKAGE_DIRECTORY.parent
)

DATA_DIRECTORY = _ROOT_DIRECTORY / "data"
ASSETS_DIRECTORY = _ROOT_DIRECTORY / "assets"
