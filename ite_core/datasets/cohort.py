"""A simulated cohort with clinical covariates, in which the best arm depends on the patient."""

import numpy as np
import pandas as pd
from scipy.special import expit

from ite_core._util.arrays import Floats
from ite_core.datasets.simulation import Simulation
from ite_core.study.setup import About
from ite_core.study.study import Study

ARMS = ("Usual care", "New treatment")
SEVERITIES = ("Mild", "Moderate", "Severe")
MISSING_PROPORTIONS = {"bmi": 0.02, "hba1c": 0.06, "ldl": 0.04}

ABOUT = About(
    title="Simulated cohort",
    description="Invented patients with a long-term heart condition, followed for five years. "
    "Sicker patients are more often given the new treatment. It helps most in severe disease and "
    "diabetes, harms those with poor kidney function, and saves money in those often admitted.",
    simulated=True,
    credit="Simulated by ite_core. No real patient or treatment is described.",
    terms="MIT licence.",
    labels={
        "patient": "Patient",
        "age": "Age",
        "sex": "Sex",
        "severity": "Disease severity",
        "diabetes": "Diabetes",
        "smoking": "Smoking",
        "bmi": "Body mass index",
        "systolic": "Systolic blood pressure",
        "egfr": "Kidney function (eGFR)",
        "hba1c": "HbA1c",
        "ldl": "LDL cholesterol",
        "admissions": "Admissions in the past year",
        "medicines": "Regular medicines",
        "arm": "Treatment",
        "qalys": "Quality-adjusted life years",
        "cost": "Cost of care",
    },
    units={
        "age": "years",
        "bmi": "kg/m²",
        "systolic": "mmHg",
        "egfr": "mL/min/1.73 m²",
        "hba1c": "%",
        "ldl": "mmol/L",
        "qalys": "QALYs",
    },
    currency="$",
    reference_price=50_000.0,
    perspective="Health system",
    horizon="5 years",
    discounting="None",
)


def simulate_cohort(patients: int = 4000, seed: int = 0) -> Simulation:
    """Simulate a confounded two-arm cohort with good overlap, QALYs and a skewed cost.

    Parameters
    ----------
    patients
        The number of patients.
    seed
        The seed of the random number generator.

    Returns
    -------
    Simulation
        The study and its true means, shaped (patients, arms, targets).
    """
    rng = np.random.default_rng(seed)
    covariates = _draw_covariates(patients, rng)
    truth = np.stack(
        [_compute_expected_qalys(covariates), _compute_expected_costs(covariates)], axis=-1
    )
    arm = (rng.random(patients) < _compute_propensity(covariates)).astype(int)
    qalys, cost = truth[np.arange(patients), arm].T
    table = covariates.assign(
        # Missing completely at random, and only in covariates that neither confound nor modify.
        **{
            name: covariates[name].mask(rng.random(patients) < proportion)
            for name, proportion in MISSING_PROPORTIONS.items()
        },
        arm=np.array(ARMS)[arm],
        qalys=(qalys + rng.normal(0, 0.25, patients)).round(3),
        cost=(cost * rng.gamma(25, 1 / 25, patients)).round(),
    )
    table.insert(0, "patient", [f"P{number:04}" for number in range(1, patients + 1)])
    study = Study(
        table,
        treatment="arm",
        comparator=ARMS[0],
        outcome="qalys",
        better="higher",
        cost="cost",
        id="patient",
        covariates=list(covariates),
        about=ABOUT,
    )
    return Simulation(study, truth)


