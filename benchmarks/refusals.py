"""Measure false "cannot say" statuses and suspected missing-value codes in real studies.

Each study is split at random. A model fitted to two thirds scores the rest as one table, then the
lowest and highest decile of each numeric covariate, where any "other-unit" reason is a false alarm.
With --designs, it counts the valid studies, real and simulated, that `Study` refuses.
"""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ordinary_studies import (
    MORE_REAL_STUDIES,
    find_refusal,
    iterate_real_studies,
    simulate_ordinary_study,
)
from real_studies import GUSTO_ROLES, STUDIES

from ite_core import Study, fit, read_table
from ite_core.study.values.code_detection import find_suspected_labels
from ite_core.support.grading import NONE

EXTRA_STUDIES: dict[str, dict[str, Any]] = {
    "gusto.csv.gz": {
        **GUSTO_ROLES,
        "covariates": "age sex Killip sysbp pulse pmi miloc height weight dia htn smk ttr ste",
    },
    "ist.csv.gz": {
        "treatment": "RXASP",
        "comparator": "N",
        "outcome": "dead_or_dep",
        "better": "lower",
        "randomised": True,
        "covariates": "AGE SEX STYPE RDELAY RCONSC RSLEEP RATRIAL RSBP RDEF1 RDEF2 COUNTRY",
    },
    "rotterdam.csv": {
        "treatment": "hormon",
        "comparator": 0,
        "outcome": "death",
        "time": "dtime",
        "horizon": 1826,
        "event": 1,
        "better": "lower",
        "covariates": "year age meno size grade nodes pgr er",
    },
    "gbsg.csv": {
        "treatment": "hormon",
        "comparator": 0,
        "outcome": "status",
        "time": "rfstime",
        "horizon": 1826,
        "event": 1,
        "better": "lower",
        "covariates": "age meno size grade nodes pgr er",
    },
}


def split_table(table: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    is_test = np.random.default_rng(seed).random(len(table)) < 1 / 3
    return table[~is_test], table[is_test]


def measure_refusals(table: pd.DataFrame, roles: dict[str, Any], seed_count: int) -> str:
    refusal_counts, decile_count, false_alarm_count, patient_count = Counter[str](), 0, 0, 0
    for seed in range(seed_count):
        train_table, test_table = split_table(table, seed)
        model = fit(
            Study(train_table, **roles | {"covariates": roles["covariates"].split()}), "constant"
        )
        patient_count += len(test_table)
        for reasons in model.assess(test_table).support.reasons:
            refusal_counts.update({reason.code for reason in reasons if reason.grade == NONE})
        for covariate in model.schema.covariates:
            for is_ascending in () if covariate.levels else (True, False):
                decile = test_table.sort_values(covariate.name, ascending=is_ascending).head(
                    len(test_table) // 10
                )
                first_row_reasons = model.assess(decile).support.reasons[0]
                decile_count += 1
                false_alarm_count += any(
                    reason.code == "other-unit" for reason in first_row_reasons
                )
    refusal_rates = ", ".join(
        f"{code} {count / patient_count:.2%}" for code, count in refusal_counts.most_common()
    )
    return (
        f"refused: {refusal_rates or 'none'}; "
        f"tenths taken for another unit: {false_alarm_count} of {decile_count}"
    )


def report_design_refusals(directory: Path, seeds: range) -> None:
    studies = [*STUDIES.items(), *EXTRA_STUDIES.items(), *MORE_REAL_STUDIES]
    for name, table, roles in iterate_real_studies(directory, studies):
        print(f"{name}: {find_refusal(table, roles) or 'accepted'}", flush=True)
    accepted_count = 0
    for seed in seeds:
        if refusal := find_refusal(*simulate_ordinary_study(seed)):
            print(f"seed {seed}: {refusal}", flush=True)
        accepted_count += refusal is None
    print(f"Simulated studies accepted: {accepted_count} of {len(seeds)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--designs", action="store_true", help="count the studies refused")
    parser.add_argument("--first-seed", type=int, default=0, help="of the simulated studies")
    arguments = parser.parse_args()
    if arguments.designs:
        seeds = range(arguments.first_seed, arguments.first_seed + 100)
        report_design_refusals(arguments.directory, seeds)
        return
    for name, roles in (STUDIES | EXTRA_STUDIES).items():
        table = read_table(arguments.directory / name)
        codes = {
            header: cells for header in table if (cells := find_suspected_labels(table[header]))
        }
        print(
            f"{name}\n  codes: {codes}\n  {measure_refusals(table, roles, arguments.seeds)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
