"""Support grades for patients excluded by a preparation step or an invalid row."""

from dataclasses import replace

import numpy as np

from ite_core.support.grading import NONE, THIN, SupportGrades, SupportReason


def apply_exclusions(grades: SupportGrades, reasons: np.ndarray) -> SupportGrades:
    """Mark as unsupported each patient whose entry in `reasons` is a non-empty message."""
    is_excluded = (reasons != "")[:, None]
    if not is_excluded.any():
        return grades
    return replace(
        grades,
        grades=np.where(is_excluded, NONE, grades.grades),
        similar_counts=np.where(is_excluded, 0, grades.similar_counts),
        reasons=[
            (SupportReason("excluded", NONE, text),) if text else existing
            for text, existing in zip(reasons, grades.reasons, strict=True)
        ],
    )


def add_eligibility_notes(grades: SupportGrades, notes: np.ndarray) -> SupportGrades:
    """Add each non-empty note as a reason. The grades, and so the intervals, do not change."""
    if not (notes != "").any():
        return grades
    reasons = [
        (*existing, SupportReason("eligibility-unchecked", THIN, text)) if text else existing
        for text, existing in zip(notes, grades.reasons, strict=True)
    ]
    return replace(grades, reasons=reasons)
