"""Save a copy of a model whose averages describe a local caseload."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ite_core.cli.inputs import add_table_options, read_joined_table
from ite_core.cli.terminal import check_output_path, print_sections, print_to_stderr


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path)
    add("file", type=Path, help="a table with the model's covariates, one row per patient")
    add_table_options(parser)
    add("--name", required=True, help="what reports call this caseload")
    add("--out", type=Path, metavar="MODEL", required=True, help="where to save the new model")


def run(arguments: Namespace) -> None:
    from ite_core.model import load
    from ite_core.reporting.sections.caseload import build_caseload_section

    check_output_path(arguments.out, arguments.file, arguments.model, *arguments.join)
    model = load(arguments.model)
    table = read_joined_table(arguments.file, arguments, model.setup.steps, patients=True)
    for notice in table.attrs.get("notices", []):
        print_to_stderr(f"notice: {notice}")
    standardised = model.standardise(table, arguments.name)
    standardised.save(arguments.out)
    print_sections([build_caseload_section(standardised)])
