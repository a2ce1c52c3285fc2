"""Export of uncertainty draws in the format of the R packages BCEA and dampack."""

import io
import zipfile

import pandas as pd

from ite_core.decision.population.economics import Economics
from ite_core.errors import InputError
from ite_core.exports import to_csv
from ite_core.model import Model
from ite_core.reporting.text.family_display import get_family_display
from ite_core.reporting.text.horizon import describe_horizon_limit
from ite_core.study.overview import format_design

_README_TEMPLATE = """\
{title}: {design} study, model {identity}. For research use only.

A row is one joint draw of the means for {population}.
A column is an arm, the comparator first.
{horizon}

effects.csv: {effect}, so that higher is better.
costs.csv: cost, with these prices added by arm: {prices}.

In R:
  e <- read.csv("effects.csv", check.names = FALSE)
  k <- read.csv("costs.csv", check.names = FALSE)
  BCEA::bcea(as.matrix(e), as.matrix(k), ref = 2, interventions = names(e), Kmax = {highest:.15g})
  dampack::make_psa_obj(cost = k, effectiveness = e, strategies = names(e))
"""


def build_draws_archive(model: Model, economics: Economics) -> bytes:
    """Return a zip of effects, costs and a README. Both packages need higher to be better."""
    if not economics.has_cost:
        raise InputError("This study has no cost, so it has no cost-effectiveness draws to export.")
    main, utility = model.targets.main, economics.utility
    effects, costs = economics.draws @ utility.health, economics.draws @ utility.cost
    effect_label = main.label
    if model.targets.secondary_outcomes:
        effect_label = f"net health, in units of {effect_label}"
    elif main.sign < 0:
        display = get_family_display(main)
        effects += display.reversal_origin
        effect_label = display.reversal_prefix + effect_label
    readme = _README_TEMPLATE.format(
        title=model.setup.about.title,
        design=format_design(model.setup),
        identity=model.identity,
        population=economics.averages.population,
        horizon=describe_horizon_limit(model),
        effect=effect_label,
        highest=economics.build_wtp_grid()[-1],
        prices=economics.prices.tolist(),
    )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README.txt", readme)
        for name, draws in (("effects.csv", effects), ("costs.csv", costs)):
            archive.writestr(name, to_csv(pd.DataFrame(draws, columns=model.arm_names)))
    return buffer.getvalue()
