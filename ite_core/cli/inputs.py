"""The tables and set-ups that commands read, with any files that their steps join."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ite_core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from ite_core.analysis import StudyAnalysis
    from ite_core.model import Model
    from ite_core.tables.preparing.step import Step


def add_table_options(parser: ArgumentParser, is_training_study: bool = False) -> None:
    parser.add_argument("--sheet", help="the sheet of a workbook")
    parser.add_argument(
        "--join",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a second file that a step joins; repeatable",
    )
    if is_training_study:
        parser.add_argument(
            "--setup", type=Path, help="needed if the model omits identifiers or rare labels"
        )


def parse_missing_codes(entries: list[str]) -> dict[str, tuple[str, ...]]:
    """Parse each --missing COLUMN=A,B."""
    from ite_core._util.text import split_list

    by_column: dict[str, tuple[str, ...]] = {}
    for entry in entries:
        column, _, codes = entry.rpartition("=")
        if not column or not split_list(codes):
            raise InputError("Give --missing as a column and its codes, such as score=998,999.")
        by_column[column] = (*by_column.get(column, ()), *split_list(codes))
    return by_column


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from None


def read_joined_table(
    path: Path, arguments: Namespace, steps: Sequence[Step] = (), patients: bool = False
) -> pd.DataFrame:
    """Read `path`, and match each --join file to a step by name, or else in order."""
    from ite_core.tables.preparing import Join
    from ite_core.tables.preparing.pipeline import apply_joins
    from ite_core.tables.reading import read_patients, read_table

    names = dict.fromkeys(step.file for step in steps if isinstance(step, Join))
    if len(arguments.join) > len(names):
        raise InputError(f"The steps join {len(names)} of the {len(arguments.join)} --join files.")
    file_names = {file.name for file in arguments.join}
    unmatched_names = (name for name in names if name not in file_names)
    files = {
        file.name if file.name in names else next(unmatched_names): read_table(file)
        for file in arguments.join
    }
    return apply_joins(
        (read_patients if patients else read_table)(path, arguments.sheet), steps, files
    )


def read_study_analysis(model: Model, path: Path, arguments: Namespace) -> StudyAnalysis:
    from ite_core.analysis import StudyAnalysis
    from ite_core.study.setup_file import parse_setup
    from ite_core.study.study import Study

    table = read_joined_table(path, arguments, model.setup.steps)
    if arguments.setup:
        return StudyAnalysis(
            model, Study.from_setup(table, parse_setup(read_text(arguments.setup)))
        )
    return StudyAnalysis(model, table)
