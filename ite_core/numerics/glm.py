"""Newton's method for generalised linear models with a canonical link."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ite_core._util.arrays import Floats

_MAX_ITERATIONS = 50
_MAX_HALVINGS = 100


class Link(Protocol):
    """An increasing inverse link and its derivative. Every outcome `Family` is one."""

    def invert_link(self, linear: Floats) -> Floats: ...

    def compute_slope(self, mean: Floats) -> Floats: ...


@dataclass(frozen=True)
class Glm:
    """The estimating equations X'W(y - mu) - Pb = 0, where link(mu) = offset + Xb.

    Their root maximises a concave quasi-likelihood (Wedderburn 1974), penalised by b'Pb / 2, so
    `values` may lie outside the range of the mean.

    Parameters
    ----------
    design : ndarray of shape (n_rows, n_columns)
        X.
    values, weights : ndarray of shape (n_rows,)
        y, and the diagonal of W.
    link : Link
        The map from the linear predictor to mu.
    offset : float or ndarray of shape (n_rows,), default 0
        The fixed part of the linear predictor.
    penalty : ndarray of shape (n_columns, n_columns), optional
        P, which must be positive semi-definite.
    """

    design: Floats
    values: Floats
    weights: Floats
    link: Link
    offset: Floats | float = 0.0
    penalty: Floats | None = None

    def predict_means(self, coefficients: Floats) -> Floats:
        """Return mu at `coefficients`, shape (n_rows,)."""
        return self.link.invert_link(self.offset + self.design @ coefficients)

    def compute_derivatives(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Return the gradient and the information (the negative Hessian) at `coefficients`."""
        means = self.predict_means(coefficients)
        gradient = self.design.T @ (self.weights * (self.values - means))
        working_weights = self.weights * self.link.compute_slope(means)
        information = (self.design.T * working_weights) @ self.design
        if self.penalty is None:
            return gradient, information
        return gradient - self.penalty @ coefficients, information + self.penalty

    def solve(
        self, initial: Floats | None = None, tolerance: float = 1e-7, min_gain: float = 0.0
    ) -> tuple[Floats, bool]:
        """Solve the equations by Newton's method with step halving.

        Parameters
        ----------
        initial : ndarray of shape (n_columns,), optional
            The starting coefficients, zero by default.
        tolerance : float, default 1e-7
            Iteration stops once a step changes no row's linear predictor by more than this.
        min_gain : float, default 0
            It also stops once a step's predicted gain in log-likelihood is below this.

        Returns
        -------
        coefficients : ndarray of shape (n_columns,)
            The last iterate.
        has_converged : bool
            False if the information became singular or neither stopping rule was met.
        """
        coefficients = np.zeros(self.design.shape[1]) if initial is None else initial
        for _ in range(_MAX_ITERATIONS):
            gradient, information = self.compute_derivatives(coefficients)
            try:
                step = np.linalg.solve(information, gradient)
            except np.linalg.LinAlgError:
                break
            if not np.isfinite(step).all():
                break
            change = self.design @ step
            if np.abs(change).max(initial=0) <= tolerance:
                return coefficients + step, True
            if not (step_size := self._find_step_size(coefficients, step, change)):
                break
            coefficients = coefficients + step_size * step
            if abs(gradient @ step) / 2 < min_gain:
                return coefficients, True
        return coefficients, False

    def _find_step_size(self, coefficients: Floats, step: Floats, change: Floats) -> float:
        """Return the largest of 1, 1/2, 1/4, ... that is sure to raise the likelihood, or 0.

        A full `step` can overshoot, as when classes nearly separate. By concavity, the mean of the
        directional derivatives at a step's midpoint and end is a lower bound on its gain.
        """
        linear = self.offset + self.design @ coefficients

        def compute_derivative(step_size: float) -> float:
            residuals = self.values - self.link.invert_link(linear + step_size * change)
            derivative = (self.weights * residuals) @ change
            if self.penalty is not None:
                derivative -= step @ self.penalty @ (coefficients + step_size * step)
            return float(derivative)

        # An overflow gives -inf or NaN, which rejects that step size.
        with np.errstate(over="ignore", invalid="ignore"):
            for step_size in 0.5 ** np.arange(_MAX_HALVINGS):
                if compute_derivative(step_size / 2) + compute_derivative(step_size) >= 0:
                    return float(step_size)
        return 0.0
