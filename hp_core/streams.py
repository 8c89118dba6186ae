"""Random streams addressed by position, so that no draw depends on batches, shards, workers or restarts."""

from zlib import crc32

import numpy as np


def stream(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """The stream of item `index` (a sample, a step, an epoch) for one purpose."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(crc32(purpose.encode()), index)))
