"""A simulated registry that has the columns of any chosen design arguments."""

import numpy as np
import pandas as pd

DESIGN_ARGUMENTS = {
    "entry": {"entry": "joined"},
    "landmark": {"treatment_time": "wait", "landmark": 1.0},
    "strata": {"strata": ("period",)},
    "trial": {"trial": "source"},
    "sample_weight": {"sample_weight": "people"},
    "treated": {"population": "treated"},
    "overlap": {"population": "overlap"},
}


def simulate_registry(*designs, row_count=600, seed=0):
    """Return a table with no treatment effect, its plain arguments, and those of `designs`.

    The outcome is censored if a design needs a time, and is otherwise continuous.
    """
    rng = np.random.default_rng(seed)
    age = rng.normal(60, 10, row_count).round()
    death_time = rng.exponential(4 * np.exp((60 - age) / 40))
    years = np.minimum(death_time, rng.uniform(2, 9, row_count))
    is_treated = rng.random(row_count) < 0.5
    table = pd.DataFrame({"age": age, "smoker": rng.choice(["no", "yes"], row_count)})
    roles = {"treatment": "arm", "comparator": "Medical", "covariates": ["age", "smoker"]}
    if {"entry", "landmark"} & set(designs):
        table = table.assign(years=years.round(3) + 0.001, died=1 * (death_time == years))
        roles |= {"outcome": "died", "better": "lower", "event": 1, "time": "years", "horizon": 4.0}
    else:
        table["score"] = age / 10 + rng.normal(size=row_count)
        roles |= {"outcome": "score", "better": "higher"}
    if "landmark" in designs:
        wait = rng.uniform(0.05, 1.2, row_count).round(3)
        is_treated &= wait < years
        table["wait"] = np.where(is_treated, wait, np.nan)
    table["arm"] = np.where(is_treated, "Surgery", "Medical")
    if "strata" in designs:
        table["period"] = rng.integers(1, 4, row_count)
    if "trial" in designs:
        table["source"] = rng.choice(list("ABCDEF"), row_count)
        roles["randomised"] = True
    if "sample_weight" in designs:
        table["people"] = rng.uniform(1, 3, row_count).round(2)
    if "entry" in designs:
        table["joined"] = (rng.uniform(0, 2, row_count) * (rng.random(row_count) < 0.6)).round(3)
        table = table[table["joined"] < table["years"]]
    arguments = {name: value for key in designs for name, value in DESIGN_ARGUMENTS[key].items()}
    return table, roles, arguments
