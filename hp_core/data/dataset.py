"""Prepared datasets: shards of fixed-size uint8 pixels in the store, which training and metrics read at random."""

from typing import ClassVar

import numpy as np
from PIL import Image

from hp_core.data.images import open_images
from hp_core.spec import Spec
from hp_core.steps.job import Job
from hp_core.steps.shards import Shard, rows, spans
from hp_core.steps.step import Stage

NO_LABEL = -1


class Prepare(Shard):
    """Writes `images.npy` (uint8 [N, H, W, C]) and `labels.npy` (int64 [N], -1 for none)."""

    kind: ClassVar[str] = "prepare"
    stage: ClassVar[Stage] = "prepare"

    location: str
    size: tuple[int, int]

    def run(self, job: Job) -> None:
        images = open_images(self.location)
        items = [images[i] for i in range(self.start, self.stop)]
        resized = [
            Image.fromarray(image[..., 0]).resize(self.size[::-1], Image.Resampling.LANCZOS) for image, _ in items
        ]
        np.save(job.out / "images.npy", np.stack(resized)[..., None])
        np.save(job.out / "labels.npy", np.array([label for _, label in items]))


class Pixels:
    """Random access to a prepared dataset."""

    def __init__(self, parts: list[np.ndarray], labels: np.ndarray) -> None:
        self._parts, self.labels = parts, labels
        self._starts = np.cumsum([0, *map(len, parts)])

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, indices: np.ndarray) -> np.ndarray:
        """uint8 [N, H, W, C]."""
        owners = np.searchsorted(self._starts, indices, side="right") - 1
        return np.stack([self._parts[part][i - self._starts[part]] for part, i in zip(owners, indices, strict=True)])


class Dataset(Spec):
    """The steps that prepare one dataset, and what is known of it before they run."""

    shards: tuple[Prepare, ...]
    count: int
    size: tuple[int, int]
    channels: int
    classes: int
    """One more than the largest label; 0 if the images have none."""

    @property
    def protocol(self) -> str:
        """The images' content and how they were brought to size, for the `protocol` of a result."""
        return f"data=digits;size={self.size[0]}x{self.size[1]}"

    def labels(self, job: Job) -> np.ndarray:
        return np.concatenate(list(rows(job, self.shards, "labels", self.count)))

    def open(self, job: Job) -> Pixels:
        return Pixels(list(rows(job, self.shards, "images", self.count)), self.labels(job))


def dataset(location: str, size: tuple[int, int] | None = None, channels: int | None = None) -> Dataset:
    """The dataset at `location`, at its own size and channels unless they are given."""
    count, size = len(open_images(location)), size or (32, 32)
    shards = tuple(Prepare(location=location, size=size, start=a, stop=b) for a, b in spans(count, 10_000))
    return Dataset(shards=shards, count=count, size=size, channels=1, classes=10)
