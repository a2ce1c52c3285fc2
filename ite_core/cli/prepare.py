"""Run a set-up's steps on a table, and show what each does."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ite_core.cli.inputs import add_table_options, read_joined_table, read_text
from ite_core.cli.terminal import check_output_path, strip_unprintable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="the export, as it came")
    add_table_options(parser)
    parser.add_argument("--setup", type=Path, required=True, help="only its steps are read")
    parser.add_argument("--out", type=Path, metavar="CSV", help="also write the prepared table")


def run(arguments: Namespace) -> None:
    from ite_core._util.files import write_atomically
    from ite_core.exports import to_csv
    from ite_core.study.setup_file import parse_steps
    from ite_core.tables.preparing.pipeline import preview_steps

    check_output_path(arguments.out, arguments.file, arguments.setup, *arguments.join)
    steps = parse_steps(read_text(arguments.setup))
    prepared = preview_steps(read_joined_table(arguments.file, arguments, steps), steps)
    for number, effect in enumerate(prepared.effects, 1):
        lines = [f"{number}. {effect.step.describe()}"]
        lines += [effect.error_message] if effect.error_message else effect.lines()
        print(*map(strip_unprintable, lines), sep="\n   ")
    table = prepared.raise_on_error().table
    if arguments.out:
        write_atomically(arguments.out, to_csv(table).encode())
