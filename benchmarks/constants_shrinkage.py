"""Rerun the shrinkage and the intervals with each tuned constant at its neighbouring values.

    python benchmarks/constants_shrinkage.py [--estimator auto] [--cases 48] [NAME ...]

NAME selects the constants whose names contain it. The estimator is fitted once per case, on draws
of the clinical benchmark other than those reported. The constants trade error and coverage against
the proportion classed as "likely benefit", so a value may improve one column and worsen another.
"""

import argparse
from dataclasses import replace
from unittest.mock import patch

import pandas as pd
from honesty import evaluate_case, pool_metrics

from ite_core import fit
from ite_core.benchmark.clinical import REPLICATIONS, simulate_clinical_case
from ite_core.evidence.evidence import fit_evidence
from ite_core.inference.cross_fitting import fit_nuisances

NEIGHBOURING_VALUES = {
    "shared._MAX_NOISE_SCALE": (1.6, 2.4),
    "shared._LEVEL_PRIOR_SCALE": (0.25, 2.0),
    "shared._SKEWED_BOUND_MARGIN": (0.05, 0.3),
    "regression._WINSOR_SD": (1.5, 4.0),
    "regression._VARIANCE_EXPONENT": (0.0, 1.0),
    "markers._LINEAR_PRIOR": (0.2, 0.6),
    "markers._PRODUCT_PRIOR": (0.1, 0.5),
    "posterior._PRIOR_SD": (0.12, 0.24),
    "posterior._RISK_PRIOR": (0.1, 0.4),
    "posterior._SLOPES_PRIOR": (0.1, 0.4),
    "posterior._MARKER_PRIORS": ((0.25, 0.1, 0.05), (0.6, 0.4, 0.2)),
    "posterior._MIN_PRIOR_SCALE": (0.05, 1.0),
    "simple._SMALL_STUDY_SIZE": (0, 1500),
    "simple._UNMODELLED_NOISE_FRACTION": (0.0, 0.08),
    "simple._UNMODELLED_FITTED_FRACTION": (0.2, 0.5),
    "blend.OPTIMISM_Z": (1.0, 3.0),
    "blend._STRONG_SIGNAL": (0.3, 0.8),
    "blend._DECREASING_PRIOR_EXPONENT": (1, 8),
    "layer._MIN_RELATIVE_SE": (0.0, 0.5),
    "layer._ATE_SE_MULTIPLE": (2.0, 4.0),
    "layer._DISAGREEMENT_WEIGHT": (0.0, 1.0),
    "intervals._MIN_JACKKNIFE_MULTIPLE": (0.15, 0.6),
    "intervals._MULTIPLE_PER_DISAGREEMENT": (1.5, 6.0),
    "intervals._MIN_ATE_VARIANCE_MULTIPLE": (1.0, 4.0),
    "intervals._DETECTED_MISFIT_FRACTION": (0.3, 1.0),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=[""])
    parser.add_argument("--estimator", default="auto")
    parser.add_argument("--cases", type=int, default=len(REPLICATIONS))
    arguments = parser.parse_args()
    cases = [
        simulate_clinical_case(REPLICATIONS.stop + number, ()) for number in range(arguments.cases)
    ]
    fits = [
        (case, fit(case.study, arguments.estimator), fit_nuisances(case.study, 0)) for case in cases
    ]

    def compute_metrics() -> pd.Series:
        case_metrics = []
        for case, model, nuisance_fit in fits:
            evidence = fit_evidence(case.study, nuisance_fit, model.ensemble, True, model.seed, {})
            case_metrics.append(evaluate_case(replace(model, evidence=evidence), case))
        return pool_metrics(pd.DataFrame(case_metrics))

    rows = {"as they are": compute_metrics()}
    for constant, values in NEIGHBOURING_VALUES.items():
        for value in values if any(name in constant for name in arguments.names) else ():
            with patch(f"ite_core.shrinkage.{constant}", value):
                rows[f"{constant} = {value}"] = compute_metrics()
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
