"""Patient-independent descriptions of a model's intended use and limitations."""

from ite_core._util.text import join_names
from ite_core.decision.population.horizon import get_horizon_label
from ite_core.effects.heterogeneity import THROUGH_RISK
from ite_core.model import Model
from ite_core.outcomes.target import Target
from ite_core.reporting.text.family_display import get_family_display
from ite_core.reporting.text.units import format_arm_names
from ite_core.reporting.text.validation_history import describe_validation_history
from ite_core.study.landmark_text import describe_landmark_period, describe_landmark_population
from ite_core.study.overview import format_design

_NEW_SETTING_NOTE = (
    "Figures are for a new setting, so their intervals include how much the trials' results differ."
)


def get_question(model: Model) -> str:
    return model.card.question if model.card else model.setup.about.title


def describe_purpose(model: Model) -> dict[str, str]:
    """Return the population, options, outcome and evidence lines, keyed by heading."""
    setup, arm_names = model.setup, format_arm_names(model)
    follow_up = f"; follow-up {setup.about.horizon}" if setup.about.horizon else ""
    test, heterogeneity_text = (
        model.evidence.heterogeneity[model.targets.main.index],
        "one shared effect",
    )
    if test.differs == THROUGH_RISK:
        heterogeneity_text = "the effect differs with the patient's baseline"
    elif test.personalised:
        heterogeneity_text = "individual differences validated"
    landmark_text = describe_landmark_population(model.blueprint)
    period_text = describe_landmark_period(model.blueprint)
    return {
        "For": model.card.eligibility if model.card else "Patients like those in the study",
        **({"Landmark": f"{landmark_text} {period_text}"} if landmark_text else {}),
        "Options": f"{join_names(arm_names[1:], 'or')}, against {arm_names[0]}",
        "Outcome": ". ".join(map(_describe_direction, model.targets.health)) + follow_up,
        "Evidence": (
            f"{model.evidence.averages.patients:,} patients; {format_design(setup)}; "
            f"{heterogeneity_text}"
        ),
    }


def _describe_direction(target: Target) -> str:
    return f"{target.label}; {get_family_display(target).better_word} is better"


def describe_cost_basis(model: Model) -> str:
    """Describe the costs' perspective, horizon and price year."""
    about = model.setup.about
    year = f" Prices of {about.price_year}." if about.price_year else ""
    return (
        f"Whose cost: {about.perspective or 'not provided'}. "
        f"Period: {get_horizon_label(model) or 'not provided'}.{year}"
    )


def describe_excluded_harms(model: Model) -> str:
    if model.card:
        return f"Harms not included: {model.card.harms}"
    if model.targets.secondary_outcomes:
        return "Any other benefits and harms are not included."
    return "Side effects and other harms are not included."


def list_limitations(model: Model) -> list[str]:
    setup = model.setup
    simulated = "The data are simulated: these figures say nothing about any real patient."
    observational = (
        "The study is observational: differences between patients that it did not record may "
        "explain part or all of an effect."
    )
    return [
        *([simulated] if setup.about.simulated else []),
        *([] if setup.randomised else [observational]),
        "Figures are averages for people like this, with 95% intervals, not one person's result.",
        f"The average patient stands for {model.evidence.averages.population}.",
        *([_NEW_SETTING_NOTE] if setup.trial else []),
        describe_excluded_harms(model),
        describe_validation_history(model),
        "For research use. It offers options and does not replace clinical judgement.",
    ]


def describe_version(model: Model) -> str:
    card = model.card
    if not card:
        return f"Model {model.identity}, fitted {model.created}, not locked"
    review = f", review by {card.review_date}" if card.review_date else ""
    identity = f"(model {model.identity}), card {card.identity}"
    return f"Version {card.version} {identity}, fitted {model.created}{review}"
