"""Check policy values against simulated cohorts whose true effects are known.

The true value is computed in a large independent population, for the policy that a user would
apply: the printed rule, or the saved model's predictions.
"""

from argparse import ArgumentParser

import numpy as np
import pandas as pd

from ite_core import fit
from ite_core.analysis import StudyAnalysis
from ite_core.datasets.cohort import ABOUT, simulate_cohort
from ite_core.decision.population import policies
from ite_core.decision.population.budget import BudgetAllocation, fit_allocations
from ite_core.decision.population.economics import appraise, compute_increments
from ite_core.decision.population.patients import build_policy_data
from ite_core.sampling.design import SamplingDesign

TEST_PATIENT_COUNT = 100_000
TEST_SEED = 10**6


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--estimator", default="linear")
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--patients", type=int, default=4000, help="in each cohort")
    parser.add_argument("--wtp", type=float, default=ABOUT.reference_price)
    parser.add_argument("--budget", type=float, default=1000.0, help="for each patient")
    parser.add_argument("--first-seed", type=int, default=0, help="0 is the bundled cohort")
    options = parser.parse_args()

    test_cohort = simulate_cohort(TEST_PATIENT_COUNT, TEST_SEED)
    truth, weights = compute_increments(test_cohort.truth), np.array([options.wtp, -1])
    net_benefit, row_indices = truth @ weights, np.arange(TEST_PATIENT_COUNT)
    best_arm_value = net_benefit.mean(axis=0).max()
    oracle_gain = net_benefit.max(axis=1).mean() - best_arm_value

    checks, gain_proportions = [], []
    for seed in range(options.first_seed, options.first_seed + options.cohorts):
        study = simulate_cohort(options.patients, seed).study
        model = fit(study, options.estimator, seed)
        economics = appraise(model, options.wtp)
        patients = build_policy_data(StudyAnalysis(model, study), economics)
        codes = model.schema.encode(test_cohort.study.table).codes
        predicted = compute_increments(model.predict_expected(codes))
        model_value = net_benefit[row_indices, (predicted @ weights).argmax(axis=1)].mean()
        allocation = BudgetAllocation(
            predicted, SamplingDesign.from_row_count(len(predicted))
        ).allocate_budget(options.budget)
        pairs = {
            "Treat all": (economics.value(1).objective, net_benefit[:, 1].mean()),
            "Current practice": (
                policies.evaluate_current_practice(patients, economics).value.objective,
                net_benefit[row_indices, test_cohort.study.arm].mean(),
            ),
            "Health within the budget": (
                patients.estimate_value(
                    fit_allocations(patients).allocate_budget(options.budget),
                    economics.measure_weights,
                ).health,
                (allocation * truth[..., 0]).sum(axis=1).mean(),
            ),
        }
        rule_value = np.nan
        if model_policy := policies.fit_model_policy(patients, economics):
            pairs["Full model"] = model_policy.value.objective, model_value
            pairs["Full model's gain"] = (
                model_policy.gain,
                model_value - net_benefit[:, model_policy.best_arm].mean(),
            )
        if rule_policy := policies.fit_rule_policy(patients, economics):
            rule_value = net_benefit[row_indices, rule_policy.rule.assign_arms(codes)].mean()
            pairs["Simple rule"] = rule_policy.policy.value.objective, rule_value
        checks += [
            (name, value.low <= true_value <= value.high, value.estimate - true_value, true_value)
            for name, (value, true_value) in pairs.items()
        ]
        gain_proportions.append(
            (np.array([model_value, rule_value]) - best_arm_value) / oracle_gain
        )

    table = pd.DataFrame(checks, columns=["policy", "coverage", "bias", "truth"])
    groups = table.groupby("policy", sort=False)
    print(f"{options.estimator}, cohorts of {options.patients:,}, wtp {options.wtp:,.0f}")
    print(groups.mean().assign(cohorts=groups.size()).to_string(float_format="{:.3f}".format))
    print(f"\nShare of the oracle's gain over the best single arm ({oracle_gain:,.0f} a patient)")
    gains = pd.DataFrame(gain_proportions, columns=["Full model", "Simple rule"])
    summary = gains.agg(["mean", "min", "max"]).T.assign(first_cohort=gains.iloc[0])
    print(summary.to_string(float_format="{:.1%}".format))


if __name__ == "__main__":
    main()
