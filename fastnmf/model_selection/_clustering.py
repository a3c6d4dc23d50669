"""The consensus of the components of many restarts (Kotliar et al., 2019)."""

from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_chunked, silhouette_samples
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from .._errors import IncompatibleInputError
from .._problem.matrix import Array

_NEIGHBOR_FRACTION = 0.3  # of the restarts
_KMEANS_RESTARTS = 10
_EMBEDDING_DIMENSIONS_PER_CLUSTER = 4  # k-means runs in this principal subspace, which contains the centers
_WORKING_MEMORY_MB = 64


class Consensus(NamedTuple):
    """Each array has one item for each cluster."""

    components: Array  # of unit norm
    norms: Array  # the median norm of the members
    stability: Array
    support: Array
    silhouette: float


def cluster_components(restart_components: Array, distance_threshold: float, seed: int) -> Consensus:
    """Filter and cluster components of the shape (restart_count, rank, feature_count)."""
    restart_count, rank, feature_count = restart_components.shape
    points, norms = normalize(
        restart_components.reshape(-1, feature_count).astype(np.float64), copy=False, return_norm=True
    )
    distances = _compute_neighbor_distances(points, int(_NEIGHBOR_FRACTION * restart_count))
    indices = np.flatnonzero(distances <= distance_threshold)
    if len(indices) < rank:
        raise _create_filter_error(len(indices), len(points), rank, distance_threshold)
    points, norms = points[indices], norms[indices]
    labels = _assign_clusters(points, rank, seed)
    members = [np.flatnonzero(labels == label) for label in range(rank)]
    # Where X has fewer distinct components than the rank, the remaining clusters are empty, and stay zero.
    components, statistics = np.zeros((rank, feature_count)), np.zeros((3, rank))
    silhouettes = _compute_silhouettes(points, labels)
    for label, cluster in enumerate(members):
        if len(cluster):
            components[label] = np.median(points[cluster], axis=0)
            support = len(np.unique(indices[cluster] // rank)) / restart_count
            statistics[:, label] = np.median(norms[cluster]), silhouettes[cluster].mean(), support
    median_norms, stability, supports = statistics
    return Consensus(normalize(components), median_norms, stability, supports, float(silhouettes.mean()))


def _create_filter_error(kept_count: int, total_count: int, rank: int, threshold: float) -> ValueError:
    return IncompatibleInputError(
        f"Only {kept_count} of {total_count} components are within the threshold of {threshold:g} of their "
        f"neighbors, too few for {rank} clusters. Increase {{parameter}}, or lower the rank.",
        "distance_threshold",
    )


def _compute_neighbor_distances(points: Array, neighbor_count: int) -> Array:
    """Return each point's mean distance to its nearest other points."""
    if not neighbor_count:
        return np.zeros(len(points))

    def reduce_distances(distances: Array, start: int) -> Array:
        nearest = np.partition(distances, neighbor_count, axis=1)[:, : neighbor_count + 1]  # with the point
        return nearest.sum(axis=1) / neighbor_count

    chunks = pairwise_distances_chunked(
        points, reduce_func=reduce_distances, working_memory=_WORKING_MEMORY_MB
    )
    return np.concatenate(list(chunks))


def _assign_clusters(points: Array, cluster_count: int, seed: int) -> Array:
    dimension_count = _EMBEDDING_DIMENSIONS_PER_CLUSTER * cluster_count
    if dimension_count < min(points.shape):
        left_vectors, singular_values, _ = randomized_svd(
            points, dimension_count, n_iter=1, random_state=seed
        )
        points = left_vectors * singular_values
    return KMeans(cluster_count, n_init=_KMEANS_RESTARTS, random_state=seed).fit_predict(points)


def _compute_silhouettes(points: Array, labels: Array) -> Array:
    """With one cluster there is no other to compare with, so the cosine to its mean is returned instead."""
    cluster_count = len(np.unique(labels))
    if cluster_count == 1:
        return points @ normalize(points.mean(axis=0, keepdims=True))[0]
    if cluster_count == len(points):  # the silhouette of a singleton is defined as 0
        return np.zeros(len(points))
    return silhouette_samples(points, labels, working_memory=_WORKING_MEMORY_MB)
