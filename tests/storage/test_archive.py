import io
import json
import subprocess
import sys
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from recorded_predictions import assert_matches_recorded

from ite_core import InputError, load

VERSION_1_DIRECTORY = Path(__file__).parent / "version_1"


def test_model_round_trips_through_file(model, records, tmp_path):
    model.save(tmp_path / "model.ite")
    loaded = load(tmp_path / "model.ite")
    pd.testing.assert_frame_equal(
        loaded.predict(records.table, 50), model.predict(records.table, 50)
    )
    assert loaded.summary() == model.summary()


def test_model_file_omits_identifiers_and_patient_rows(model, records):
    with zipfile.ZipFile(io.BytesIO(model.to_bytes())) as archive:
        text, arrays = archive.read("model.json").decode(), archive.read("arrays.npy")
    assert "patient-0" not in text
    assert sum(age.tobytes() in arrays for age in records.table.age.to_numpy()) <= 4


def replace_member(data, name, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer, "w") as destination:
        for member in source.namelist():
            destination.writestr(member, content if member == name else source.read(member))
    return buffer.getvalue()


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: b"",
        lambda data: b"age,sex\n60,F\n",
        lambda data: data[: len(data) // 2],
        lambda data: data[:5000] + bytes(50) + data[5050:],
        lambda data: replace_member(data, "model.json", '{"record": "os.system", "fields": {}}'),
        lambda data: replace_member(data, "model.json", "[1, 2]"),
    ],
)
def test_load_rejects_corrupt_or_non_model_file(model, corrupt):
    with pytest.raises(InputError, match="not a model file, or it is damaged"):
        load(corrupt(model.to_bytes()))


def test_load_detects_modified_weight_in_valid_zip(model):
    data = model.to_bytes()
    arrays = bytearray(zipfile.ZipFile(io.BytesIO(data)).read("arrays.npy"))
    arrays[-1] ^= 1
    with pytest.raises(InputError, match="damaged"):
        load(replace_member(data, "arrays.npy", bytes(arrays)))


def test_bit_flip_never_silently_changes_version_1_model():
    data = (VERSION_1_DIRECTORY / "constant.ite").read_bytes()
    expected = load(data).to_bytes()
    for offset in [*range(0, len(data), 997), *range(len(data) - 200, len(data), 3)]:
        flipped = bytearray(data)
        flipped[offset] ^= 1 << offset % 8
        with suppress(InputError):
            assert load(bytes(flipped)).to_bytes() == expected


def read_version_1_json():
    return zipfile.ZipFile(VERSION_1_DIRECTORY / "boosting.ite").read("model.json").decode()


def make_array_header(shape, dtype="<f8"):
    stream = io.BytesIO()
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("arrays.npy", lambda: make_array_header((10**12,))),
        ("arrays.npy", lambda: make_array_header((10**30, 10**30))),
        ("arrays.npy", lambda: make_array_header((1,), "|O") + bytes(8)),
        ("model.json", lambda: "[" * 100_000),
        ("model.json", lambda: f"[{'[],' * 5_000_000}[]]"),
        ("model.json", lambda: '{"record": "model", "fields": {"setup": 1, "arms": 1}}'),
        (
            "model.json",
            lambda: read_version_1_json().replace(
                "leaf_value=", "leaf_value=" + "11 " * 6_000_000, 1
            ),
        ),
        ("format.json", lambda: " " * 20_000),
    ],
)
def test_load_rejects_oversized_content_with_bounded_memory(name, content):
    data = replace_member((VERSION_1_DIRECTORY / "boosting.ite").read_bytes(), name, content())
    tracemalloc.start()
    with pytest.raises(InputError, match=r"damaged|too large"):
        load(data)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100_000_000


def test_load_rejects_newer_format(model):
    header = json.dumps({"format": "ite-model", "version": 99})
    with pytest.raises(InputError, match="Upgrade"):
        load(replace_member(model.to_bytes(), "format.json", header))


def test_interrupted_save_preserves_existing_file(model, tmp_path):
    path = tmp_path / "model.ite"
    model.save(path)
    script = (
        "import os, sys; from ite_core._util.files import write_atomically;"
        "os.fsync = lambda _: os._exit(9); write_atomically(sys.argv[1], b'half a model')"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 9
    assert load(path).identity == model.identity


def test_version_1_models_load_without_tensorflow(tmp_path):
    script = """
import sys, pathlib, pandas
from ite_core import load
directory = pathlib.Path(sys.argv[1])
patients, frames = pandas.read_csv(directory / "patients.csv"), []
for path in sorted(directory.glob("*.ite")):
    model = load(path)
    model.summary(), model.explain(patients.iloc[0], arm="Drug", raw=True)
    for raw in (False, True):
        frames.append(model.predict(patients, 100, raw).assign(file=path.stem, raw=raw))
pandas.concat(frames).to_csv(sys.argv[2], index=False)
assert "tensorflow" not in sys.modules
"""
    subprocess.run(
        [sys.executable, "-c", script, VERSION_1_DIRECTORY, tmp_path / "now.csv"], check=True
    )
    actual, expected = (
        pd.read_csv(tmp_path / "now.csv"),
        pd.read_csv(VERSION_1_DIRECTORY / "predictions.csv"),
    )
    is_risk = (expected.outcome_arm.abs() < 1) | expected.outcome_arm.isna()
    assert_matches_recorded(actual, expected, is_risk.groupby(expected.file).transform("all"))
