"""Perceptual smoothness (Liu et al., CVPR 2021), from the distances along a path."""

import numpy as np
from numpy.typing import ArrayLike

from hp_core.errors import UserError

FLOOR = 1e-6
"""Added to every step, as the paper's code does, so that a path that never moves has a score."""


def gini(steps: np.ndarray) -> np.ndarray:
    """Over the last axis: 0 if all steps are equal, and nearly 1 for a single jump."""
    count = steps.shape[-1]
    return np.sort(steps) @ (2 * np.arange(1, count + 1) - count - 1) / (count * steps.sum(axis=-1))


def perceptual_smoothness(steps: ArrayLike, direct: ArrayLike) -> np.ndarray:
    """The harmonic mean [paths] of directness and evenness.

    `steps` [paths, steps] are the distances between neighbouring frames, and `direct` [paths] from first to last.
    """
    steps, direct = np.asarray(steps, dtype=np.float64), np.asarray(direct, dtype=np.float64)
    if steps.ndim != 2 or steps.shape[1] == 0 or direct.shape != steps.shape[:1]:
        raise UserError(f"Give steps [paths, steps] and direct [paths]; got {steps.shape} and {direct.shape}.")
    if not all(np.isfinite(distances).all() and (distances >= 0).all() for distances in (steps, direct)):
        raise UserError("Distances must be finite and not negative.")
    steps = steps + FLOOR
    directness, evenness = np.minimum(1, direct / steps.sum(axis=1)), 1 - gini(steps)
    return 2 * directness * evenness / (directness + evenness)
