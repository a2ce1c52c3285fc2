"""A reconstruction of the thesis's semi-synthetic cohort (its section 4.1)."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, ndtr

from ite_core._util.arrays import Floats
from ite_core.datasets import acic
from ite_core.datasets.simulation import Simulation
from ite_core.study.setup import About
from ite_core.study.study import Study

ARMS = ("Control", "Treated")
PRICE_OF_TREATMENT = 400  # alpha in equation 4.11


def simulate_thesis(
    seed: int = 0,
    effect_size: float = 2,
    confounding: tuple[float, float] = (3, -1),
    noise: float = 0.25,
) -> Simulation:
    """Draw arms, outcomes and costs for 4,302 real mothers and children.

    Parameters
    ----------
    seed
        The seed of the random number generator.
    effect_size
        The thesis's xi, which it sets to 0.33 or 2.
    confounding
        The thesis's kappa, which it sets to (0.5, 0) or (3, -1).
    noise
        The thesis's eta, which it sets to 0.25 or 1.25.

    Returns
    -------
    Simulation
        The study and its true means, shaped (patients, arms, targets).
    """
    rng = np.random.default_rng(seed)
    codebook = acic.load_codebook()
    x = acic.load_covariates().drop(index=codebook["not_in_2017"]).reset_index(drop=True)
    arm = (rng.random(len(x)) < _compute_propensity(x, confounding)).astype(int)
    means, noise_scale = _compute_response_surfaces(x, effect_size, confounding)
    noise_scale = noise * noise_scale
    errors = np.column_stack([rng.normal(size=len(x)), rng.exponential(size=len(x))])
    # Rounded, so that the last bit of a machine's sine does not change the study's digest.
    observed = (means[np.arange(len(x)), arm] + noise_scale * errors).round(3)
    covariates = _decode_columns(x, codebook["columns"])
    study = Study(
        covariates.assign(arm=np.array(ARMS)[arm], outcome=observed[:, 0], cost=observed[:, 1]),
        treatment="arm",
        comparator=ARMS[0],
        outcome="outcome",
        better="higher",
        cost="cost",
        covariates=list(covariates),
        about=_build_metadata(codebook["columns"]),
    )
    # The cost's exponential errors have a mean of one, which belongs to its expected value.
    return Simulation(study, means + noise_scale * [0, 1])


def _compute_propensity(x: pd.DataFrame, confounding: tuple[float, float]) -> Floats:
    """Return the 2017 contest's propensity, on standardised covariates: raw ones treat no one."""
    confounders = x[["x_1", "x_43"]]
    score = ((confounders - confounders.mean()) / confounders.std()).sum(axis=1) + 0.3 * (
        x.x_10 <= 0
    )
    return expit(-(confounding[0] * score.to_numpy() + confounding[1]))


def _compute_response_surfaces(
    x: pd.DataFrame, effect_size: float, confounding: tuple[float, float]
) -> tuple[Floats, Floats]:
    """Return means (patients, arms, targets) and noise scales, by equations 4.1 to 4.11."""
    logit = -(confounding[0] * (x.x_1 + x.x_43 + 0.3 * (x.x_10 - 1)) + confounding[1]).to_numpy()
    propensity = expit(logit)
    smoking, conditions = x.x_3 * (x.x_24 == "B"), x.x_14 - x.x_15
    baseline = np.column_stack([x.x_43 - np.sin(ndtr(propensity)), x.x_43 - log_expit(logit)])
    effect = np.column_stack(
        [
            effect_size * (smoking + conditions),
            PRICE_OF_TREATMENT - effect_size * (smoking + conditions.abs()),
        ]
    )
    noise_scale = (baseline + propensity[:, None] * effect).std(axis=0)
    return np.stack([baseline, baseline + effect], axis=1), noise_scale


def _decode_columns(x: pd.DataFrame, columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            entry["name"]: x[code].astype(str).map(entry["levels"])
            if "levels" in entry
            else x[code]
            for code, entry in columns.items()
        }
    )


def _build_metadata(columns: dict[str, Any]) -> About:
    return About(
        title="The thesis's semi-synthetic cohort",
        description="4,302 real mothers and children, with a simulated treatment, outcome and "
        "cost. It is a reconstruction from the thesis's equations. Treatment depends so strongly "
        "on age and bilirubin that about half have almost nobody like them in the other arm.",
        simulated=True,
        credit=acic.CREDIT,
        terms=f"{acic.TERMS} Changed: 500 rows left out, columns and levels renamed, and a "
        "simulated arm, outcome and cost added.",
        labels={entry["name"]: entry["label"] for entry in columns.values()}
        | {"arm": "Treatment", "outcome": "Outcome score", "cost": "Medical cost"},
        units={entry["name"]: entry["unit"] for entry in columns.values() if "unit" in entry}
        | {"outcome": "points"},
        currency="$",
        reference_price=100.0,
    )
