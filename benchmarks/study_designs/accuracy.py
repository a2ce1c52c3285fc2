"""Coverage and bias over simulated studies of one design."""

from collections import Counter

import numpy as np
import pandas as pd

from benchmarks.study_designs.simulated_study import SimulatedStudy, Simulator
from ite_core import InputError, fit
from ite_core.sampling.estimate import Z_95


def measure_study(simulated: SimulatedStudy, estimator: str) -> dict[str, float]:
    """Fit one study, and compare its average and patient intervals with the true effects."""
    model = fit(simulated.build_study(), estimator)
    arm = model.arms[1]
    average = next(
        row
        for row in model.summary()["average_effects"]
        if (str(row["arm"]), row["target"]) == (str(arm), "outcome")
    )
    predictions = model.predict(simulated.patients)
    predictions = predictions[predictions["arm"] == arm]
    low, high = (predictions[f"outcome_effect_{end}"].to_numpy() for end in ("low", "high"))
    effects = np.asarray(simulated.patient_effects)
    return {
        "error": average["estimate"] - simulated.average_effect,
        "standard_error": (average["high"] - average["low"]) / (2 * Z_95),
        "is_covered": average["low"] <= simulated.average_effect <= average["high"],
        "patient_count": len(effects),
        "answered_count": np.isfinite(low).sum(),
        "covered_count": ((low <= effects) & (effects <= high)).sum(),
    }


def print_accuracy(simulator: Simulator, estimator: str, seeds: range, row_count: int) -> None:
    """Print coverage and bias over `seeds`, and the message of each refusal."""
    rows, refusals = [], Counter[str]()
    for seed in seeds:
        simulated = simulator(seed, row_count)
        try:
            rows.append(measure_study(simulated, estimator))
        except InputError as error:
            refusals[str(error)] += 1
    print(f"Studies refused: {refusals.total()} of {len(seeds)}")
    for message, count in refusals.most_common(3):
        print(f"  {count}: {message}")
    if not rows:
        return
    results = pd.DataFrame(rows)
    means, totals, spread = results.mean(), results.sum(), results["error"].std()
    print(f"Coverage of the average: {means['is_covered']:.1%}")
    # The empirical standard error is the denominator, so a wide interval cannot hide a bias.
    print(
        f"Bias in standard errors: {means['error'] / spread:+.2f} (bias {means['error']:+.4g}, "
        f"empirical standard error {spread:.4g}, stated {means['standard_error']:.4g})"
    )
    if totals["answered_count"]:
        print(f"Patients' coverage: {totals['covered_count'] / totals['answered_count']:.1%}")
    print(f"Patients answered: {totals['answered_count'] / totals['patient_count']:.1%}")
