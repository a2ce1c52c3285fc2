"""Valid studies, simulated and real with all columns, for measuring false refusals by `Study`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ite_core import InputError, Study, read_table
from ite_core.tables.preparing import Keep, Visits

type Roles = dict[str, Any]


def _build_roles(arm: str, comparator: Any, outcome: str, covariates: str, **roles: Any) -> Roles:
    required_roles = {"treatment": arm, "comparator": comparator, "outcome": outcome}
    return (
        required_roles | {"covariates": covariates, "better": "lower", "randomised": True} | roles
    )


_CGD_COVARIATES = "sex age height weight inherit steroids propylac center"
MORE_REAL_STUDIES: list[tuple[str, Roles]] = [
    ("menss.csv", _build_roles("trt", 1, "e", "u.0 age ethnicity employment site", cost="c")),
    (
        "actg175.csv",
        _build_roles("arms", 0, "cens", "age cd40 strat", event=1, time="days", horizon=730),
    ),
    ("ist.csv.gz", _build_roles("heparin_dose", "N", "isch14", "AGE SEX RSBP RCONSC COUNTRY")),
    ("jobs2.csv", _build_roles("treat", 0, "depress2", "depress1 econ_hard sex age occp educ")),
    ("nsw.csv", _build_roles("treat", 0, "re78", "age educ black hisp marr nodegree re74 re75")),
    (
        "pbs_visits.csv",
        _build_roles(
            "trt",
            1,
            "qalys",
            "age gender disability",
            cluster="site",
            steps=[Visits(id="id", time="time", utility="e", unit="years")],
        ),
    ),
    (
        "cgd0.csv",
        _build_roles("treat", 0, "infected", _CGD_COVARIATES, event=1, time="days", horizon=250),
    ),
    ("arthritis.csv", _build_roles("trt", 1, "y", "sex age baseline", steps=[Keep("time", [5])])),
    (
        "prostate.csv",
        _build_roles(
            "rx",
            "placebo",
            "died",
            "stage age wt pf hx sbp dbp ekg hg sz sg ap bm",
            event=1,
            time="dtime",
            horizon=48,
        ),
    ),
]
# Columns that these studies' analyses derive first.
_DERIVED_COLUMNS: dict[str, dict[str, Any]] = {
    "cgd0.csv": {
        "infected": lambda table: 1 * table.etime1.notna(),
        "days": lambda table: table.etime1.fillna(table.futime),
    },
    "prostate.csv": {"died": lambda table: 1 * (table.status != "alive")},
    "pbs_visits.csv": {"time": lambda table: (table.time - 1) / 2},
}


def iterate_real_studies(
    directory: Path, studies: list[tuple[str, Roles]]
) -> Iterator[tuple[str, pd.DataFrame, Roles]]:
    for name, roles in studies:
        table = read_table(directory / name).assign(**_DERIVED_COLUMNS.get(name, {}))
        yield name, table, roles | {"covariates": roles["covariates"].split()}


def simulate_ordinary_study(seed: int) -> tuple[pd.DataFrame, Roles]:
    """Simulate a supported design, in a file that also has times, dates and counts with no role."""
    rng = np.random.default_rng(seed)
    row_count, site_count = int(rng.choice([150, 400, 1000, 3000])), int(rng.integers(8, 40))
    design = rng.choice(["trial", "unequal trial", "cluster trial", "observational"])
    site, severity = rng.integers(site_count, size=row_count), rng.normal(size=row_count)
    site_effect = rng.normal(0, 0.3, site_count)[site]
    probability = {"trial": 0.5, "unequal trial": 0.75}.get(
        design, expit(severity / 2 + site_effect)
    )
    arm = 1 * (rng.random(row_count) < probability)
    if design == "cluster trial":
        arm = (rng.permutation(site_count) % 2)[site]
    prognosis = 0.5 * severity + site_effect - rng.uniform(0, 0.7) * arm
    event_day = np.ceil(rng.exponential(700 * np.exp(-prognosis)))
    follow_up = np.minimum(event_day, rng.integers(200, 1500, row_count))
    enrolled = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(1100, size=row_count), "D")
    age, stay = rng.integers(30, 90, row_count), 1 + rng.poisson(5 * np.exp(prognosis / 2))
    table = pd.DataFrame(
        {
            "id": np.arange(row_count),
            "site": [f"S{index}" for index in site],
            "arm": arm,
            "age": age,
            "sex": rng.choice(["F", "M"], row_count),
            "severity": severity.round(2),
            "marker": np.where(rng.random(row_count) < 0.15, np.nan, rng.lognormal(site_effect, 1)),
            "born": enrolled - pd.to_timedelta(365 * age + rng.integers(365, size=row_count), "D"),
            "enrolled": enrolled.strftime("%Y-%m-%d"),
            "year": enrolled.year,
            "discharged": enrolled + pd.to_timedelta(stay, "D"),
            "stay_days": stay,
            "days_since_diagnosis": np.ceil(rng.exponential(300, row_count)),
            "operation_minutes": rng.gamma(9, 10, row_count).round(),
            "previous_admissions": rng.poisson(np.exp(severity / 3)),
            "side_effects": rng.poisson(0.3 + arm),
            "dose": arm * rng.choice([10, 20, 40], row_count),
        }
    )
    roles = _build_roles("arm", 0, "outcome", "", id="id", randomised=design != "observational")
    roles["covariates"] = ["age", "sex", "severity", "marker", "previous_admissions"]
    if design == "cluster trial" or rng.random() < 0.5:
        roles["cluster"] = "site"
    match rng.choice(["score", "binary", "count", "censored"]):
        case "score":
            table["outcome"] = (50 + 5 * prognosis + rng.normal(0, 8, row_count)).round(1)
        case "binary":
            table["outcome"] = 1 * (rng.random(row_count) < expit(prognosis - 0.7))
        case "count":
            table["outcome"] = rng.poisson(2 * np.exp(prognosis))
        case _:
            table["outcome"], table["days"] = 1 * (event_day <= follow_up), follow_up
            table["last_contact"] = enrolled + pd.to_timedelta(follow_up, "D")
            table["days_on_drug"] = np.minimum(follow_up, rng.integers(30, 400, row_count))
            roles |= {"event": 1, "time": "days", "horizon": 365}
    return table, roles


def find_refusal(table: pd.DataFrame, roles: Roles) -> str | None:
    try:
        Study(table, **roles)
    except InputError as error:
        return str(error)
    return None
