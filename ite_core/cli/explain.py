"""Say why one patient's figure differs from the average."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ite_core.cli.inputs import add_table_options, read_joined_table
from ite_core.cli.terminal import strip_unprintable
from ite_core.cli.utility_options import add_utility_options
from ite_core.errors import InputError

if TYPE_CHECKING:
    from ite_core.explain.explanation import Explanation
    from ite_core.model import Model


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    parser.add_argument("file", type=Path, help="a table with the model's covariates")
    add_table_options(parser)
    parser.add_argument("--row", type=int, metavar="N", help="the patient, counting from 1")
    parser.add_argument(
        "--target",
        default="outcome",
        help=(
            "outcome (default), another outcome's name, cost, net-health or net-benefit; add "
            "-arm or -comparator for one side"
        ),
    )
    parser.add_argument(
        "--method", default="gmm-lime", help="gmm-lime (default), lime, shap or gmm-lime-thesis"
    )
    parser.add_argument("--arm", help="needed with more than two arms")
    add_utility_options(parser, prices=False)
    parser.add_argument("--samples", type=int, default=1500, metavar="N", help="default: 1500")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument("--json", action="store_true", help="everything, as JSON")


def run(arguments: Namespace) -> None:
    from ite_core.model import load
    from ite_core.study.overview import format_design

    model = load(arguments.model)
    table = read_joined_table(arguments.file, arguments, model.setup.steps, patients=True)
    row = 1 if arguments.row is None and len(table) == 1 else arguments.row
    if row is None or not 1 <= row <= len(table):
        raise InputError(f"Say which patient to explain with --row, from 1 to {len(table):,}.")
    explanation = model.explain(
        table.iloc[[row - 1]],
        arguments.target,
        arguments.method,
        arguments.seed,
        arm=arguments.arm,
        wtp=arguments.wtp,
        weights=dict(arguments.weight),
        samples=arguments.samples,
    )
    if arguments.json:
        print(json.dumps(explanation.to_dict() | {"design": format_design(model.setup)}, indent=2))
    else:
        heading = f"Model {model.identity}: {format_design(model.setup)} study."
        print("\n".join(map(strip_unprintable, [heading, *format_explanation(model, explanation)])))


def format_explanation(model: Model, explanation: Explanation) -> list[str]:
    from ite_core.explain.explanation import CAUTION
    from ite_core.reporting.text.explanations import METHOD_NAMES, ExplanationFormatter

    wording = ExplanationFormatter(model, explanation.target)
    lines = [wording.describe_prediction(explanation), *explanation.notes]
    if explanation.is_drawable:
        decimals, contributions = (
            wording.compute_decimals(explanation) + 1,
            explanation.top(len(explanation.labels)),
        )
        rows = [(wording.format_with_unit(explanation.baseline, decimals), "The model's average")]
        for name, amount in contributions.items():
            rows.append(
                (wording.format_with_unit(amount, decimals, signed=True), explanation.labels[name])
            )
        rows.append(
            (wording.format_with_unit(explanation.prediction, decimals), "People like this")
        )
        width = max(len(amount) for amount, _ in rows)
        lines += ["", *(f"  {amount:>{width}}  {label}" for amount, label in rows), ""]
    if explanation.is_answerable:
        lines.append(
            f"{METHOD_NAMES[explanation.method]}. {wording.describe_fidelity(explanation)}"
        )
    return [*lines, f"Status: {explanation.status}.", CAUTION]
