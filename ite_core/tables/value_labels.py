"""SPSS and Stata value labels. A table holds the labels, and their numbers in `attrs`."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache

import pandas as pd

# In `attrs`, as one JSON text: pandas copies `attrs` deeply at every step, and Parquet stores them.
_ATTRIBUTE = "value_labels"
_NON_RESPONSE_PATTERN = re.compile(
    r"unknown|missing|refus|declin|n[o'’]t? (know|answer|response|data|appl|avail|asked|done|rec)"
    r"|^(n/?a|dk)$",
    re.IGNORECASE,
)
_MISSING_CODE_PATTERN = re.compile(r"[6-9]+")


def extract_scale(column: pd.Series, labels: Mapping[object, str]) -> dict[str, float]:
    """Return the number of each label that is a point on a scale, excluding non-response codes.

    Two labels alone are not a scale: in "1 yes, 2 no" the larger number is not the event.
    """
    if not pd.api.types.is_numeric_dtype(column):
        return {}
    answers = {
        float(number): label
        for number, label in labels.items()
        if isinstance(number, int | float) and not _NON_RESPONSE_PATTERN.search(label)
    }
    unlabelled = set(column.dropna().unique().tolist()) - set(labels)
    scale = sorted(unlabelled | set(answers))
    while len(scale) > 1 and scale[0] in answers and 0 > scale[0] != -scale[-1]:
        del scale[0]  # a negative code, unless the scale runs as far each way
    top = len(scale) - 1
    while top > 0 and scale[top] in answers and _MISSING_CODE_PATTERN.fullmatch(f"{scale[top]:g}"):
        if scale[top] - scale[top - 1] > 1:
            del scale[top:]  # such as 98 and 99, above a gap
        top -= 1
    numbers = {answers[number]: number for number in scale if number in answers}
    return numbers if len(scale) > 2 else {}


def build_scale_attrs(numbers: Mapping[str, Mapping[str, float]]) -> dict[str, str]:
    """Return the `attrs` that store `numbers`, a mapping by column name and then by label."""
    scales = {name: scale for name, scale in numbers.items() if scale}
    return {_ATTRIBUTE: json.dumps(scales)} if scales else {}


def get_label_numbers(column: pd.Series) -> Mapping[str, float]:
    """Return the mapping from the value labels of `column` to numbers, which is usually empty."""
    return _parse_scales(column.attrs.get(_ATTRIBUTE, "{}")).get(str(column.name), {})


@lru_cache(maxsize=4)
def _parse_scales(text: str) -> dict[str, dict[str, float]]:
    return json.loads(text)
