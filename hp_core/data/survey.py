"""One pass over a dataset's bytes, which gives each image's digest and shape. It is kept while nothing changes."""

import hashlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from zipfile import BadZipFile

import numpy as np

from hp_core.data.stored import Images
from hp_core.steps.files import replacing
from hp_core.steps.job import Progress
from hp_core.steps.runtime import cache_home

T = TypeVar("T")

VERSION = 1
REMOTE_THREADS = 16
ROW = np.dtype([("digest", "V16"), ("shape", "<i4", 3)])


def record_digest(record: bytes) -> bytes:
    return hashlib.sha256(record).digest()[:16]


def chosen(total: int, count: int, start: int, stop: int) -> np.ndarray:
    """Items `start` to `stop` of a subset of `count`, which has one image from each of `count` equal stretches.

    Its place in the stretch is a fixed hash: a constant stride would meet one class alone if the classes alternate.
    """
    positions = np.arange(start, stop)
    if count == total:
        return positions
    lower, upper = positions * total // count, (positions + 1) * total // count
    scatter = np.array([int.from_bytes(record_digest(b"%d" % position)[:4]) for position in range(start, stop)])
    return lower + scatter % (upper - lower)


def in_order(work: Callable[[int], T], indices: np.ndarray, threads: int) -> Iterator[T]:
    """`map` on threads, with few results held at once."""
    if threads == 1:
        yield from map(work, map(int, indices))
        return
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(indices), 8 * threads):
            yield from pool.map(work, indices[first : first + 8 * threads].tolist())


def survey(images: Images, count: int, progress: Progress) -> np.ndarray:
    """A `ROW` for each image of the subset of `count`."""
    path = _path(images.stamp, count) if images.stamp else None
    if path:
        with (
            suppress(OSError, ValueError, KeyError, EOFError, BadZipFile),
            np.load(path) as kept,
        ):  # a zip has checksums
            return kept["rows"]

    def inspect(index: int) -> tuple[bytes, tuple[int, int, int]]:
        record = images.record(index)
        return record_digest(record), images.shape(index, record)

    rows, indices = np.empty(count, ROW), chosen(len(images), count, 0, count)
    for position, row in enumerate(in_order(inspect, indices, REMOTE_THREADS if images.remote else 1)):
        rows[position] = row
        if position % 256 == 0:
            progress(position / count)
    if path:
        with suppress(OSError), replacing(path) as draft:  # a read-only cache only costs time
            np.savez(draft, rows=rows)
    return rows


def forget(stamp: str | None, count: int) -> None:
    """Drop a survey that has proved wrong."""
    if stamp:
        with suppress(OSError):
            os.unlink(_path(stamp, count))


def _path(stamp: str, count: int) -> Path:
    return cache_home() / "surveys" / f"{hashlib.sha256(f'{VERSION} {stamp} {count}'.encode()).hexdigest()[:32]}.npz"
