"""Counterfactual regression, balanced by the Wasserstein distance."""

from dataclasses import dataclass

from ite_core.estimators.neural.backend import Tensor
from ite_core.estimators.neural.cfr_mmd import CFRMMD
from ite_core.estimators.neural.distances import compute_wasserstein


@dataclass(frozen=True)
class CFRWass(CFRMMD):
    """Minimises L + balance × W1(Φ(X) in an arm, Φ(X) in the rest).

    This is the other distance of Shalit, Johansson and Sontag (2017); CFRMMD's caveats apply.
    """

    def compute_distance(self, representation: Tensor, membership: Tensor) -> Tensor:
        return compute_wasserstein(representation, membership)
