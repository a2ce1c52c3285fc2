import csv
import io

import numpy as np
import pandas as pd
import pytest

from ite_core.exports import to_csv


@pytest.mark.parametrize(
    "text",
    ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", "a;=1", 'a;"=1', "a\n=1", "a,=1"],
)
@pytest.mark.parametrize("delimiter", ",;")
def test_to_csv_escapes_formulas_in_cells_and_headers(text, delimiter):
    frame = pd.DataFrame({"n": [1], text: text, "mixed": [text], "level": pd.Categorical([text])})
    buffer = io.StringIO(to_csv(frame.astype({"mixed": object})), newline="")
    cells = [cell for row in csv.reader(buffer, delimiter=delimiter) for cell in row]
    assert cells and not [cell for cell in cells if cell.lstrip(' \t\r\n"')[:1] in [*"=+-@"]]


def test_to_csv_round_trips_numbers_and_plain_text():
    frame = pd.DataFrame(
        {
            "effect": [-0.123456789012, np.nan, -1e-9],
            "count": [-1, 0, 2],
            "name, quoted": ['a "b", c', "-", "Zoë\nnext"],
            "mixed": pd.Series([-2.5, None, 3], dtype=object),
        }
    )
    actual = pd.read_csv(io.StringIO(to_csv(frame)))
    pd.testing.assert_frame_equal(actual, frame.astype({"mixed": float}), check_exact=True)
    assert to_csv(frame.iloc[:0, :2]) == "effect,count\n"
