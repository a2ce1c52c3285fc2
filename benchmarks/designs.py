"""Measure bias and coverage with sites, clusters or missing targets, and false outlier refusals."""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ite_core import fit
from ite_core.inference.folds import FOLD_COUNT, build_splits
from ite_core.inference.propensity import fit_propensity
from ite_core.numerics.outliers import find_outliers
from ite_core.sampling.estimate import Z_95

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulated_designs import simulate_cluster_trial, simulate_hospitals, simulate_missing_costs

DESIGNS = {
    "30 hospitals, a covariate and the cluster": partial(simulate_hospitals, cluster="hospital"),
    "80 hospitals, a covariate": partial(simulate_hospitals, sites=80, patients=1200),
    "Bills lost after death, and 4% withdraw": simulate_missing_costs,
    "20 practices randomised": simulate_cluster_trial,
    "8 hospitals, a covariate and the cluster": partial(
        simulate_hospitals, sites=8, cluster="hospital"
    ),
    "30 hospitals, the cluster alone": partial(
        simulate_hospitals, cluster="hospital", covariates=["age"]
    ),
    "250 numbered hospitals of 6 patients": partial(simulate_hospitals, sites=250, numbered=True),
    "80 hospitals, binary outcome": partial(simulate_hospitals, sites=80, binary=True),
    "A trial whose allocation varies by hospital": partial(
        simulate_hospitals, sites=80, randomised=True
    ),
    "Bills lost after death, and 40% of deaths unknown": partial(
        simulate_missing_costs, untraced=0.4
    ),
    "Bills lost after a death or a bleed": partial(simulate_missing_costs, bleeds=True),
    "5 groups under another name": partial(simulate_hospitals, sites=5, name="group"),
    "12 large groups under another name": partial(
        simulate_hospitals, sites=12, patients=3000, name="group"
    ),
}
HEAVY_TAILED_SAMPLERS = {
    "log-normal, sigma 2": lambda rng, size: rng.lognormal(0, 2, size),
    "Pareto, index 1.2": lambda rng, size: rng.pareto(1.2, size),
    "Student, 2 degrees": lambda rng, size: rng.standard_t(2, size),
    "mostly zero": lambda rng, size: rng.lognormal(0, 1.5, size) * (rng.random(size) < 0.1),
    "1% thirty times as high": lambda rng, size: (
        rng.gamma(2, size=size) * np.where(rng.random(size) < 0.01, 30, 1)
    ),
}


def measure_design(name: str, estimator: str, seed: int) -> dict[str, float]:
    design = DESIGNS[name](seed)
    model = fit(design.study(), estimator)
    average, truth, predictions = (
        design.get_average_effect(model),
        design.truth,
        model.predict(design.table),
    )
    low, high = (predictions[f"{design.target}_effect_{end}"].dropna() for end in ("low", "high"))
    return {
        "bias": average["estimate"] - truth,
        "stated error": (average["high"] - average["low"]) / (2 * Z_95),
        "covered": average["low"] <= truth <= average["high"],
        "patients covered": ((low <= truth) & (truth <= high)).mean(),
        "kept": model.evidence.averages.covered / len(design.table),
        "cannot say": (predictions.status == "cannot say").mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--estimator", default="linear")
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--only", type=int, nargs="*", default=range(len(DESIGNS)))
    options = parser.parse_args()
    for name in (list(DESIGNS)[index] for index in options.only):
        results = pd.DataFrame(
            [
                measure_design(name, options.estimator, seed_index)
                for seed_index in range(options.studies)
            ]
        )
        metrics = results.mean().to_dict() | {"true error": results.bias.std()}
        print(f"{name}:", *(f"{key} {value:.3f};" for key, value in metrics.items()), flush=True)
    rng, folds = np.random.default_rng(0), build_splits(np.arange(1000) % FOLD_COUNT)
    models = (
        fit_propensity(rng.normal(size=(1000, 10)), np.arange(1000) % 2, folds, seed)
        for seed in range(options.studies)
    )
    tree_model_count = sum(model.folds[0][0].trees is not None for model in models)
    print(
        f"Of {options.studies} propensities with nothing to learn, "
        f"{tree_model_count} kept their trees"
    )
    for name, sample_values in HEAVY_TAILED_SAMPLERS.items():
        samples = [sample_values(rng, size) for size in (100, 400, 3000) * options.studies]
        refused_outcome_count, refused_cost_count = (
            sum(
                find_outliers(values, np.zeros(len(values), int), is_cost).any()
                for values in samples
            )
            for is_cost in (False, True)
        )
        print(
            f"Of {len(samples)} tails, {name}: {refused_outcome_count} outcomes "
            f"and {refused_cost_count} costs refused"
        )


if __name__ == "__main__":
    main()
