"""Some of a dataset's images, in an order of their own."""

from abc import abstractmethod
from dataclasses import dataclass
from zlib import crc32

import numpy as np
from PIL import Image

from hp_core.data.decoding import Shape
from hp_core.data.labels import Labels
from hp_core.data.stored import Images
from hp_core.spec import Spec


@dataclass(kw_only=True, eq=False, repr=False)
class Picked(Images):
    whole: Images
    indices: np.ndarray

    def __len__(self) -> int:
        return len(self.indices)

    def name(self, index: int) -> str:
        return self.whole.name(self.indices[index])

    def record(self, index: int) -> bytes:
        return self.whole.record(self.indices[index])

    def shape(self, index: int, record: bytes) -> Shape:
        return self.whole.shape(self.indices[index], record)

    def decode(self, index: int, record: bytes) -> Image.Image:
        return self.whole.decode(self.indices[index], record)


class View(Spec):
    @abstractmethod
    def pick(self, images: Images, origin: str) -> tuple[np.ndarray, Labels | None]:
        """The indices of the images that it keeps, and their labels."""

    def of(self, images: Images, origin: str) -> Images:
        indices, labels = self.pick(images, origin)
        stamp = images.stamp and f"{images.stamp} {self!r} {crc32(indices.tobytes())}"  # labels can move a split
        return Picked(
            whole=images, indices=indices, labels=labels, stamp=stamp, notes=images.notes, remote=images.remote
        )
