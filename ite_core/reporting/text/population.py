"""The statement that leads a conclusion when trimming has changed the population."""

from ite_core._util.text import join_names
from ite_core.decision.reliability import is_population_shifted
from ite_core.model import Model

_MAX_NAMED_COVARIATES = 3


def describe_population_shift(model: Model) -> list[str]:
    """Return one statement if the averages' population is unlike the declared one, else none."""
    if not is_population_shifted(model):
        return []
    averages = model.evidence.averages
    scope = averages.scope
    declared = "all the treated" if scope.population == "treated" else "the whole study"
    names = [f"“{name}”" for name in scope.shifted_covariates[:_MAX_NAMED_COVARIATES]]
    difference = f" Those left out differ most in {join_names(names)}." if names else ""
    return [
        f"These results do not describe {declared}: they leave out "
        f"{averages.excluded_fraction:.0%}, and are for {averages.population}.{difference}"
    ]
