"""Serialisation of a study: its source table in Parquet, its set-up and its blueprint."""

import io
import json
from pathlib import Path

import pandas as pd

from ite_core.errors import InputError
from ite_core.migrations.studies import restore_digest, restore_study
from ite_core.migrations.version_1.cells import convert_version_1_cells
from ite_core.storage import archive
from ite_core.study.blueprint import Blueprint
from ite_core.study.setup_file import dump_setup, parse_setup
from ite_core.study.study import Study
from ite_core.tables.cells import to_text
from ite_core.workspace.collection import Entry

BLUEPRINT_FILE = "blueprint.zip"


def serialise_study(study: Study) -> dict[str, bytes]:
    """Return the content of each of a saved study's files, by file name."""
    # Parquet requires unique names and one type per column, and drops numeric categorical dtypes.
    table = study.source.set_axis([*map(str, range(study.source.shape[1]))], axis=1)
    columns = [
        {"name": str(name), "category": isinstance(dtype, pd.CategoricalDtype)}
        for name, dtype in study.source.dtypes.items()
    ]
    converted_columns = {
        name: _coerce_to_single_dtype(column)
        for name, column in table.select_dtypes(exclude=["number", "bool", "str"]).items()
    }
    return {
        "table.parquet": table.assign(**converted_columns).to_parquet(),
        "columns.json": json.dumps(columns).encode(),
        "setup.json": dump_setup(study.setup).encode(),
        BLUEPRINT_FILE: archive.to_bytes(study.blueprint),
    }


def _coerce_to_single_dtype(column: pd.Series) -> pd.Series:
    column = column.astype(object).infer_objects()
    return to_text(column) if column.dtype == object else column


def read_study(entry: Entry) -> Study:
    if not entry.is_intact():
        raise InputError(
            "The saved study is damaged: its files are not as they were saved. Upload it and save "
            "it again, or delete it."
        )
    blueprint = archive.read_record(entry.folder / BLUEPRINT_FILE, Blueprint)
    study = restore_study(read_source_table(entry.folder), blueprint)
    restore_digest(study, entry.details["digest"])
    return study


def read_source_table(directory: Path) -> pd.DataFrame:
    table = pd.read_parquet(io.BytesIO((directory / "table.parquet").read_bytes()))
    columns = json.loads((directory / "columns.json").read_bytes())
    categories = {
        str(index): "category" for index, column in enumerate(columns) if column["category"]
    }
    table = table.astype(categories).set_axis([column["name"] for column in columns], axis=1)
    setup = (directory / "setup.json").read_text("utf-8")
    return (
        convert_version_1_cells(table, parse_setup(setup))
        if json.loads(setup)["version"] == 1
        else table
    )
