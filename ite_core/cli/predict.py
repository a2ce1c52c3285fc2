"""Score new patients with a saved model."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ite_core.cli.inputs import add_table_options, read_joined_table
from ite_core.cli.terminal import check_output_path, print_to_stderr
from ite_core.cli.utility_options import add_utility_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    parser.add_argument("file", type=Path, help="a table with the model's covariates")
    add_table_options(parser)
    add_utility_options(parser, prices=False)
    parser.add_argument("--out", type=Path, metavar="CSV", help="default: standard output")


def run(arguments: Namespace) -> None:
    from ite_core._util.files import write_atomically
    from ite_core.exports import to_csv
    from ite_core.model import load
    from ite_core.reporting.writers.prediction_table import build_prediction_table

    check_output_path(arguments.out, arguments.file, arguments.model, *arguments.join)
    model = load(arguments.model)
    table = read_joined_table(arguments.file, arguments, model.setup.steps, patients=True)
    for notice in table.attrs.get("notices", []):
        print_to_stderr(f"notice: {notice}")
    text = to_csv(build_prediction_table(model, table, arguments.wtp, dict(arguments.weight)))
    if arguments.out:
        write_atomically(arguments.out, text.encode())
    else:
        sys.stdout.write(text)