def _draw_covariates(patient_count: int, rng: np.random.Generator) -> pd.DataFrame:
    age = (35 + 57 * rng.beta(3.2, 2.8, patient_count)).round()
    decades = (age - 65) / 10
    bmi = rng.lognormal(np.log(28), 0.15, patient_count).clip(17, 50).round(1)
    diabetes = rng.random(patient_count) < expit(-0.9 + 0.12 * (bmi - 28) + 0.2 * decades)
    severity = np.digitize(rng.normal(0.3 * decades + 0.3 * diabetes), [-0.3, 0.85])
    egfr = rng.normal(72 - 8 * decades - 7 * diabetes, 17)
    hba1c = np.where(
        diabetes, 6 + rng.gamma(3, 0.55, patient_count), rng.normal(5.5, 0.3, patient_count)
    )
    return pd.DataFrame(
        {
            "age": age,
            "sex": rng.choice(["Female", "Male"], patient_count, p=[0.46, 0.54]),
            "severity": np.array(SEVERITIES)[severity],
            "diabetes": np.where(diabetes, "Yes", "No"),
            "smoking": rng.choice(
                ["Never", "Former", "Current"], patient_count, p=[0.45, 0.37, 0.18]
            ),
            "bmi": bmi,
            "systolic": rng.normal(134 + 4 * decades + 0.6 * (bmi - 28), 15).round(),
            "egfr": egfr.clip(15, 125).round(),
            "hba1c": hba1c.round(1),
            "ldl": rng.lognormal(np.log(2.9), 0.27, patient_count).round(1),
            "admissions": rng.poisson(0.45 + 0.5 * severity).clip(max=6),
            "medicines": rng.poisson(3 + severity + 1.5 * diabetes + 0.4 * decades),
        }
    )


def _compute_risk_factors(
    covariates: pd.DataFrame,
) -> tuple[pd.Series, pd.Series, pd.Series, pd.Series]:
    """Return decades over 65, severity from -1 to 1, diabetes, and kidney failure from 0 to 1."""
    return (
        (covariates.age - 65) / 10,
        covariates.severity.map({name: index - 1 for index, name in enumerate(SEVERITIES)}),
        covariates.diabetes == "Yes",
        expit((48 - covariates.egfr) / 7),
    )


def _compute_propensity(covariates: pd.DataFrame) -> Floats:
    decades, severity, diabetes, kidney_failure = _compute_risk_factors(covariates)
    severity_score = 0.55 * severity + 0.4 * diabetes + 0.2 * covariates.admissions
    return expit(severity_score - 0.2 * decades - 0.5 * kidney_failure - 0.2).to_numpy()


def _compute_expected_qalys(covariates: pd.DataFrame) -> Floats:
    decades, severity, diabetes, kidney_failure = _compute_risk_factors(covariates)
    comorbidity_loss = (
        0.3 * severity + 0.18 * diabetes + 0.3 * kidney_failure + 0.07 * covariates.admissions
    )
    smoking_loss = covariates.smoking.map({"Never": 0, "Former": 0.06, "Current": 0.2})
    biomarker_loss = (
        0.003 * (covariates.systolic - 134)
        + 0.008 * (covariates.bmi - 28)
        + 0.02 * (covariates.ldl - 3)
    )
    comparator_mean = (
        3.3
        + 0.05 * (covariates.sex == "Female")
        - 0.17 * decades
        - comorbidity_loss
        - smoking_loss
        - biomarker_loss
    )
    gain = 0.2 + 0.15 * severity + 0.18 * diabetes - 0.05 * decades - 0.55 * kidney_failure
    return np.column_stack([comparator_mean, comparator_mean + gain])


def _compute_expected_costs(covariates: pd.DataFrame) -> Floats:
    decades, severity, diabetes, kidney_failure = _compute_risk_factors(covariates)
    log_cost_ratio = 0.2 * severity + 0.15 * diabetes + 0.25 * kidney_failure + 0.06 * decades
    comparator_mean = (
        11_000 * np.exp(log_cost_ratio + 0.02 * covariates.medicines) + 6500 * covariates.admissions
    )
    extra_cost = 8500 + 4000 * kidney_failure + 1500 * diabetes - 4000 * covariates.admissions
    return np.column_stack([comparator_mean, comparator_mean + extra_cost])
