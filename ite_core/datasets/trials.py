"""The bundled studies with a harm to weigh or a censored time. data/README.md gives their terms."""

import pandas as pd

from ite_core._util.resources import DATA_DIRECTORY
from ite_core.outcomes.outcome import Outcome
from ite_core.study.setup import About
from ite_core.study.study import Study

IST_COVARIATES = {
    "AGE": "Age",
    "SEX": "Sex",
    "RDELAY": "Time since the stroke began",
    "RCONSC": "Consciousness",
    "RSBP": "Systolic blood pressure",
    "RATRIAL": "Atrial fibrillation",
    "STYPE": "Stroke syndrome",
    "RVISINF": "Infarct seen on CT",
    "RASP3": "Aspirin in the past 3 days",
    "RXASP": "Also given aspirin",
}
GBSG_COVARIATES = {
    "age": "Age",
    "meno": "Past the menopause",
    "size": "Tumour size",
    "grade": "Tumour grade",
    "nodes": "Positive lymph nodes",
    "pgr": "Progesterone receptors",
    "er": "Oestrogen receptors",
}
_YES_OR_NO = {"Y": "Yes", "N": "No", 1: "Yes", 0: "No"}
_IST_LABELS = {
    "SEX": {"F": "Female", "M": "Male"},
    "RCONSC": {"F": "Alert", "D": "Drowsy", "U": "Unconscious"},
    "STYPE": {
        "TACS": "Total anterior",
        "PACS": "Partial anterior",
        "LACS": "Lacunar",
        "POCS": "Posterior",
        "OTH": "Other",
    },
    "heparin": {"Y": "Heparin", "N": "No heparin"},
} | dict.fromkeys(("RATRIAL", "RVISINF", "RASP3", "RXASP", "isch14", "bleed14"), _YES_OR_NO)


def load_stroke() -> Study:
    source = pd.read_csv(DATA_DIRECTORY / "studies" / "ist.csv.gz")
    table = source.assign(
        **{name: source[name].map(labels) for name, labels in _IST_LABELS.items()}
    )
    about = About(
        title="Heparin after an ischaemic stroke (IST)",
        description="19,435 real patients, randomised to heparin or none for 14 days, and "
        "separately to aspirin or none. Heparin prevents some further strokes and causes some "
        "bleeds. A bleed is a haemorrhagic stroke, or one elsewhere that was transfused or fatal.",
        credit="Sandercock PAG, Niewada M, Członkowska A. The International Stroke Trial database. "
        "Trials 2011;12:101.",
        terms="Released for public use by its investigators; this copy is from the R package "
        "RESIDE (GPL-3 or later). Changed: a selection of columns with labels reworded, the doses "
        "of heparin merged, and each outcome merged from two.",
        labels=IST_COVARIATES
        | {"heparin": "Treatment", "isch14": "Another ischaemic stroke", "bleed14": "Major bleed"},
        units={"AGE": "years", "RDELAY": "hours", "RSBP": "mmHg"},
        horizon="14 days",
    )
    return Study(
        table,
        treatment="heparin",
        comparator="No heparin",
        outcome="isch14",
        event="Yes",
        better="lower",
        others=[Outcome("bleed14", better="lower", event="Yes")],
        allocation=0.5,
        covariates=list(IST_COVARIATES),
        about=about,
    )


def load_breast_cancer() -> Study:
    source = pd.read_csv(DATA_DIRECTORY / "studies" / "gbsg.csv.gz")
    table = source.assign(
        meno=source.meno.map(_YES_OR_NO),
        hormon=source.hormon.map({0: "No hormonal therapy", 1: "Hormonal therapy"}),
    )
    about = About(
        title="Hormonal therapy for breast cancer (GBSG)",
        description="686 real patients with positive lymph nodes, followed for up to seven years "
        "by the German Breast Cancer Study Group. Over a third were censored before five years. "
        "The data do not say who was randomised, so the study is analysed as observational.",
        credit="Royston P, Altman DG. External validation of a Cox prognostic model: principles "
        "and methods. BMC Med Res Methodol 2013;13:33.",
        terms="From the R package survival (LGPL-2 or later). Changed: codes relabelled.",
        labels=GBSG_COVARIATES
        | {"pid": "Patient", "hormon": "Treatment"}
        | {"status": "Recurrence or death", "rfstime": "Follow-up"},
        units={"age": "years", "size": "mm", "pgr": "fmol/l", "er": "fmol/l"},
        horizon="5 years",
    )
    return Study(
        table,
        treatment="hormon",
        comparator="No hormonal therapy",
        outcome="status",
        event=1,
        time="rfstime",
        time_unit="days",
        horizon=1826,
        better="lower",
        id="pid",
        covariates=list(GBSG_COVARIATES),
        about=about,
    )
