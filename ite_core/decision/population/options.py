"""Policy analysis: every policy for one study, at fixed prices and weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.analysis import StudyAnalysis
from ite_core.decision.population import policies
from ite_core.decision.population.access import SubgroupAccess, compute_access
from ite_core.decision.population.budget import Budget, CrossFittedAllocation, fit_allocations
from ite_core.decision.population.decision_curves import DecisionCurves, compute_decision_curves
from ite_core.decision.population.economics import Economics
from ite_core.decision.population.patients import PolicyData, build_policy_data
from ite_core.decision.population.policies import Policy, Targeting
from ite_core.errors import InputError
from ite_core.model import Model


@dataclass(frozen=True)
class Options:
    """The treatment policies for a study, each evaluated lazily.

    Parameters
    ----------
    model
        The fitted model.
    economics
        The prices and weights, from `appraise`.
    analysis
        The model with its study, from `population`.
    budget
        The budget and the number of eligible patients.
    """

    model: Model
    economics: Economics
    analysis: StudyAnalysis
    budget: Budget

    @cached_property
    def patients(self) -> PolicyData:
        return build_policy_data(self.analysis, self.economics)

    @cached_property
    def model_policy(self) -> Policy | None:
        return policies.fit_model_policy(self.patients, self.economics)

    @cached_property
    def risk_policy(self) -> Policy | None:
        return policies.fit_risk_policy(self.patients, self.economics)

    @cached_property
    def targeting(self) -> Targeting | None:
        """The best simple rule and its value, or None if no rule separates patients."""
        return policies.fit_rule_policy(self.patients, self.economics)

    @cached_property
    def budget_allocation(self) -> CrossFittedAllocation:
        if not self.economics.has_cost:
            raise InputError("This study has no cost, so there is no budget. Give an arm a price.")
        return fit_allocations(self.patients)

    @cached_property
    def decision_curves(self) -> DecisionCurves | None:
        return compute_decision_curves(self.patients)

    def compute_access(self, allocation: Floats, column: int | None) -> list[SubgroupAccess]:
        """Return access under `allocation` by subgroup of covariate `column`, or else overall."""
        return compute_access(self.patients, allocation, column)

    @property
    def single_arm_policies(self) -> dict[str, Policy]:
        return {
            f"Treat {'all' if arm else 'none'}: {name}": self._make_single_arm_policy(arm)
            for arm, name in enumerate(self.model.arm_names)
        }

    @property
    def targeted_policies(self) -> dict[str, Policy]:
        candidates = {
            "Highest risk first": self.risk_policy,
            "Simple rule": self.targeting.policy if self.targeting else None,
            "Full model": self.model_policy,
        }
        return {name: policy for name, policy in candidates.items() if policy}

    def policies(self) -> dict[str, Policy]:
        """Return each single-arm policy, current practice and each targeted policy, by name."""
        name = "As allocated in the trial" if self.model.setup.randomised else "Current practice"
        practice = policies.evaluate_current_practice(self.patients, self.economics)
        return self.single_arm_policies | {name: practice} | self.targeted_policies

    def funded(self, total: float) -> Policy:
        """Evaluate the allocation that maximises health within a budget.

        Parameters
        ----------
        total
            The extra spending allowed for all `budget.eligible` patients.

        Returns
        -------
        Policy
            The allocation and its per-patient value.

        Raises
        ------
        InputError
            If the study has no cost and no arm has a price.
        """
        allocation = self.budget_allocation.allocate_budget(total / self.budget.eligible)
        if (min_probabilities := allocation.min(axis=0)).max() == 1:
            return self._make_single_arm_policy(int(min_probabilities.argmax()))
        return Policy(
            allocation,
            self.patients.sampling_design,
            self.patients.estimate_value(allocation, self.economics.measure_weights),
        )

    def rank_allocations(self) -> dict[str, Floats]:
        """Return each alternative's arm probabilities: the budget's first, then by value."""
        total = self.budget.total
        budget_policies = [] if total is None else [("Within the budget", self.funded(total))]
        others = (self.single_arm_policies | self.targeted_policies).items()
        ranked = sorted(others, key=lambda item: -item[1].value.objective.estimate)
        return {name: policy.allocation for name, policy in budget_policies + ranked}

    def _make_single_arm_policy(self, arm: int) -> Policy:
        allocation = np.broadcast_to(
            np.eye(len(self.model.arms))[arm], self.patients.received.shape
        )
        return Policy(allocation, self.patients.sampling_design, self.economics.value(arm))
