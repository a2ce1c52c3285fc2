"""Individual treatment effects on health and cost, with intervals and explanations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ite_core.errors import InputError

if TYPE_CHECKING:
    from ite_core.estimators.contract import Estimator, FitResult
    from ite_core.fitting import fit
    from ite_core.model import Model, load
    from ite_core.outcomes.outcome import Outcome
    from ite_core.reporting.frames import to_frame
    from ite_core.study.study import Study
    from ite_core.tables.preparing.visits import from_visits
    from ite_core.tables.reading import read_table
    from ite_core.trial_validation import validate_by_trial

__all__ = [
    "Estimator",
    "FitResult",
    "InputError",
    "Model",
    "Outcome",
    "Study",
    "fit",
    "from_visits",
    "load",
    "read_table",
    "to_frame",
    "validate_by_trial",
]

_EXPORT_MODULES = {
    "Estimator": "estimators.contract",
    "FitResult": "estimators.contract",
    "Model": "model",
    "Outcome": "outcomes.outcome",
    "Study": "study.study",
    "fit": "fitting",
    "from_visits": "tables.preparing.visits",
    "load": "model",
    "read_table": "tables.reading",
    "to_frame": "reporting.frames",
    "validate_by_trial": "trial_validation",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `ite --help` does not wait for pandas."""
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'ite_core' has no attribute {name!r}")
    return getattr(import_module(f"ite_core.{_EXPORT_MODULES[name]}"), name)
