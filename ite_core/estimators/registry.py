"""Registry of estimators by name. To add one, write its module and add an entry here."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from ite_core.errors import InputError
from ite_core.estimators.contract import Estimator
from ite_core.estimators.settings import validate_settings

ESTIMATORS = {
    "auto": "auto:Auto",
    "cfmednet": "neural.cfmednet:CFMedNet",
    "s-learner": "neural.s_learner:SLearner",
    "t-learner": "neural.t_learner:TLearner",
    "r-learner": "neural.r_learner:RLearner",
    "x-learner": "neural.x_learner:XLearner",
    "tarnet": "neural.tarnet:TARNet",
    "dragonnet": "neural.dragonnet:Dragonnet",
    "cfr-mmd": "neural.cfr_mmd:CFRMMD",
    "cfr-wass": "neural.cfr_wass:CFRWass",
    "cfr-weight": "neural.cfr_weight:CFRWeight",
    "dklite": "neural.dklite:DKLITE",
    "cevae": "neural.cevae:CEVAE",
    "tedvae": "neural.tedvae:TEDVAE",
    "ganite": "neural.ganite:GANITE",
    "constant": "classical.linear:Constant",
    "linear": "classical.linear:Linear",
    "boosting": "classical.doubly_robust:Boosting",
}


def get_estimator_class(name: str) -> Any:
    if name not in ESTIMATORS:
        raise InputError(f"There is no estimator {name!r}. Choose from {', '.join(ESTIMATORS)}.")
    return resolve_name(f"{__package__}.{ESTIMATORS[name]}")


def create_estimator(name: str, settings: Mapping[str, Any] | None = None) -> Estimator:
    """Return the estimator `name`, with `settings` overriding its default fields.

    The key `preset` selects one of the class's `PRESETS`, which the other keys override.
    """
    cls = get_estimator_class(name)
    overrides = dict(settings or {})
    if (preset := overrides.pop("preset", None)) is not None:
        presets = getattr(cls, "PRESETS", {})
        if preset not in presets:
            raise InputError(
                f"{name} has no preset {preset!r}. It has: {', '.join(presets) or 'none'}."
            )
        overrides = presets[preset] | overrides
    return cls(**validate_settings(name, cls, overrides))
