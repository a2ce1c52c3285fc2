"""Simulated studies with clinical signal strength, on the bundled studies' covariates.

The effect's standard deviation is about a fifth of the noise's; in IHDP and ACIC it is several
times the noise's. The replication number cycles through settings and shapes, and is the seed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ite_core._util.arrays import Floats, Integers
from ite_core.benchmark.cases import BenchmarkCase, split_case
from ite_core.benchmark.sources import Files
from ite_core.datasets.catalogue import load_study
from ite_core.study.setup import Setup


@dataclass(frozen=True)
class _Setting:
    study_name: str  # the name of a bundled study
    patient_count: int  # in the training set
    outcome_type: str
    risk: float = 0.0  # of the event, for a typical patient on the comparator
    is_confounded: bool = False


SETTINGS = {
    "large trial, rare event": _Setting("stroke", 5000, "event", 0.1),
    "trial, common event": _Setting("stroke", 2000, "event", 0.4),
    "small trial, score": _Setting("breast-cancer", 550, "score"),
    "trial, score": _Setting("stroke", 1500, "score"),
    "records, event": _Setting("thesis", 3500, "event", 0.25, is_confounded=True),
    "records, bill": _Setting("lindner", 800, "bill", is_confounded=True),
}
_MAX_TEST_ROWS = 1000


@dataclass(frozen=True)
class _EffectModifiers:
    """Candidate effect modifiers, all standardised."""

    prognosis: Floats
    first: Floats  # two continuous covariates
    second: Floats
    flag: Floats
    linear_combination: Floats  # a random linear combination of all covariates


EFFECT_SHAPES: dict[str, Callable[[_EffectModifiers], Floats]] = {
    "none": lambda modifiers: 0 * modifiers.flag,
    "baseline": lambda modifiers: modifiers.prognosis,
    "flag": lambda modifiers: modifiers.flag,
    "threshold": lambda modifiers: 1.0 * (modifiers.first > 0.4),
    "two gradients": lambda modifiers: modifiers.first - 0.7 * modifiers.second.clip(max=0.5),
    "subgroup": lambda modifiers: 1.0 * (modifiers.flag > 0) * (modifiers.first > 0),
    "bowl": lambda modifiers: np.abs(modifiers.first),
    "everything": lambda modifiers: modifiers.linear_combination,
}
REPLICATIONS = range(1, len(SETTINGS) * len(EFFECT_SHAPES) + 1)


def get_design(replication: int) -> tuple[str, str]:
    """Return the names of a replication's setting and effect shape."""
    shape, setting = divmod(replication - 1, len(SETTINGS))
    return list(SETTINGS)[setting], list(EFFECT_SHAPES)[shape % len(EFFECT_SHAPES)]


def simulate_clinical_case(replication: int, files: Files) -> BenchmarkCase:
    name, shape = get_design(replication)
    setting, rng = SETTINGS[name], np.random.default_rng([replication, 2])
    source = load_study(setting.study_name)
    rows = rng.permutation(len(source))[: setting.patient_count + _MAX_TEST_ROWS]
    modifiers = _draw_modifiers(source.schema.build_features(source.codes[rows]), rng)
    # Sicker patients are treated more often.
    propensity = expit(setting.is_confounded * (0.6 * modifiers.prognosis + 0.3 * modifiers.second))
    arm = rng.binomial(1, propensity)
    modifier = _standardise(EFFECT_SHAPES[shape](modifiers)) * rng.choice([-1, 1])
    means, outcome = _simulate_outcomes(setting, modifiers.prognosis, modifier, arm, rng)
    covariates: pd.DataFrame = source.table.iloc[rows][source.schema.names].reset_index(drop=True)
    better = "higher" if setting.outcome_type == "score" else "lower"
    setup = Setup(
        "arm", 0, "outcome", better, tuple(covariates), randomised=not setting.is_confounded
    )
    table, is_test = (
        covariates.assign(arm=arm, outcome=outcome),
        np.arange(len(rows)) >= setting.patient_count,
    )
    case = split_case(table, setup, np.diff(means), is_test)
    return replace(case, unit=float(np.std(outcome - means[np.arange(len(arm)), arm])) / 100)


def _draw_modifiers(features: Floats, rng: np.random.Generator) -> _EffectModifiers:
    unique_counts = np.array([len(np.unique(column)) for column in features.T])
    is_balanced_binary = (unique_counts == 2) & (np.abs((features > 0).mean(axis=0) - 0.5) < 0.35)
    columns = np.column_stack([_standardise(column) for column in features.T]).clip(-3, 3)
    first, second = columns[:, rng.choice(np.flatnonzero(unique_counts > 8), 2, replace=False)].T
    flag = columns[:, rng.choice(np.flatnonzero(is_balanced_binary))]
    # Heavy-tailed coefficients, so a few covariates dominate; plus two nonlinear terms.
    linear_score = _standardise(columns @ rng.laplace(size=len(unique_counts)) ** 3)
    prognosis = _standardise(linear_score + 0.5 * np.maximum(first, 0) + 0.25 * second * flag)
    linear_combination = _standardise(columns @ rng.normal(size=len(unique_counts)))
    return _EffectModifiers(prognosis.clip(-3, 3), first, second, flag, linear_combination)


def _simulate_outcomes(
    setting: _Setting,
    prognosis: Floats,
    modifier: Floats,
    arm: Integers,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Return each patient's means on both arms, and the observed outcome."""

    def compute_arm_means(baseline: Floats, average_effect: float, effect_std: float) -> Floats:
        return np.column_stack([baseline, baseline + average_effect + effect_std * modifier])

    factual_index = np.arange(len(arm)), arm
    if setting.outcome_type == "event":  # an odds ratio of 0.67
        means = expit(compute_arm_means(logit(setting.risk) + 0.9 * prognosis, -0.4, 0.35))
        return means, rng.binomial(1, means[factual_index])
    if setting.outcome_type == "score":
        means = 50 + 10 * compute_arm_means(0.8 * prognosis, 0.25, 0.2)
        return means, means[factual_index] + 10 * rng.standard_t(8, len(arm)) * np.sqrt(6 / 8)
    means = 10_000 * np.exp(compute_arm_means(0.5 * prognosis, -0.2, 0.2))
    # The cost is zero for 10% of patients.
    return means, means[factual_index] * rng.gamma(2, 1 / 2, len(arm)) * rng.binomial(
        1, 0.9, len(arm)
    ) / 0.9


def _standardise(values: Floats) -> Floats:
    return (values - values.mean()) / (values.std() or 1)
