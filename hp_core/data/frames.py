"""Image files as the frames of paths: `NAME_000.png`, `NAME_001.png` and so on, or a folder for each path."""

import re

import numpy as np

from hp_core.data.image_files import ImageFiles
from hp_core.data.labels import Labels
from hp_core.data.stored import Images
from hp_core.data.view import View
from hp_core.errors import UserError

_NUMBERED = re.compile(r"(.*?)([0-9]{1,18})\.\w+", re.DOTALL)
_FORM = "Name them NAME_0.png, NAME_1.png and so on, with one NAME or one subfolder for each path."


class FrameOrder(View):
    """Path by path, each in the order of its frames' numbers. An image's label is its path."""

    def pick(self, images: Images, origin: str) -> tuple[np.ndarray, Labels | None]:
        if not isinstance(images, ImageFiles):
            raise UserError(f"Frames must be image files in a folder or a zip, and {origin} is neither. {_FORM}")
        paths: dict[str, list[tuple[int, int]]] = {}
        for index, name in enumerate(images.names):
            if not (match := _NUMBERED.fullmatch(name)):
                raise UserError(f"{images.name(index)} does not end in a frame's number. {_FORM}")
            paths.setdefault(match[1], []).append((int(match[2]), index))
        length = max(map(len, paths.values()))
        for frames in paths.values():
            frames.sort()
            first, where = frames[0][0], images.name(frames[0][1])
            if [number for number, _ in frames] != list(range(first, first + len(frames))):
                raise UserError(f"The path that starts at {where} skips or repeats a number. {_FORM}")
            if len(frames) != length:
                raise UserError(
                    f"The path that starts at {where} has {len(frames)} frames, and another has {length}. "
                    "PS depends on their number: give every path as many."
                )
        indices = np.array([index for frames in paths.values() for _, index in frames])
        return indices, Labels(np.arange(len(indices)) // length)
