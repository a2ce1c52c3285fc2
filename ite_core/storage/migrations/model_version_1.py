"""The migration of a model file from format version 1 to 2.

It works on `StoredRecord` and imports no other layer, so that no later change can alter it. The
literals are the constants that version 1 read from its code.
"""

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np

from ite_core.storage.migrations.lightgbm_text import read_trees
from ite_core.storage.records import Fields, StoredRecord, make_field_renamer


def migrate(model: StoredRecord) -> StoredRecord:
    return model.rewrite_fields(_REWRITES)


def _migrate_model(fields: Fields) -> Fields:
    setup, arms, schema = (fields.pop(name) for name in ("setup", "arms", "schema"))
    targets = _build_targets(
        setup.fields, fields.pop("binary"), fields["evidence"].fields["ranges"]
    )
    blueprint = {"setup": setup, "arms": arms, "schema": schema, "targets": targets}
    # Version 1 stored no folds. They are reassigned from the study by its frozen algorithm.
    return fields | {
        "blueprint": StoredRecord("blueprint", blueprint),
        "fold": None,
        "aggregated": False,
    }


def _build_targets(setup: Fields, is_binary: bool, ranges: Any) -> StoredRecord:
    """Return the `targets` record of a version-1 model: an outcome and an optional cost."""
    about, column, event = setup["about"].fields, setup["outcome"], setup["event"]
    label = about["labels"].get(column, column)
    measure = StoredRecord("indicator" if is_binary else "quantity", {"column": column})
    if event is not None:
        measure = StoredRecord("event", {"column": column, "label": event})
        if str(event).strip().lower() not in ("yes", "y", "true", "1", "1.0"):
            label = f"{label}: {event}"
    outcome = {
        "name": "outcome",
        "label": label,
        "unit": "" if is_binary else about["units"].get(column, ""),
        "role": "health",
        "sign": 1 if setup["better"] == "higher" else -1,
        "family": _build_family(is_binary),
        "measure": measure,
        "place": 0,
    }
    members = [outcome]
    if column := setup["cost"]:
        cost = {
            "name": "cost",
            "label": about["labels"].get(column, column),
            "unit": about["currency"],
            "role": "cost",
            "sign": -1,
            "family": StoredRecord("continuous", {"low": 0.0 if ranges[0, 1] >= 0 else -inf}),
            "measure": StoredRecord("quantity", {"column": column}),
            "place": 1,
        }
        members.append(cost)
    return StoredRecord(
        "targets", {"members": tuple(StoredRecord("target", fields) for fields in members)}
    )


def _build_family(is_binary: bool) -> StoredRecord:
    return StoredRecord("risk" if is_binary else "continuous", {})


def _migrate_covariate(fields: Fields) -> Fields:
    return fields | {"flags_missing": fields["missing"] >= 5}


def _migrate_constant_effect(fields: Fields) -> Fields:
    family = _build_family(fields.pop("binary"))
    return fields | {"family": family}


def _migrate_evidence(fields: Fields) -> Fields:
    tests, variance = fields.pop("verdicts"), fields.pop("errors")
    shrinkage_fields = {
        "trust": np.array([test.fields["personalised"] for test in tests]),
        "constants": fields.pop("constants"),
        "shares": fields["support"].fields["shares"],
        "not_excluded": variance.fields.pop("not_excluded"),
        "risk_variance": variance.fields.pop("risk_variance"),
    }
    shrinkage = StoredRecord("all-or-nothing", shrinkage_fields)
    return fields | {"heterogeneity": tests, "variance": variance, "shrinkage": shrinkage}


def _migrate_support(fields: Fields) -> Fields:
    rules = {
        "widening": (1.0, 1.25, 2.5),
        "no_overlap": 0.05,
        "thin_overlap": 0.15,
        "few_patients": 3,
        "far": 0.8,
        "far_for_arm": 1.6,
        "far_combination": 2.0,
        "hides_rare_labels": False,
    }
    return make_field_renamer(chances="propensity")(fields) | {
        "rules": StoredRecord("support-rules", rules)
    }


def _migrate_terms(fields: Fields) -> Fields:
    """Drop the `limits` that no prediction depends on, since they are patients' extreme values."""
    line, rise, fall = 0, 3, 4
    is_needed = np.zeros(fields["limits"].shape, dtype=bool)
    for _, factors in fields["terms"]:
        for feature, shape, _ in factors:
            is_needed[:, feature] |= [shape in (line, fall), shape in (line, rise)]
    unlimited = np.array([[-inf], [inf]], dtype=np.float32)
    return fields | {"limits": np.where(is_needed, fields["limits"], unlimited)}


_REWRITES: dict[str, Callable[[Fields], Fields]] = {
    "model": _migrate_model,
    "covariate": _migrate_covariate,
    "constant-effect": _migrate_constant_effect,
    "evidence": _migrate_evidence,
    "strata": make_field_renamer(outlook="prognosis"),
    "support": _migrate_support,
    "terms": _migrate_terms,
    "trees": lambda fields: read_trees(fields["text"]),
}
