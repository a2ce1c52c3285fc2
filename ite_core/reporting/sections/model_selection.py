"""Sections that compare a study's models and recommend one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from ite_core._util.text import append_unit, join_names
from ite_core.benchmark.model_comparison import ModelComparison, get_rate
from ite_core.model import Model
from ite_core.outcomes.target import Target
from ite_core.reporting.charts import comparison
from ite_core.reporting.sections.section import Chart, Section
from ite_core.reporting.text.units import UnitFormatter, format_arm_names
from ite_core.sampling.estimate import Estimate
from ite_core.study.study import Study

# Tie-break between statistically indistinguishable models, based on the benchmark results.
_PREFERRED_ESTIMATOR = "auto"


def make_short_names(models: Sequence[Model]) -> list[str]:
    """Return each model's estimator name, with a number appended to duplicates."""
    total_counts, running_counts = Counter(model.estimator for model in models), Counter[str]()
    names = []
    for name in (model.estimator for model in models):
        running_counts[name] += 1
        names.append(f"{name} {running_counts[name]}" if total_counts[name] > 1 else name)
    return names


@dataclass(frozen=True)
class ModelSelection:
    study: Study
    models: Mapping[str, Model]  # by short name
    comparison: ModelComparison
    arm: int
    target: Target

    @property
    def _units(self) -> UnitFormatter:
        return UnitFormatter(self.study, self.target.name)

    def build_recommendation_section(self) -> Section:
        contenders, leader = self.comparison.list_competitive_models(), self.comparison.best_model
        preferred = (
            name for name in contenders if self.models[name].estimator == _PREFERRED_ESTIMATOR
        )
        selected = next(preferred, leader)
        tied = [name for name in contenders if name != selected]
        worse = [
            name for name in self.comparison.estimate_excess_losses() if name not in contenders
        ]
        if len(self.models) == 1:
            findings = [f"Use {selected}: it is this study's only model so far."]
        elif tied:
            findings = [
                f"Use {selected}: no other model is clearly better.",
                f"This study cannot tell {selected} from {join_names(tied, 'or')}. "
                + (
                    f"{selected} has the lowest error, but that may be chance."
                    if selected == leader
                    else (
                        f"{leader} has the lowest error, but {_PREFERRED_ESTIMATOR} is our default."
                    )
                ),
            ]
        else:
            findings = [f"Use {selected}: it predicts the effect clearly better than any other."]
        if worse:
            findings.append(f"Clearly worse than {leader}: {join_names(worse)}.")
        arm_names = format_arm_names(self.study)
        scope = (
            f"This is for the effect of {arm_names[self.arm]} against {arm_names[0]} on "
            f"“{self.target.label}”, judged on {len(self.comparison.scores):,} held-out patients."
        )
        return Section(
            "Which model to use", [*findings, self._describe_gain_over_ate(selected), scope]
        )

    def _describe_gain_over_ate(self, name: str) -> str:
        gain = self.comparison.estimate_gains()[name]
        if gain.low > 0:
            return (
                f"{name} beats one average effect for everyone. The differences between patients "
                f"that it finds are typically {self._units.format_interval(gain)}."
            )
        return f"{name} is not shown to beat one average effect for everyone."

    def build_comparison_section(self, origins: Mapping[str, str]) -> Section:
        """Build the comparison table. `origins` maps each model's name to its source."""
        gains, excess_errors = (
            self.comparison.estimate_gains(),
            self.comparison.estimate_excess_losses(),
        )
        leader, target_index = self.comparison.best_model, self.target.index
        rows = []
        for name, gain in gains.items():
            row, rate_estimate = (
                {"Model": name},
                get_rate(self.models[name], self.arm, target_index),
            )
            if excess_errors:
                row[f"Error beyond {leader}'s"] = self._format_excess_error(excess_errors.get(name))
            row["Differences found"] = self._units.format_interval(gain)
            row["RATE"] = (
                self._units.format_interval(rate_estimate) if rate_estimate else "too few patients"
            )
            rows.append(row | {"From": origins[name]})
        notes = [
            "True effects are unknown here. Each model's default figures, for patients whom it did "
            "not train on, are scored by the doubly robust loss. The error beyond the leader's is "
            "the root of the paired difference in loss. “Differences found” is the root of the "
            "loss saved against one average effect, and is below zero where a model adds noise. "
            "RATE is how much more the patients whom a model ranks higher gain. Intervals are "
            "95%. The best of many models looks better than it is."
        ]
        charts = [self._build_chart(excess_errors)] if excess_errors else []
        return Section("How the models differ", [], pd.DataFrame(rows), charts, notes)

    def _format_excess_error(self, excess_error: Estimate | None) -> str:
        if excess_error is None:
            return "the leader"
        verdict = "worse" if excess_error.low > 0 else "no clear difference"
        return f"{self._units.format_interval(excess_error)}: {verdict}"

    def _build_chart(self, excess_errors: Mapping[str, Estimate]) -> Chart:
        units, leader = self._units, self.comparison.best_model
        scaled_errors = {
            name: vars(excess_error.rescale(units.outcome_scale))
            for name, excess_error in excess_errors.items()
        }
        figure = comparison.plot_ranking(
            pd.DataFrame(scaled_errors).T, append_unit("Extra error", units.outcome_unit)
        )
        return Chart(
            f"Error in a patient's effect, beyond {leader}'s",
            "A line that lies wholly to the right of zero marks a model that is clearly worse.",
            figure.update_xaxes(rangemode="tozero", zeroline=True),
        )
