"""Bringing an image of any shape to the prepared one."""

from typing import Annotated, Literal

import numpy as np
from PIL import Image
from pydantic import Field

from hp_core.data.limits import MAX_SIDE
from hp_core.spec import Spec

Crop = Literal["centre", "pad", "stretch"]
Resize = Literal["lanczos", "bicubic", "bilinear", "box", "nearest"]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]


class Fit(Spec):
    size: tuple[Side, Side]
    """Height and width."""
    channels: Literal[1, 3]
    crop: Crop = "centre"
    resize: Resize = "lanczos"

    @property
    def image_bytes(self) -> int:
        return self.size[0] * self.size[1] * self.channels

    def __call__(self, image: Image.Image) -> np.ndarray:
        """uint8 [H, W, C], from an image in mode L or RGB."""
        if self.channels == 1 and image.mode != "L":
            image = image.convert("L")
        if image.size != self.size[::-1]:
            image = self._to_size(image)
        if self.channels == 3 and image.mode != "RGB":
            image = image.convert("RGB")
        return np.asarray(image).reshape(*self.size, self.channels)

    def _to_size(self, image: Image.Image) -> Image.Image:
        height, width = self.size
        method = Image.Resampling[self.resize.upper()]
        if self.crop == "pad":
            scale = min(1, width / image.width, height / image.height)
            inner = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))), method)
            return _middle(inner, width, height)
        if self.crop == "centre":
            scale = min(image.width / width, image.height / height)
            image = _middle(image, max(1, round(width * scale)), max(1, round(height * scale)))
        return image.resize((width, height), method)


def _middle(image: Image.Image, width: int, height: int) -> Image.Image:
    """The central window, black where it reaches past the image."""
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))
