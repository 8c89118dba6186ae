"""Traversal sheets: one for each layer and seed, with a row for each direction and a column for each step."""

from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from hp_core.directions.discover import DirectionStep
from hp_core.nn.device import batch_of
from hp_core.nn.pixels import quantise, to_stored
from hp_core.sampling.paths import edits
from hp_core.sampling.seeds import Seeded
from hp_core.sampling.sheets import read_pixels, save_png, sheet
from hp_core.steps.job import Job


class Traverse(Seeded):
    """Writes `LAYER-seed0000.png` and so on."""

    kind: ClassVar[str] = "traverse"

    directions: DirectionStep
    strength: PositiveFloat = 3.0
    """The outermost columns, in standard deviations of w along the direction."""
    frames: int = Field(default=7, ge=2, le=101)
    tile: PositiveInt = 256
    """Larger images are reduced by a whole factor, to this height or less."""

    def run(self, job: Job) -> None:
        G = self.model.generator(job)
        strides = self.directions.load(job).strides(G)
        distances = torch.linspace(-self.strength, self.strength, self.frames, device=G.device)
        sheets = [(layer, seed) for layer in strides for seed in self.seeds]
        for done, (layer, seed) in enumerate(sheets, start=1):
            offsets = (strides[layer][:, None] * distances[:, None]).flatten(0, 1)
            batches = edits(G, self.ws(G, [seed]), "const", layer, offsets, batch_of(job.runtime, G.spec.pixels))
            tiles = np.concatenate([to_stored(quantise(self._reduced(images))) for images in batches])
            save_png(sheet(tiles.reshape(-1, self.frames, *tiles.shape[1:])), job.out / _file(layer, seed))
            job.progress(done / len(sheets))

    def tiles(self, folder: Path, seed: int) -> dict[str, np.ndarray]:
        """Each layer's sheet, from the step's output, as uint8 [directions, frames, H, W, C]."""
        generator = self.model.outline.generator
        tiles = {}
        for layer in generator.style_layers:
            if (folder / _file(layer, seed)).exists():
                pixels = read_pixels(folder / _file(layer, seed))
                height, width = (side // self._factor for side in generator.size)
                tiles[layer] = pixels.reshape(-1, height, self.frames, width, pixels.shape[2]).swapaxes(1, 2)
        return tiles

    @property
    def _factor(self) -> int:
        size = self.model.outline.generator.size
        return min(-(-size[0] // self.tile), *size)

    def _reduced(self, images: Tensor) -> Tensor:
        return F.avg_pool2d(images, self._factor) if self._factor > 1 else images


def _file(layer: str, seed: int) -> str:
    return f"{layer}-seed{seed:04d}.png"
