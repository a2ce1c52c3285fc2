"""The combinations of a study's arguments that the methods do not support."""

from collections.abc import Callable

from ite_core.errors import InputError
from ite_core.study.blueprint import Blueprint
from ite_core.study.setup import Setup

# Whether a set-up uses each feature, keyed by the feature's name in messages.
_SETUP_FEATURES: dict[str, Callable[[Setup], object]] = {
    "entry": lambda setup: setup.entry,
    "treatment_time": lambda setup: setup.treatment_time,
    "landmark": lambda setup: setup.landmark is not None,
    "strata": lambda setup: setup.strata,
    "trial": lambda setup: setup.trial,
    "sample_weight": lambda setup: setup.sample_weight,
    "population": lambda setup: setup.population != "all",
    "population='treated'": lambda setup: setup.population == "treated",
    "population='overlap'": lambda setup: setup.population == "overlap",
    "time": lambda setup: setup.time,
    "cluster": lambda setup: setup.cluster,
    "cost": lambda setup: setup.cost,
    "others": lambda setup: setup.others,
    "randomised": lambda setup: setup.randomised,
    "competing": lambda setup: any(outcome.competing for outcome in setup.outcomes.values()),
}
# The features that are known only once the table has been read.
_BLUEPRINT_FEATURES: dict[str, Callable[[Blueprint], object]] = {
    "more than two arms": lambda blueprint: len(blueprint.arms) > 2,
    "allocation": lambda blueprint: blueprint.setup.allocation,
}

# Each row is (feature, the feature that it requires, reason).
REQUIRED_PAIRS: tuple[tuple[str, str, str], ...] = (
    ("entry", "time", "Delayed entry applies to a censored outcome, on the clock of its time."),
    ("landmark", "treatment_time", "A patient's arm at the landmark depends on when it began."),
    ("treatment_time", "landmark", "Arms are compared from one fixed time, chosen beforehand."),
    ("landmark", "time", "The follow-up time shows who is still at risk at the landmark."),
    ("trial", "randomised", "Each trial must have allocated its arms at random."),
)

# Each row is (feature, the feature that it excludes, reason). The first match is reported, so the
# pairs of design arguments come first.
UNSUPPORTED_PAIRS: tuple[tuple[str, str, str], ...] = (
    ("landmark", "entry", "A patient who enters after the landmark was not observed at it."),
    ("entry", "strata", "Survival until entry changes the allocation within each stratum."),
    ("entry", "trial", "Survival until entry changes the allocation within each trial."),
    ("entry", "sample_weight", "The model of entry and the risk sets are unweighted."),
    ("population", "entry", "Those who entered are a selected part of the treated and untreated."),
    ("landmark", "trial", "Trials are pooled by the arms that they allocated."),
    ("strata", "trial", "Each trial's effect is estimated without strata."),
    ("strata", "sample_weight", "The comparison within strata has not been checked with weights."),
    ("population", "strata", "Strata's averages are taken over all their patients."),
    ("trial", "sample_weight", "The trials are weighted by random effects."),
    ("trial", "population", "The averages are means over the trials' own populations."),
    ("landmark", "randomised", "The arm at a landmark is not the arm that was allocated."),
    ("trial", "cluster", "The trials are already the independent units of the pooled effect."),
    ("population='treated'", "more than two arms", "Each arm has its own treated population."),
)


def check_setup_combinations(setup: Setup) -> None:
    """Raise InputError, naming both arguments, if `setup` has an unsupported pair."""
    _check_pairs(_find_setup_features(setup))


def check_blueprint_combinations(blueprint: Blueprint) -> None:
    """Raise InputError if an argument is unsupported with the arms of `blueprint`."""
    features = {name for name, is_used in _BLUEPRINT_FEATURES.items() if is_used(blueprint)}
    _check_pairs(features | _find_setup_features(blueprint.setup))


def _find_setup_features(setup: Setup) -> set[str]:
    return {name for name, is_used in _SETUP_FEATURES.items() if is_used(setup)}


def _check_pairs(features: set[str]) -> None:
    for feature, required, reason in REQUIRED_PAIRS:
        if feature in features and required not in features:
            raise InputError(f"{feature} needs {required}. {reason} Give both, or omit {feature}.")
    for first, second, reason in UNSUPPORTED_PAIRS:
        if {first, second} <= features:
            raise InputError(f"{first} is not supported with {second}. {reason} Omit one of them.")
