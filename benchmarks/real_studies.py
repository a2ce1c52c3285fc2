"""Summarise fits of seven real studies, and the agreement of statuses between seeds."""

import argparse
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ite_core import Study, fit, read_table
from ite_core.cli.summary import format_summary

GUSTO_ROLES = {
    "treatment": "tx",
    "comparator": "SK",
    "outcome": "day30",
    "better": "lower",
    "randomised": True,
}
# Each study's covariates were recorded before treatment. The catheter study's urine output and
# daily-living score are left out, as in its published analyses: most patients lack them.
STUDIES: dict[str, dict[str, Any]] = {
    "lindner.csv": {
        "treatment": "abcix",
        "comparator": 0,
        "outcome": "lifepres",
        "event": 0,
        "better": "lower",
        "cost": "cardbill",
        "covariates": "stent height female diabetic acutemi ejecfrac ves1proc",
    },
    "rhc_with_costs.csv": {
        "treatment": "swang1",
        "comparator": "No RHC",
        "outcome": "dth30",
        "event": "Yes",
        "better": "lower",
        "cost": "totcst",
        "covariates": "age sex race edu income ninsclas wtkilo1 cat1 cat2 ca dnr1 resp card neuro "
        "gastr renal meta hema seps trauma ortho cardiohx chfhx dementhx psychhx chrpulhx renalhx "
        "liverhx gibledhx malighx immunhx transhx amihx aps1 scoma1 surv2md1 das2d3pc meanbp1 hrt1 "
        "resp1 temp1 pafi1 paco21 ph1 wblc1 hema1 sod1 pot1 crea1 bili1 alb1",
    },
    "indo_rct.csv": {
        "treatment": "rx",
        "comparator": "0_placebo",
        "outcome": "outcome",
        "event": "1_yes",
        "better": "lower",
        "randomised": True,
        "covariates": "site age risk gender sod pep recpanc psphinc precut difcan paninj acinar "
        "pdstent train type",
    },
    "actg175.csv": {
        "treatment": "arms",
        "comparator": 0,
        "outcome": "cd420",
        "better": "higher",
        "randomised": True,
        "covariates": "age wtkg karnof cd40 cd80 preanti strat hemo homo drugs oprior z30 str2 "
        "symptom race gender",
    },
    "rand_hie_adults.csv": {
        "treatment": "plan_name",
        "comparator": "Catastrophic",
        "outcome": "ghindxx",
        "better": "higher",
        "cost": "mean_annual_spend_1991usd",
        "randomised": True,
        "cluster": "fam_identifier",
        "types": {"site": "category"},
        "covariates": "ghindx mhi cholest systol diastol age educper income1cpi baseline_fam_size "
        "mdvis mdexp site enrterm female blackhisp employed insured hosp",
    },
    "gusto.csv.gz": {
        **GUSTO_ROLES,
        "missing": {"sysbp": [0]},
        "covariates": "age sex Killip sysbp pulse pmi miloc height weight dia htn smk ttr ste "
        "prevcvd prevcabg",
    },
    "ist.csv.gz": {
        "treatment": "heparin",
        "comparator": "N",
        "outcome": "isch14",
        "better": "lower",
        "randomised": True,
        "covariates": "RDELAY RCONSC SEX AGE RSLEEP RATRIAL RCT RVISINF RHEP24 RASP3 RSBP RDEF1 "
        "RDEF2 RDEF3 RDEF4 RDEF5 RDEF6 RDEF7 RDEF8 STYPE",
    },
}
ROW_FILTERS = {"gusto.csv.gz": "tx != 'SK+tPA'"}  # the published comparison


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="contains the studies' files")
    parser.add_argument("names", nargs="*", metavar="FILE", help="default: all of them")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.names or STUDIES:
        roles, table = STUDIES[name], read_table(arguments.directory / name)
        table = table.query(ROW_FILTERS[name]) if name in ROW_FILTERS else table
        study = Study(table, **roles | {"covariates": roles["covariates"].split()})
        models = [fit(study, seed=seed) for seed in range(arguments.seeds)]
        statuses = pd.DataFrame(dict(enumerate(model.predict(table).status for model in models)))
        proportions = statuses.apply(pd.Series.value_counts, normalize=True).fillna(0).round(3)
        pairs = combinations(statuses.to_numpy().T, 2)
        agreement = min((np.mean(first == second) for first, second in pairs), default=1)
        print(f"{name}\n{format_summary(models[0])}\nStatuses by seed\n{proportions.to_string()}")
        print(f"Least agreement between two seeds: {agreement:.1%}\n", flush=True)


if __name__ == "__main__":
    main()
