"""The model file: a zip of JSON and arrays, with a format version and no pickle."""

import hashlib
import io
import json
import math
import os
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ite_core.errors import InputError
from ite_core.storage.migrations import model_version_1, model_version_2
from ite_core.storage.records import StoredRecord, pack_value, unpack_value
from ite_core.storage.versioning import Format

FORMAT_NAME = "ite-model"
FORMAT = Format([model_version_1.migrate, model_version_2.migrate])
# These limits keep loading any file under 1 GB of memory. A bundled model is under 2 MB in all.
MAX_MEMBER_BYTES = {"format.json": 10_000, "model.json": 60_000_000, "arrays.npy": 200_000_000}
MAX_JSON_VALUES = 1_000_000
MAX_TEXT_TOKENS = 5_000_000  # version 1 holds its trees as text
MAX_ARRAYS = 100_000
_CHUNK_BYTES = 1 << 20
_MAX_HEADER_BYTES = 256
_CORRUPTION_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, tokenize.TokenError, SyntaxError),
    *(ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError),
)


def to_bytes(content: Any) -> bytes:
    """Serialise the record `content` as a zip archive."""
    arrays: list[np.ndarray] = []
    packed = pack_value(content, arrays)
    stream = io.BytesIO()
    for array in arrays:
        np.save(stream, array, allow_pickle=False)
    json_bytes, array_bytes = json.dumps(packed).encode(), stream.getvalue()
    header = {"format": FORMAT_NAME, "version": FORMAT.version, "arrays": len(arrays)}
    members = {
        "format.json": json.dumps(
            header | {"sha256": _compute_digest(json_bytes, array_bytes)}
        ).encode(),
        "model.json": json_bytes,
        "arrays.npy": array_bytes,
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            # Without a timestamp, the same content gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def read_record[T](source: str | os.PathLike[str] | bytes, expected_type: type[T]) -> T:
    """Return the `expected_type` record in `source`, or raise InputError if it is unreadable."""
    source_name = "The file" if isinstance(source, bytes) else str(source)
    try:
        file = io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot open {source_name}: {error.strerror}. Check the path.") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            content = _read_archive(archive, source_name)
    except InputError:
        raise
    except (OSError, *_CORRUPTION_ERRORS):
        content = None
    if not isinstance(content, expected_type):
        raise InputError(
            f"{source_name} is not a model file, or it is damaged or cut short. "
            "Copy it again, or fit and save the model again."
        )
    return content


def _read_archive(archive: zipfile.ZipFile, source_name: str) -> Any:
    header = json.loads(_read_member(archive, "format.json", source_name))
    if header["format"] != FORMAT_NAME:
        return None
    migrate = FORMAT.compose_migrations(header["version"], source_name)
    json_bytes, array_bytes = (
        _read_member(archive, member_name, source_name)
        for member_name in ("model.json", "arrays.npy")
    )
    # Version 1 has only the zip's CRCs, which were verified when the members were read.
    if header["version"] > 1 and header["sha256"] != _compute_digest(json_bytes, array_bytes):
        return None
    value_count, token_count = (
        sum(map(json_bytes.count, delimiters)) for delimiters in (b",[{", b" \\")
    )
    if (
        header["arrays"] > MAX_ARRAYS
        or value_count > MAX_JSON_VALUES
        or token_count > MAX_TEXT_TOKENS
    ):
        return None
    stored = unpack_value(
        json.loads(json_bytes.decode("ascii")), _parse_arrays(array_bytes, header["arrays"])
    )
    return migrate(stored).build_instance() if isinstance(stored, StoredRecord) else None


def _read_member(archive: zipfile.ZipFile, member_name: str, source_name: str) -> bytearray:
    """Return one member, read in chunks so that a false declared size bounds decompression.

    Only stored and deflated members are accepted, for the same reason.
    """
    info = archive.getinfo(member_name)
    if info.file_size > MAX_MEMBER_BYTES[member_name]:
        raise InputError(
            f"{source_name} is too large for a model: {member_name} is over "
            f"{MAX_MEMBER_BYTES[member_name]:,} bytes."
        )
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile(f"{member_name} has compression type {info.compress_type}.")
    data = bytearray()
    with archive.open(info) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            data += chunk
    return data


def _parse_arrays(data: bytearray, array_count: int) -> list[np.ndarray]:
    """Parse `array_count` arrays. Unlike `np.load`, this never allocates by a declared shape."""
    arrays, offset = [], 0
    for _ in range(array_count):
        header = io.BytesIO(data[offset : offset + _MAX_HEADER_BYTES])
        np.lib.format.read_magic(header)
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(header)
        if dtype.kind not in "biuf" or min(shape, default=0) < 0:
            raise TypeError(f"Array has dtype {dtype} and shape {shape}; expected a numeric array.")
        flat = np.frombuffer(data, dtype, math.prod(shape), offset + header.tell())
        arrays.append(flat.reshape(shape, order="F" if fortran_order else "C").copy(order="K"))
        offset += header.tell() + flat.nbytes
    return arrays


def _compute_digest(json_bytes: bytes | bytearray, array_bytes: bytes | bytearray) -> str:
    digest = hashlib.sha256(json_bytes)
    digest.update(array_bytes)
    return digest.hexdigest()
