"""Set-up assistance for the design arguments: candidate columns, and plain-language summaries."""

import re
from collections.abc import Iterable

from ite_core._util.text import join_names
from ite_core.study.setup import Setup
from ite_core.tables.kinds import tokenise_name

# Each pattern must match one token of a column's name. "weight" alone is usually body weight.
_TOKEN_PATTERNS = {
    "entry": ["entry|truncation"],
    "treatment_time": ["wait|waiting|delay"],
    "strata": ["stratum|strata|strat|period"],
    "trial": ["trial|study"],
    "sample_weight": ["sample|sampling|survey|design", "weights?|wt|wgt"],
}
_POPULATION_SENTENCES = {
    "treated": "Averages are for the patients who were treated.",
    "overlap": "Averages are for the overlap population: patients who could have had any arm.",
}


def suggest_design_columns(names: Iterable[str]) -> dict[str, str]:
    """Find the columns whose names suggest a design argument. No role is assigned from this.

    Parameters
    ----------
    names : iterable of str
        The names of a table's columns.

    Returns
    -------
    dict of str to str
        The first matching column for each argument of `Study` that has one.
    """
    suggestions: dict[str, str] = {}
    for name in names:
        tokens = tokenise_name(name)
        for argument, patterns in _TOKEN_PATTERNS.items():
            if all(any(re.fullmatch(pattern, token) for token in tokens) for pattern in patterns):
                suggestions.setdefault(argument, name)
    return suggestions


def describe_design(setup: Setup) -> list[str]:
    """Return one sentence for each design argument that `setup` uses."""

    def quote_column(name: str) -> str:
        return f"“{setup.get_label(name)}”"

    sentences = []
    if setup.entry:
        sentences.append(f"Patients are at risk only from {quote_column(setup.entry)} onwards.")
    if setup.treatment_time and setup.landmark is not None:
        sentences.append(
            f"Treatment began at {quote_column(setup.treatment_time)}. Only patients still at risk "
            f"at the landmark, {setup.landmark:,g}, are compared, by their arm at that time."
        )
    if setup.strata:
        strata = join_names([*map(quote_column, setup.strata)])
        sentences.append(f"Every comparison is adjusted for {strata}.")
    if setup.trial:
        sentences.append(f"Effects may differ between the trials in {quote_column(setup.trial)}.")
    if setup.sample_weight:
        sentences.append(f"Averages are weighted by {quote_column(setup.sample_weight)}.")
    if setup.population in _POPULATION_SENTENCES:
        sentences.append(_POPULATION_SENTENCES[setup.population])
    return sentences
