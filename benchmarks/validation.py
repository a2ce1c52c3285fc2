"""Report effect ratios, external validation and validation time on real studies.

python benchmarks/validation.py DIRECTORY

DIRECTORY contains gusto.csv.gz, ist.csv.gz, rotterdam.csv and gbsg.csv.
"""

import sys
import time
from pathlib import Path

import pandas as pd
from real_studies import ROW_FILTERS, STUDIES

from ite_core import Study, fit, read_table

IST_COVARIATES = (
    "AGE SEX STYPE RDELAY RCONSC RSLEEP RATRIAL RCT RVISINF RSBP RDEF1 RDEF2 RDEF3 RDEF4 RDEF5"
)
BREAST_COVARIATES = "age meno size grade nodes pgr er"


def print_validation(title, result):
    metrics = {
        name: round(result[name], 3) for name in ("expected", "observed", "calibration_slope")
    }
    print(title, metrics, f"c {result['c_statistic']['estimate']:.3f}", result.get("result", ""))


def validate_gusto(directory):
    table = read_table(directory / "gusto.csv.gz").query(ROW_FILTERS["gusto.csv.gz"])
    roles = STUDIES["gusto.csv.gz"]
    model = fit(Study(table, **roles | {"covariates": roles["covariates"].split()}))
    print_validation("GUSTO, held out", model.summary()["prediction"]["outcome"])
    for ratio in model.summary()["ratios"]:
        print("  {kind}: {estimate:.2f} ({low:.2f} to {high:.2f})".format(**ratio))
    start = time.perf_counter()
    model.validate(table.head(20_000), by="regl")
    print(f"  Validating 20,000 patients by region: {time.perf_counter() - start:.1f} s")


def validate_ist(directory):
    table = read_table(directory / "ist.csv.gz").sample(frac=1, random_state=0)
    uk, roles = table[table.COUNTRY == "UK"], {"outcome": "dead_or_dep", "better": "lower"}
    study = Study(
        table.drop(uk.index),
        treatment="RXASP",
        comparator="N",
        covariates=IST_COVARIATES.split(),
        randomised=True,
        **roles,
    )
    model = fit(study)
    print_validation("IST, fitted outside the UK, in the UK", model.validate(uk))
    print_validation(
        "  Recalibrated on half, in the other", model.recalibrate(uk[::2]).validate(uk[1::2])
    )


def validate_breast_cancer(directory):
    rotterdam, gbsg = (read_table(directory / f"{name}.csv") for name in ("rotterdam", "gbsg"))
    sizes = pd.cut(gbsg["size"], [0, 20, 50, 999], labels=["<=20", "20-50", ">50"])
    roles = {"outcome": "rfs", "event": 1, "time": "rfstime", "horizon": 1826, "better": "lower"}
    study = Study(
        rotterdam.query("nodes > 0"),
        treatment="hormon",
        comparator=0,
        covariates=BREAST_COVARIATES.split(),
        **roles,
    )
    result = fit(study).validate(gbsg.assign(rfs=gbsg.status, size=sizes))
    print_validation(f"Rotterdam in GBSG, {result['refused']} refused", result)


if __name__ == "__main__":
    for check in (validate_gusto, validate_ist, validate_breast_cancer):
        check(Path(sys.argv[1]))
