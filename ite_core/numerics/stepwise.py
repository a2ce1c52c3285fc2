"""Stepwise least-squares regression with the sweep operator."""

import numpy as np
from scipy.linalg.blas import dger

from ite_core._util.arrays import Flags, Floats, Integers

_PATIENT_CHUNK_SIZE = 10_000  # limits memory


def orthonormalise_rows(design: Floats) -> Floats:
    """Return an orthonormal basis of `design`'s row space; much faster than QR for many columns."""
    gram = compute_gram(design)
    norms = np.sqrt(np.diag(gram).clip(1e-12))
    eigenvalues, eigenvectors = np.linalg.eigh(gram / np.outer(norms, norms))
    is_nonzero = eigenvalues > 1e-9
    return (
        eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero]) / norms[:, None]
    ).T.astype(np.float32) @ design


def compute_gram(*blocks: Floats) -> Floats:
    """Return the Gram matrix of the stacked rows of `blocks`, in double precision."""
    gram = np.zeros((sum(map(len, blocks)),) * 2)
    for start in range(0, blocks[0].shape[1], _PATIENT_CHUNK_SIZE):
        rows = np.vstack(
            [block[:, start : start + _PATIENT_CHUNK_SIZE] for block in blocks], dtype=float
        )
        gram += rows @ rows.T
    return gram


class StepwiseRegression:
    """Least squares of one or more responses on a changing selection of the same columns.

    Parameters
    ----------
    gram : ndarray of shape (column_count + n_responses, column_count + n_responses)
        The Gram matrix of the columns, followed by the responses.
    column_count : int
        The number of candidate columns.
    collinearity_tolerance : float
        A column can enter only if the selected ones leave more than this fraction of its squared
        norm unexplained.
    """

    def __init__(self, gram: Floats, column_count: int, collinearity_tolerance: float) -> None:
        self._swept = np.array(gram, dtype=float, order="F")
        self._columns, self._responses = slice(column_count), slice(column_count, None)
        self._min_pivots = collinearity_tolerance * np.diag(gram)[self._columns] + 1e-20
        self.is_selected: Flags = np.zeros(column_count, dtype=bool)

    @property
    def residual_sums_of_squares(self) -> Floats:
        """The RSS of each response, shape (n_responses,)."""
        return np.diag(self._swept)[self._responses].copy()

    def get_coefficients(self, columns: Flags | Integers) -> Floats:
        """Return the coefficients of the selected `columns`, shape (columns, n_responses)."""
        return self._swept[self._columns, self._responses][columns]

    def compute_rss_changes(self) -> Floats:
        """Return the absolute change in RSS from adding or removing each column.

        The shape is (n_responses, column_count). A collinear column has -inf.
        """
        pivots = np.abs(np.diag(self._swept)[self._columns])
        return np.divide(
            self._swept[self._responses, self._columns] ** 2,
            pivots,
            out=np.full((len(self._swept) - len(pivots), len(pivots)), -np.inf),
            where=self.is_selected | (pivots > self._min_pivots),
        )

    def sweep_column(self, column: int) -> None:
        """Add `column` to the selection, or remove it if it is selected."""
        pivot, pivot_column = self._swept[column, column], self._swept[:, column].copy()
        self._swept = dger(-1 / pivot, pivot_column, pivot_column, a=self._swept, overwrite_a=True)
        self._swept[column] = self._swept[:, column] = pivot_column / abs(pivot)
        self._swept[column, column] = -1 / pivot
        self.is_selected[column] ^= True

    def add_columns(
        self, penalties: Floats | float, max_additions: int, min_rss: Floats | None = None
    ) -> list[int]:
        """Run forward selection until no column's gain for any response exceeds its penalty.

        Parameters
        ----------
        penalties : float or ndarray of shape (column_count,)
            The gain that each column must exceed. A gain is a reduction in RSS.
        max_additions : int
            The maximum number of columns to add.
        min_rss : ndarray of shape (n_responses,), optional
            If given, gains are fractions of each response's current RSS, floored at this.

        Returns
        -------
        list of int
            The indices of the added columns, in order of selection.
        """
        added: list[int] = []
        for _ in range(max_additions):
            gains = self.compute_rss_changes()
            if min_rss is not None:
                gains /= np.maximum(self.residual_sums_of_squares, min_rss)[:, None]
            net_gains = np.where(self.is_selected, -np.inf, gains.max(axis=0) - penalties)
            if net_gains.max(initial=0) <= 0:
                break
            added.append(int(net_gains.argmax()))
            self.sweep_column(added[-1])
        return added

    def drop_columns(self, penalties: Floats) -> None:
        """Run backward elimination until each selected column's gain reaches its penalty."""
        while True:
            gains = self.compute_rss_changes().max(axis=0)
            net_gains = np.where(self.is_selected, penalties - gains, 0)
            if not net_gains.max() > 0:
                return
            self.sweep_column(int(net_gains.argmax()))
