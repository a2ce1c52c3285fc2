"""The bundled studies' fitted models. `python scripts/build_models.py` rebuilds them."""

from pathlib import Path

from ite_core._util.resources import DATA_DIRECTORY
from ite_core.model import Model, load


def get_model_path(name: str) -> Path:
    return DATA_DIRECTORY / "models" / f"{name}.ite"


def load_model(name: str) -> Model:
    """Return the fitted model of the bundled study `name`."""
    return load(get_model_path(name))
