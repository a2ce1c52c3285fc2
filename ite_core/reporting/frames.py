"""Conversion of table-shaped results to DataFrames."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from ite_core.decision.population.economics import Value
from ite_core.decision.population.policies import Policy
from ite_core.decision.population.sensitivity import Scenario, Sensitivity
from ite_core.errors import InputError
from ite_core.explain.explanation import Explanation
from ite_core.study.checks.findings import Finding

type Row = dict[str, Any]

# Nested lists whose items each become a row: a column's subgroups, and a target's arms.
_ROW_LIST_KEYS = ("groups", "by_arm")


def to_frame(result: Any) -> pd.DataFrame:
    """Return a table-shaped result as a DataFrame.

    Parameters
    ----------
    result
        An entry of `Model.summary` or `Model.validate`, such as ``summary["ratios"]``; the result
        of `Model.subgroups`, `Model.explain`, `check_study`, `sensitivity`, `Economics.value`,
        `Options.policies` or `Options.funded`; or a list or dict of values or policies.

    Returns
    -------
    pandas.DataFrame
        One row per item, indexed by the keys of a dict. A nested estimate `x` becomes the columns
        `x`, `x_low` and `x_high`.

    Raises
    ------
    InputError
        If `result` is not one table, such as the whole of `Model.summary`.
    """
    match result:
        case Explanation():
            columns = {"label": result.labels, "contribution": result.contributions}
            return pd.DataFrame(columns).rename_axis("covariate")
        case Sensitivity():
            return to_frame(result.scenarios)
        case list() | tuple():
            return pd.DataFrame([row for item in result for row in _build_rows(item)])
        case Mapping() if all(
            isinstance(item, Mapping | Policy | Value) for item in result.values()
        ):
            pairs = [(key, row) for key, item in result.items() for row in _build_rows(item)]
            return pd.DataFrame([row for _, row in pairs], index=[key for key, _ in pairs])
        case Mapping() if table_keys := [key for key in result if _is_table(result[key])]:
            raise InputError(
                f"result holds several tables. Select one of its keys: {', '.join(table_keys)}."
            )
    return pd.DataFrame(_build_rows(result))


def _is_table(value: Any) -> bool:
    """Return whether `value` is a non-empty list or dict of dicts."""
    items = list(value.values()) if isinstance(value, Mapping) else value
    return isinstance(items, list) and any(isinstance(item, Mapping) for item in items)


def _build_rows(item: Any) -> list[Row]:
    fields = _get_fields(item)
    children = [child for key in _ROW_LIST_KEYS for child in fields.pop(key, ())]
    return [_flatten_fields(fields | child) for child in children or [{}]]


def _get_fields(item: Any) -> Row:
    match item:
        case Mapping():
            return dict(item)
        case Finding():
            return item.to_dict()
        case Scenario():
            return asdict(item) | {"subject": ", ".join(item.subject)}
        case Value():
            return asdict(item)
        case Policy():
            shares = {f"share_{arm}": share for arm, share in enumerate(item.shares)}
            return asdict(item.value) | {"gain": item.gain and asdict(item.gain)} | shares
    raise InputError(
        f"to_frame cannot tabulate a value of type {type(item).__name__}. Pass a table-shaped "
        "result, such as model.summary()['average_effects']."
    )


def _flatten_fields(fields: Row) -> Row:
    """Return `fields` with a column for each nested value. A nested table is omitted."""
    row: Row = {}
    for name, value in fields.items():
        if name.endswith("_interval"):
            prefix = name.removesuffix("_interval")
            row[f"{prefix}_low"], row[f"{prefix}_high"] = value or (np.nan, np.nan)
        elif isinstance(value, Mapping):
            row |= {
                name if key == "estimate" else f"{name}_{key}": item for key, item in value.items()
            }
        elif not _is_table(value):
            row[name] = value
    return row
