"""Design-based means and covariances for clustered, stratified and weighted samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.sampling.estimate import Z_95, Estimate


@dataclass(frozen=True, eq=False)
class SamplingDesign:
    """How the rows of a sample relate to the population that it describes.

    Parameters
    ----------
    clusters : ndarray of shape (n_rows,)
        Each row's non-negative cluster index. Rows of different clusters are independent.
    strata : ndarray of shape (n_rows,)
        Each row's non-negative stratum index. The number of clusters sampled from a stratum is
        treated as fixed.
    weights : ndarray of shape (n_rows,)
        Each row's sampling weight, proportional to the number of people that it represents.

    Raises
    ------
    ValueError
        If the shapes differ, a weight is not positive and finite, or a cluster spans two strata.
    """

    clusters: Integers
    strata: Integers
    weights: Floats

    def __post_init__(self) -> None:
        shapes = self.clusters.shape, self.strata.shape, self.weights.shape
        if set(shapes) != {(len(self),)}:
            raise ValueError(f"clusters, strata and weights must be equally long, got {shapes}.")
        if not ((self.weights > 0) & (self.weights < np.inf)).all():
            raise ValueError("weights must be positive and finite.")
        if (self._cluster_strata[self._cluster_index] != self.strata).any():
            raise ValueError("clusters must be nested in strata.")

    @classmethod
    def from_clusters(cls, clusters: Integers) -> SamplingDesign:
        """Return the design of an equally weighted, unstratified sample of `clusters`."""
        return cls(clusters, np.zeros(len(clusters), dtype=int), np.ones(len(clusters)))

    @classmethod
    def from_row_count(cls, row_count: int) -> SamplingDesign:
        """Return the design of a simple random sample of `row_count` rows."""
        return cls.from_clusters(np.arange(row_count))

    @classmethod
    def concatenate(cls, designs: Sequence[SamplingDesign]) -> SamplingDesign:
        """Return the design of pooled samples that share no cluster.

        Strata with the same index are merged, and the weights keep their scales.
        """
        clusters = [design.clusters * len(designs) + index for index, design in enumerate(designs)]
        return cls(
            np.concatenate(clusters),
            np.concatenate([design.strata for design in designs]),
            np.concatenate([design.weights for design in designs]),
        )

    def __len__(self) -> int:
        return len(self.clusters)

    def take(self, rows: Flags | Integers | slice) -> SamplingDesign:
        """Return the design of `rows` as a separate sample, with consecutive cluster indices.

        One cluster has no variance between clusters, so its rows are then treated as independent,
        and the estimates describe that cluster alone.
        """
        clusters = _renumber(self.clusters[rows])
        if not clusters.any():
            clusters = np.arange(len(clusters))
        return SamplingDesign(clusters, self.strata[rows], self.weights[rows])

    @property
    def cluster_count(self) -> int:
        """The number of distinct clusters."""
        return len(self._cluster_strata)

    @property
    def degrees_of_freedom(self) -> int:
        """The number of clusters minus the number of strata, and at least 1."""
        return max(self.cluster_count - int(np.count_nonzero(np.bincount(self.strata))), 1)

    @property
    def relative_weights(self) -> Floats:
        """The sampling weights, scaled to a mean of 1."""
        return self.weights / self.weights.mean()

    def compute_mean(self, values: Floats | Flags) -> Floats:
        """Return the weighted mean of `values`, shaped (n_rows, ...), over its first axis."""
        return np.average(values, axis=0, weights=self.weights)

    def estimate_mean(self, values: Floats) -> Estimate:
        """Return the weighted mean of `values`, shaped (n_rows,), with a Student's t interval."""
        return Estimate.from_standard_error(
            float(self.compute_mean(values)),
            np.sqrt(self.estimate_variance(values)),
            self.degrees_of_freedom,
        )

    def estimate_variance(self, values: Floats) -> float:
        """Return the sampling variance of the weighted mean of `values`, shaped (n_rows,)."""
        return float(self.estimate_covariance(values[:, None])[0, 0])

    def estimate_covariance(self, values: Floats) -> Floats:
        """Return the sampling covariance of the weighted column means, by Taylor linearisation.

        Parameters
        ----------
        values : ndarray of shape (n_rows, n_columns)
            Observations or influence function values, not multiplied by the sampling weights.

        Returns
        -------
        ndarray of shape (n_columns, n_columns)

        Notes
        -----
        Each stratum of G clusters adds G / (G - 1) * sum_g (S_g - mean S)(S_g - mean S)', where
        S_g is cluster g's sum of w (y - weighted mean) / sum w (Binder 1983). With one stratum and
        equal weights this is the cluster-robust covariance of Liang and Zeger (1986). It assumes
        that no cluster dominates. A stratum of one cluster adds S_g S_g', which is conservative.
        """
        proportions = self.weights / self.weights.sum()
        sums = self.sum_by_cluster((values - self.compute_mean(values)) * proportions[:, None])
        covariance = np.zeros((values.shape[1], values.shape[1]))
        for stratum in np.flatnonzero(np.bincount(self._cluster_strata)):
            deviations = sums[self._cluster_strata == stratum]
            if (count := len(deviations)) > 1:
                deviations = (deviations - deviations.mean(axis=0)) * np.sqrt(count / (count - 1))
            covariance += deviations.T @ deviations
        return covariance

    def sum_by_cluster(self, values: Floats) -> Floats:
        """Return the unweighted sums of `values`, (n_rows, ...), shaped (n_clusters, ...)."""
        sums = np.zeros((self.cluster_count, *values.shape[1:]))
        if self.cluster_count == len(self):  # assignment is much faster than `np.add.at`
            sums[self._cluster_index] = values
        else:
            np.add.at(sums, self._cluster_index, values)
        return sums

    def compute_small_sample_factor(self, arm: Integers) -> float:
        """Return the t quantile over the normal's, for the arm with the fewest degrees of freedom.

        `arm` holds each row's arm index.
        """
        degrees_of_freedom = min(
            self.take(arm == index).degrees_of_freedom for index in np.flatnonzero(np.bincount(arm))
        )
        return float(stdtrit(degrees_of_freedom, 0.975) / Z_95)

    @cached_property
    def _cluster_index(self) -> Integers:
        return _renumber(self.clusters)

    @cached_property
    def _cluster_strata(self) -> Integers:
        """Each cluster's stratum, shape (n_clusters,)."""
        strata = np.zeros(self._cluster_index.max(initial=-1) + 1, dtype=int)
        strata[self._cluster_index] = self.strata
        return strata


def _renumber(indices: Integers) -> Integers:
    """Return non-negative `indices` renumbered 0, 1, 2, ..., preserving their order."""
    return (np.cumsum(np.bincount(indices) > 0) - 1)[indices]
