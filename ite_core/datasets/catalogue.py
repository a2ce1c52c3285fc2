"""The studies that ship with the product."""

from collections.abc import Callable
from dataclasses import dataclass

from ite_core._util.text import format_values
from ite_core.datasets import published, trials
from ite_core.datasets.cohort import simulate_cohort
from ite_core.datasets.thesis import simulate_thesis
from ite_core.errors import InputError
from ite_core.study.study import Study


@dataclass(frozen=True)
class BundledStudy:
    title: str
    description: str
    load: Callable[[], Study]


BUNDLED_STUDIES = {
    "simulated": BundledStudy(
        "Simulated cohort",
        (
            "Invented patients, some helped and some harmed. It shows health weighed against "
            "cost, and whom to fund."
        ),
        lambda: simulate_cohort().study,
    ),
    "stroke": BundledStudy(
        "Heparin after stroke",
        "A large real trial with a benefit and a harm: strokes prevented, against bleeds caused.",
        trials.load_stroke,
    ),
    "breast-cancer": BundledStudy(
        "Hormonal therapy in breast cancer",
        (
            "Real patients, followed for different lengths of time. It shows a survival curve "
            "for each option."
        ),
        trials.load_breast_cancer,
    ),
    "indomethacin": BundledStudy(
        "Indomethacin after endoscopy",
        (
            "A small real trial with no costs. It shows what one clear average effect means for "
            "one patient."
        ),
        published.load_indomethacin,
    ),
    "lindner": BundledStudy(
        "Abciximab (Lindner)",
        (
            "Real records with bills and only 26 deaths. It shows wide intervals, and what "
            "hidden confounding could do."
        ),
        published.load_lindner,
    ),
    "thesis": BundledStudy(
        "The thesis's cohort",
        (
            "Real covariates with a simulated treatment. The arms overlap poorly, so it shows "
            "where a model cannot say."
        ),
        lambda: simulate_thesis().study,
    ),
}
STUDY_NAMES = tuple(BUNDLED_STUDIES)


def load_study(name: str) -> Study:
    """Load a bundled study.

    Parameters
    ----------
    name
        "simulated", "stroke", "breast-cancer", "indomethacin", "lindner" or "thesis".

    Returns
    -------
    Study
        The study, with its column roles, labels and credits.

    Raises
    ------
    InputError
        If no bundled study is called `name`.
    """
    if name not in BUNDLED_STUDIES:
        raise InputError(
            f"No bundled study is called {name!r}. Choose one of {format_values(STUDY_NAMES)}."
        )
    return BUNDLED_STUDIES[name].load()
