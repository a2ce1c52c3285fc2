"""Resolution of the `estimator` argument of `fit`: a name, an `Estimator` or a regressor."""

import hashlib
import inspect
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, is_dataclass
from typing import Any, Protocol

import numpy as np

from ite_core.errors import InputError
from ite_core.estimators.calibration import CalibratedEstimator
from ite_core.estimators.contract import Estimator
from ite_core.estimators.registry import create_estimator


class Regressor(Protocol):
    """An unfitted scikit-learn regressor, or a pipeline that ends in one."""

    def fit(self, features: Any, values: Any, /) -> Any: ...

    def predict(self, features: Any, /) -> Any: ...


type EstimatorLike = str | Estimator | Regressor


@dataclass(frozen=True)
class ResolvedEstimator:
    estimator: Estimator
    name: str  # the registered name, or else the object's class name
    settings: dict[str, Any]  # JSON data that is the same in every process


def resolve_estimator(
    estimator: EstimatorLike, settings: Mapping[str, Any] | None = None
) -> ResolvedEstimator:
    """Return the `Estimator` that `estimator` denotes, with the name and settings to record."""
    if isinstance(estimator, str):
        registered: Any = create_estimator(estimator, settings)
        return ResolvedEstimator(registered, estimator, asdict(registered))
    if isinstance(estimator, type):
        name = estimator.__name__
        raise InputError(f"estimator is the class {name}. Pass an instance, such as {name}().")
    name, adapted = type(estimator).__name__, _adapt_object(estimator)
    if settings:
        raise InputError(
            f"settings applies only to an estimator's name. Set them on the {name} object instead."
        )
    return ResolvedEstimator(CalibratedEstimator(adapted), name, _describe_parameters(estimator))


def _adapt_object(estimator: Any) -> Estimator:
    name = type(estimator).__name__
    if hasattr(estimator, "__sklearn_tags__") and hasattr(estimator, "predict"):
        # scikit-learn is slow to import, and loading a model does not need it.
        from sklearn.utils import get_tags

        from ite_core.estimators.regressor import RegressorAdapter

        if (kind := get_tags(estimator).estimator_type) not in ("regressor", None):
            raise InputError(
                f"estimator is a {kind} ({name}), but it must be a regressor. For a binary "
                "outcome too, pass a regressor, whose predictions are then read as risks."
            )
        return RegressorAdapter(estimator)
    try:
        inspect.signature(estimator.fit).bind("sample", "splits", "seed", "progress")
    except AttributeError, TypeError:
        raise InputError(
            f"estimator cannot be of type {name}. Pass an estimator's name, a scikit-learn "
            "regressor, or an object with a method fit(sample, splits, seed, progress)."
        ) from None
    return estimator


def _describe_parameters(estimator: Any) -> dict[str, Any]:
    if hasattr(estimator, "get_params"):
        parameters = estimator.get_params(deep=False)
    elif is_dataclass(estimator):
        parameters = {field.name: getattr(estimator, field.name) for field in fields(estimator)}
    else:
        attributes = getattr(estimator, "__dict__", {})
        parameters = {name: value for name, value in attributes.items() if name[0] != "_"}
    return _describe_value(parameters)


def _describe_value(value: Any) -> Any:
    """Return `value` as JSON data. This avoids `repr`, which may contain a memory address."""
    match value:
        case np.generic():
            return _describe_value(value.item())
        case float() if not math.isfinite(value):
            return str(value)
        case None | str() | int() | float():
            return value
        case Mapping():
            return {str(key): _describe_value(item) for key, item in value.items()}
        case list() | tuple() | range():
            return [_describe_value(item) for item in value]
        case np.ndarray() if not value.dtype.hasobject:  # hashed, as it may hold patients' values
            return hashlib.sha256(value.tobytes()).hexdigest()[:12]
    if isinstance(value, type) or inspect.isroutine(value):
        return value.__qualname__
    if is_dataclass(value) or hasattr(value, "get_params"):
        return {type(value).__name__: _describe_parameters(value)}
    return type(value).__name__
