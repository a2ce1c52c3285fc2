"""The bundled studies of real patients. data/README.md gives their sources and terms."""

import numpy as np
import pandas as pd

from ite_core._util.resources import DATA_DIRECTORY
from ite_core.study.setup import About
from ite_core.study.study import Study

LINDNER_COVARIATES = {
    "female": "Female",
    "height": "Height",
    "diabetic": "Diabetes",
    "acutemi": "Heart attack in the past 7 days",
    "ejecfrac": "Ejection fraction",
    "ves1proc": "Vessels treated",
    "stent": "Stent placed",
}
INDOMETHACIN_COVARIATES = {
    "age": "Age",
    "gender": "Sex",
    "risk": "Pancreatitis risk score",
    "sod": "Sphincter of Oddi dysfunction",
    "pep": "Earlier pancreatitis after ERCP",
    "recpanc": "Recurrent pancreatitis",
    "difcan": "Difficult cannulation",
    "precut": "Precut sphincterotomy",
    "psphinc": "Pancreatic sphincterotomy",
    "bsphinc": "Biliary sphincterotomy",
    "paninj": "Contrast injected into the pancreas",
    "pdstent": "Pancreatic duct stent",
    "train": "Trainee involved",
}


def load_lindner() -> Study:
    source = pd.read_csv(DATA_DIRECTORY / "studies" / "lindner.csv.gz")
    flags = source[["female", "diabetic", "acutemi", "stent"]]
    table = source[list(LINDNER_COVARIATES)].assign(
        **{name: np.where(flag, "Yes", "No") for name, flag in flags.items()},
        ejecfrac=source.ejecfrac.mask(source.ejecfrac == 0),
        arm=np.where(source.abcix, "Abciximab", "Usual care"),
        died=np.where(source.lifepres == 0, "Yes", "No"),
        cardbill=source.cardbill,
    )
    about = About(
        title="Abciximab during coronary intervention (Lindner)",
        description="996 real patients, not randomised. With 26 deaths, effects on survival for "
        "single patients are very uncertain. Death cuts cost short. The reference price values a "
        "death averted at 11.6 life years of $50,000 each.",
        credit="Kereiakes DJ, Obenchain RL, Barber BL, et al. Abciximab provides cost-effective "
        "survival advantage in high-volume interventional practice. Am Heart J 2000;140:603-610.",
        terms="From the R package twang (GPL-3); the same values are in LocalControl (Apache-2.0). "
        "Changed: codes relabelled, life years recoded as death, and seven ejection fractions of "
        "0 read as unknown.",
        labels=LINDNER_COVARIATES
        | {"arm": "Treatment", "died": "Death within six months", "cardbill": "Cardiac care cost"},
        units={"height": "cm", "ejecfrac": "%"},
        currency="$",
        reference_price=580_000.0,
        perspective="Billed cardiac care",
        horizon="6 months",
        price_year="1998",
    )
    return Study(
        table,
        treatment="arm",
        comparator="Usual care",
        outcome="died",
        event="Yes",
        better="lower",
        cost="cardbill",
        covariates=list(LINDNER_COVARIATES),
        about=about,
    )


def load_indomethacin() -> Study:
    source = pd.read_csv(DATA_DIRECTORY / "studies" / "indo_rct.csv.gz")
    table = source[["id", *INDOMETHACIN_COVARIATES, "rx", "outcome"]]
    # The source writes labels as "0_no" and "1_yes".
    labels = {
        name: column.str[2:].str.capitalize() for name, column in table.select_dtypes("str").items()
    }
    about = About(
        title="Indomethacin to prevent pancreatitis after ERCP",
        description="602 real patients at high risk, randomised to rectal indomethacin or placebo "
        "after endoscopic retrograde cholangiopancreatography (ERCP). No costs were published.",
        credit="Elmunzer BJ, et al. A randomized trial of rectal indomethacin to prevent post-ERCP "
        "pancreatitis. N Engl J Med 2012;366:1414-1422.",
        terms="MIT licence, copyright 2021 medicaldata authors. Changed: a selection of columns, "
        "with labels reworded.",
        labels=INDOMETHACIN_COVARIATES
        | {"id": "Patient", "rx": "Treatment", "outcome": "Pancreatitis after ERCP"},
        units={"age": "years"},
    )
    return Study(
        table.assign(**labels),
        treatment="rx",
        comparator="Placebo",
        outcome="outcome",
        event="Yes",
        better="lower",
        id="id",
        allocation=0.5,
        covariates=list(INDOMETHACIN_COVARIATES),
        about=about,
    )
