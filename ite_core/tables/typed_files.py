"""Files that name and type their own columns: Parquet, SPSS, Stata and SAS."""

import io
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
import pyreadstat

from ite_core._util.text import format_values
from ite_core.tables import limits
from ite_core.tables.cells import convert_arrow_strings
from ite_core.tables.encoding import detect_encoding
from ite_core.tables.time_formats import convert_times, get_time_unit
from ite_core.tables.value_labels import build_scale_attrs, extract_scale

ValueLabels = dict[str, dict[object, str]]  # by column name, then by code

_BYTE_FOR_BYTE = "iso-8859-1"
_UNICODE_STATA = re.compile(rb"<stata_dta><header><release>(?!117)")
STATISTICAL_READERS: dict[str, Callable[..., Any]] = {
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".dta": pyreadstat.read_dta,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}


def read_parquet(data: bytes) -> pd.DataFrame:
    file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
    metadata = file.metadata
    limits.check_shape(metadata.num_rows, metadata.num_columns)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    limits.check_bytes(sum(group.total_byte_size for group in groups), unpacked=True)
    nested = [field.name for field in file.schema_arrow if pa.types.is_nested(field.type)]
    flat = [name for name in file.schema_arrow.names if name not in nested]
    _check_decompressed_size(data, metadata, flat)
    table = convert_arrow_strings(pd.read_parquet(io.BytesIO(data), columns=flat))
    named = [name for name in table.index.names if name is not None and name not in table]
    table = table.reset_index(named) if named else table
    notices = (
        [f"Left out {format_values(nested)}, whose cells hold several values."] if nested else []
    )
    table.attrs = {"notices": notices}
    return table.reset_index(drop=True)


def _check_decompressed_size(
    data: bytes, metadata: pyarrow.parquet.FileMetaData, names: list[str]
) -> None:
    """Parquet stores a repeated value once, so its own sizes can be far below those in memory."""
    size = 0
    file = pyarrow.parquet.ParquetFile(io.BytesIO(data), metadata=metadata, read_dictionary=names)
    for group_index in range(metadata.num_row_groups):
        group = metadata.row_group(group_index)
        for index in range(group.num_columns):
            chunk = group.column(index)
            if chunk.path_in_schema not in names:
                continue
            size += chunk.num_values * max(8, metadata.schema.column(index).length)
            limits.check_bytes(size, unpacked=True)
            if chunk.physical_type == "BYTE_ARRAY" and "DELTA" not in str(chunk.encodings):
                size += _count_text_bytes(
                    file.read_row_group(group_index, [chunk.path_in_schema])[0]
                )
    limits.check_bytes(size, unpacked=True)


def _count_text_bytes(column: pa.ChunkedArray) -> int:
    return sum(
        pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices), min_count=0).as_py()
        if pa.types.is_dictionary(chunk.type)
        else chunk.nbytes
        for chunk in column.chunks
    )


def read_statistical(data: bytes, suffix: str) -> pd.DataFrame:
    """Read an SPSS, Stata or SAS file, applying its value labels and declared missing codes."""
    # SAS transport files, and Stata files before format 118, do not declare their encoding.
    is_undeclared = suffix == ".xpt" or (suffix == ".dta" and not _UNICODE_STATA.match(data))
    read = partial(STATISTICAL_READERS[suffix], encoding=_BYTE_FOR_BYTE if is_undeclared else None)
    _, metadata = read(io.BytesIO(data), metadataonly=True)
    limits.check_shape(metadata.number_rows or 0, metadata.number_columns)
    table, metadata = read(io.BytesIO(data))
    labels = metadata.variable_value_labels
    units = {
        name: unit
        for name, display_format in metadata.original_variable_types.items()
        if (unit := get_time_unit(display_format, suffix))
        and metadata.readstat_variable_types[name] != "string"
        and name not in labels
    }
    if units:
        stored, _ = read(io.BytesIO(data), usecols=list(units), disable_datetime_conversion=True)
        for name, unit in units.items():
            table[name] = convert_times(stored[name].astype(float), unit)
    notices: list[str] = []
    if is_undeclared:
        table, labels, notices = _decode_text(table, labels)
    numbers = {name: extract_scale(table[name], mapping) for name, mapping in labels.items()}
    for name, mapping in labels.items():
        table[name] = [mapping.get(value, value) for value in table[name]]
    table.attrs = {"notices": notices, **build_scale_attrs(numbers)}
    return table


def _decode_text(
    table: pd.DataFrame, labels: ValueLabels
) -> tuple[pd.DataFrame, ValueLabels, list[str]]:
    """Decode the cells, column names and value labels that were read as `_BYTE_FOR_BYTE`."""
    text_columns = [name for name, column in table.items() if column.dtype == "str"]
    strings = [
        *table.columns,
        *(label for mapping in labels.values() for label in mapping.values()),
        *(cell for name in text_columns for cell in table[name].dropna().unique()),
    ]
    encoding, notices = detect_encoding("\n".join(strings).encode(_BYTE_FOR_BYTE))
    decoded = {text: text.encode(_BYTE_FOR_BYTE).decode(encoding) for text in strings}
    for name in text_columns:
        table[name] = table[name].map(decoded)
    labels = {
        decoded[name]: {code: decoded[label] for code, label in mapping.items()}
        for name, mapping in labels.items()
    }
    return table.rename(columns=decoded), labels, notices
