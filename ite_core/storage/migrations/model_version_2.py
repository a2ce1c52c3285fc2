"""The migration of a model file from format version 2 to 3.

It works on `StoredRecord` records and imports no other layer, so that no later change can alter it.
"""

from ite_core.storage.records import Fields, StoredRecord, make_field_renamer

# By record tag: each field's name in version 2, and its name in version 3.
_RENAMED_FIELDS = {
    "all-or-nothing": {
        "trust": "uses_raw_predictions",
        "shares": "arm_proportions",
        "not_excluded": "residual_variance",
    },
    "arm-trees": {"arms": "arm_count"},
    "blend": {"doubt": "weight_variance", "trust": "full_weight_probability"},
    "covariate": {
        "missing": "missing_count",
        "shares": "proportions",
        "whole": "is_integer",
        "blank_is_no": "is_checkbox",
        "flags_missing": "has_missing_indicator",
        "unknown": "missing_codes",
        "pooled": "has_pooled_level",
        "had_rare": "has_rare_labels",
        "had_wild": "has_outliers",
    },
    "design": {
        "numbered": "numeric_sites",
        "crowded": "high_cardinality",
        "assigned": "cluster_assigned",
        "late": "post_treatment",
    },
    "effect-trees": {"levels": "outcome_model"},
    "errors": {
        "typical": "median_covariance",
        "least": "min_variance",
        "unknown": "missing_covariate_variance",
    },
    "flow": {
        "without_arm": "missing_arm_count",
        "patients": "patient_counts",
        "missing": "missing_counts",
    },
    "index": {"curves": "link_parameters"},
    "model": {"aggregated": "is_aggregated"},
    "network": {"binary": "is_binary"},
    "odds": {"blend": "stacking_weights"},
    "performance": {"spread": "standard_deviation"},
    "periods": {"share": "fractions"},
    "quadratic": {"paired": "paired_indices", "forms": "quadratic_forms"},
    "shrinkage": {"terms": "config", "unknown": "missing_covariate_variance"},
    "shrinkage-terms": {
        "shares": "arm_proportions",
        "varies": "allows_heterogeneity",
        "shrunk": "shrunk_fractions",
    },
    "shrunk-target": {"simple": "simple_model", "blend": "stacking"},
    "simple-model": {
        "shapes": "basis",
        "shares": "arm_proportions",
        "unseen": "unmodelled_variance",
        "missed": "average_shifts",
    },
    "support": {
        "order": "arm_order",
        "shares": "arm_proportions",
        "seen": "arm_summaries",
        "farthest": "max_squared_distance",
        "most_missing": "max_missing_count",
    },
    "support-rules": {
        "widening": "interval_multipliers",
        "few_patients": "min_similar_patients",
        "far": "max_study_distance",
        "far_for_arm": "max_arm_distance",
        "far_combination": "max_distance_ratio",
        "worst_for_one_arm": "max_single_arm_grade",
    },
    "target": {"place": "index"},
    "target-recalibration": {"level": "intercept", "tilt": "slope"},
}


def migrate(model: StoredRecord) -> StoredRecord:
    model = model.rewrite_fields(dict.fromkeys(("arm-trees", "planes", "terms"), _add_likelihood))
    rewrites = {tag: make_field_renamer(**names) for tag, names in _RENAMED_FIELDS.items()}
    return model.rewrite_fields(rewrites | {"visits": _rewrite_visits})


def _add_likelihood(fields: Fields) -> Fields:
    """Replace a predictor's `binary` flag by the record of its likelihood."""
    likelihood = StoredRecord("bernoulli" if fields.pop("binary") else "gaussian", {})
    return fields | {"likelihood": likelihood}


def _rewrite_visits(fields: Fields) -> Fields:
    """Version 2 stored no horizon, so a new cohort's totals run to its own usual last visit."""
    return fields | {"horizon": None}
