"""Measure coverage and false claims of the default output on cohorts with known effects."""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit
from tqdm import tqdm

from ite_core import Model, Study, fit
from ite_core._util.arrays import Floats
from ite_core.benchmark.cases import BenchmarkCase
from ite_core.benchmark.clinical import REPLICATIONS, get_design, simulate_clinical_case
from ite_core.outcomes.utility import Utility

# (patient count, mean effect, SD of the effect, is_binary); effects are in units of the noise SD.
DESIGNS = {
    "no effect": (1200, 0.0, 0.0, False),
    "no effect on a risk": (1200, 0.0, 0.0, True),
    "constant effect": (1200, 0.4, 0.0, False),
    "constant odds ratio": (1200, 0.4, 0.0, True),
    "spread equals the noise": (1200, 0.4, 1.0, False),
    "too weak to detect": (300, 0.4, 0.4, False),
}
PROBABILITY_BANDS = {"70%": (0.65, 0.75), "90%": (0.85, 0.95), "99%": (0.98, 0.997)}
TEST_PATIENT_COUNT = 500


def simulate_cohort(
    patient_count: int, effect_mean: float, effect_sd: float, is_binary: bool, seed: int
) -> tuple[pd.DataFrame, Floats]:
    """Return a table and its true effects. `seed` also selects effect shape and confounding."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(10, patient_count))
    x[7:] = x[7:] > 0
    shapes = (x[0] + x[1], x[0] > 0, x[0] * x[1], x[:7].sum(axis=0), np.sin(2 * x[0]) + x[1] ** 2)
    shape = shapes[seed % 5].astype(float)
    baseline = x[0] + (x[2] + np.sin(2 * x[3]) + x[7]) / 2 + 0.3 * x[0] * x[2]
    treated = baseline + effect_mean + effect_sd * (shape - shape.mean()) / shape.std()
    truth = np.column_stack([baseline, treated])
    truth = expit(truth - 1.5) if is_binary else truth
    arm = (rng.random(patient_count) < expit(seed % 3 / 2 * (x[0] + x[2] / 2))).astype(int)
    mean = truth[np.arange(patient_count), arm]
    outcome = rng.binomial(1, mean) if is_binary else rng.normal(mean)
    table = pd.DataFrame(x.T).add_prefix("x").assign(arm=arm, outcome=outcome)
    return table, truth[:, 1] - truth[:, 0]


def measure_design(design: str, estimator: str, seed: int) -> dict[str, float]:
    patient_count, *effect = DESIGNS[design]
    table, truth = simulate_cohort(patient_count + TEST_PATIENT_COUNT, *effect, seed)
    study = Study(
        table[:patient_count],
        treatment="arm",
        comparator=0,
        outcome="outcome",
        better="higher",
        covariates=list(table.columns[:10]),
    )
    model = fit(study, estimator)
    predictions = model.predict(table[patient_count:]).assign(truth=truth[patient_count:]).dropna()
    average = model.summary()["average_effects"][0]
    return {
        "personalised": model.summary()["personalised"]["outcome"],
        "patients covered": predictions.truth.between(
            predictions.outcome_effect_low, predictions.outcome_effect_high
        ).mean(),
        "average covered": average["low"] <= truth.mean() <= average["high"],
        "told benefit or harm": (predictions.status != "too close to call").mean(),
        "harmed, told benefit": (
            (predictions.truth < 0) & (predictions.status == "likely benefit")
        ).mean(),
    }


def evaluate_case(model: Model, case: BenchmarkCase) -> dict[str, float]:
    """Return metrics of the default output on test rows. Errors and widths are in `case.unit`."""
    assert case.effects is not None
    patients, health_weights = case.patients[case.is_test], Utility(model.targets).health
    truth, assessment = case.effects[case.is_test] @ health_weights, model.assess(patients)
    gain, low, high = (part[:, 0] for part in assessment.estimate_combination(health_weights))
    raw_gain = model.assess(patients, raw=True).estimate_combination(health_weights)[0][:, 0]
    is_likely_benefit = assessment.classify_effects()[:, 0] == "likely benefit"
    metrics = {
        "error": np.sqrt(np.mean((gain - truth) ** 2)) / case.unit,
        "raw error": np.sqrt(np.mean((raw_gain - truth) ** 2)) / case.unit,
        "covered": np.mean((low <= truth) & (truth <= high)),
        "width": np.mean(high - low) / case.unit,
        "gainers told": is_likely_benefit[truth > 0].mean() if (truth > 0).any() else np.nan,
        "harmed, told benefit": np.mean(is_likely_benefit & (truth < 0)),
    }
    # Swapping the arms replaces each probability with its complement.
    probability = assessment.probability(health_weights)[:, 0]
    probabilities, has_benefit = np.r_[probability, 1 - probability], np.r_[truth > 0, truth < 0]
    for name, (lower_bound, upper_bound) in PROBABILITY_BANDS.items():
        is_in_band = (lower_bound < probabilities) & (probabilities < upper_bound)
        metrics |= {
            f"given {name}": is_in_band.mean(),
            f"gain at {name}": (is_in_band & has_benefit).mean(),
        }
    return metrics


def pool_metrics(case_metrics: pd.DataFrame) -> pd.Series:
    means = case_metrics.mean()
    for name in PROBABILITY_BANDS:
        means[f"gain at {name}"] /= means.pop(f"given {name}")
    return means


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--estimator", default="auto")
    parser.add_argument("--cohorts", type=int, default=100, help="of each design")
    parser.add_argument("--clinical", action="store_true", help="use that benchmark's cases")
    arguments = parser.parse_args()
    if arguments.clinical:
        cases = {number: simulate_clinical_case(number, ()) for number in REPLICATIONS}
        case_metrics = pd.DataFrame(
            evaluate_case(fit(case.study, arguments.estimator), case)
            for case in tqdm(cases.values(), disable=None, leave=False)
        )
        by_shape = case_metrics.groupby([get_design(number)[1] for number in cases]).apply(
            pool_metrics
        )
        rows = dict(by_shape.iterrows()) | {"all": pool_metrics(case_metrics)}
    else:
        rows = {}
        for design in DESIGNS:
            seeds = tqdm(range(1000, 1000 + arguments.cohorts), design, disable=None, leave=False)
            metrics = (measure_design(design, arguments.estimator, seed) for seed in seeds)
            rows[design] = pd.DataFrame(metrics).mean()
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
