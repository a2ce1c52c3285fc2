"""The population that a study's averages describe, and the phrase that names it.

Every page, report and command prints `Averages.population`, which is `Scope.describe`. A design
that changes the population adds a field with a default here, and a clause in `describe`.
"""

from dataclasses import replace

import numpy as np

from ite_core._util.text import join_names
from ite_core.inference.scores import Scores
from ite_core.storage.records import record
from ite_core.study.landmark_text import format_landmark
from ite_core.study.study import Study

# A shift in a covariate's mean, in standard deviations, that makes a population a different one.
_MAX_COVARIATE_SHIFT = 0.1


@record("scope")
class Scope:
    """The design's restrictions and weights on the averages. The default is the whole study."""

    landmark: str = ""  # as text, with its unit
    has_delayed_entry: bool = False
    trial_count: int = 0  # 0 unless the averages are means over trials
    strata: tuple[str, ...] = ()  # their labels
    population: str = "all"  # as in `Setup`
    treated_count: int = 0  # patients who did not receive the comparator
    covered_treated_count: int = 0  # those of them left after trimming
    shifted_covariates: tuple[str, ...] = ()  # labels of those that trimming moved, largest first
    is_weighted: bool = False  # by unequal sampling weights
    caseload: str = ""  # the name of the caseload whose patients replace the study's

    def describe(self, covered: int, patients: int, unfollowed_count: int) -> str:
        """Return a noun phrase that can follow "for". The counts are those of `Averages`."""
        if self.caseload and covered < patients:
            return (
                f"the {covered:,} of the {patients:,} patients of “{self.caseload}” "
                "that the model can score"
            )
        if self.caseload:
            return f"all {patients:,} patients of “{self.caseload}”"
        if self.landmark and self.population == "all" and covered == patients:
            phrase = f"the {patients:,} patients still at risk at the landmark of {self.landmark}"
            return ", ".join([phrase, *replace(self, landmark="")._list_qualifiers()])
        phrase = self._describe_patients(covered, patients, unfollowed_count)
        return ", ".join([phrase, *self._list_qualifiers()])

    def _describe_patients(self, covered: int, patients: int, unfollowed_count: int) -> str:
        followed = " and of being followed to the horizon" if unfollowed_count else ""
        if self.population == "treated":
            if self.covered_treated_count == self.treated_count:
                return f"the study's {self.treated_count:,} treated patients"
            return (
                f"the {self.covered_treated_count:,} of the study's {self.treated_count:,} treated "
                f"patients who had a real chance of receiving the comparator{followed}"
            )
        if self.population == "overlap":
            restriction = " and restricted to kinds followed to the horizon" * bool(
                unfollowed_count
            )
            return (
                f"the overlap population (the study's {patients:,} patients, weighted towards "
                f"those who could have received any arm{restriction})"
            )
        if covered == patients:
            return f"all {patients:,} patients of the study"
        return (
            f"the {covered:,} of the study's {patients:,} patients who had a real "
            f"chance of receiving every arm{followed}"
        )

    def _list_qualifiers(self) -> list[str]:
        """Return the clauses that follow the patients' description, one for each design."""
        qualifiers: list[str] = []
        if self.has_delayed_entry:
            qualifiers.append(
                "taken as a mix of covariates and counted from time 0, not from their entry"
            )
        if self.landmark:
            qualifiers.append(f"counting only those at risk at the landmark of {self.landmark}")
        if self.trial_count:
            qualifiers.append(f"as a random-effects mean over {self.trial_count} trials")
        if self.is_weighted:
            qualifiers.append("weighted to the population that they were sampled from")
        if self.strata:
            qualifiers.append(f"with the arms compared within each {join_names(self.strata)}")
        return qualifiers


def _find_shifted_covariates(study: Study, scores: Scores) -> tuple[str, ...]:
    """Return the labels of the covariates whose mean shifts when trimmed to `scores`."""
    population = study.setup.population
    is_member = study.arm > 0 if population == "treated" else np.ones(len(study), dtype=bool)
    covered_rows = scores.rows[scores.is_member]
    if population == "overlap" or len(covered_rows) == is_member.sum():
        return ()
    features, design = study.schema.build_features(study.codes), study.sampling_design
    member_design = design.take(is_member)
    means = member_design.compute_mean(features[is_member])
    variances = member_design.compute_mean((features[is_member] - means) ** 2)
    differences = design.take(covered_rows).compute_mean(features[covered_rows]) - means
    shifts = np.zeros(len(study.schema.names))
    np.maximum.at(
        shifts, study.schema.feature_to_covariate, abs(differences) / np.sqrt(variances).clip(1e-6)
    )
    return tuple(
        study.setup.get_label(study.schema.names[index])
        for index in np.argsort(-shifts)
        if shifts[index] > _MAX_COVARIATE_SHIFT
    )


def build_scope(study: Study, scores: Scores) -> Scope:
    """Return the scope that `study` declares, given its population's trimmed `scores`."""
    return Scope(
        is_weighted=study.is_weighted,
        population=study.setup.population,
        strata=tuple(map(study.setup.get_label, study.setup.strata)),
        treated_count=int((study.arm > 0).sum()),
        covered_treated_count=int((scores.arm > 0).sum()),
        shifted_covariates=_find_shifted_covariates(study, scores),
        landmark=format_landmark(study.blueprint),
        has_delayed_entry=study.has_delayed_entry,
        trial_count=0 if study.trials is None else int(study.trials.max()) + 1,
    )
