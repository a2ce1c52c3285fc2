"""Shared helpers of the decision commands: price and weight options, and alternative fits."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from typing import TYPE_CHECKING

from ite_core._util.progress import scale_progress
from ite_core.cli.terminal import show_progress_bar

if TYPE_CHECKING:
    from ite_core.decision.population.economics import Economics
    from ite_core.model import Model
    from ite_core.study.study import Study


def add_utility_options(parser: ArgumentParser, prices: bool = True) -> None:
    add = parser.add_argument
    add("--wtp", type=float, metavar="N", help="willingness to pay for one unit of health")
    add_repeatable = partial(add, type=_parse_named_number, action="append", default=[])
    add_repeatable(
        "--weight", metavar="OUTCOME=N", help="against the main outcome; may be repeated"
    )
    if prices:
        add_repeatable("--price", metavar="ARM=N", help="add to an arm's cost; may be repeated")


def _parse_named_number(text: str) -> tuple[str, float]:
    name, _, amount = text.rpartition("=")
    try:
        return name, float(amount)
    except ValueError:
        raise ArgumentTypeError("write a name and a number, such as Drug=500") from None


def build_economics(model: Model, arguments: Namespace) -> Economics:
    from ite_core.decision.population.economics import appraise

    return appraise(model, arguments.wtp, dict(arguments.price), dict(arguments.weight))


def fit_alternative_models(model: Model, study: Study) -> list[Model]:
    from ite_core.fitting import fit, list_comparison_fits

    fits, settings = (
        list_comparison_fits(model.estimator, model.seed),
        {model.estimator: model.settings},
    )
    with show_progress_bar() as progress:
        return [
            fit(
                study,
                name,
                seed,
                settings.get(name),
                scale_progress(progress, index / len(fits), (index + 1) / len(fits)),
            )
            for index, (name, seed) in enumerate(fits)
        ]
