"""LMDB databases: LSUN's, with an image under every key, and rosinality's, with keys such as `256-00042`."""

import re
from array import array
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from hp_core.data.limits import MAX_FILE_BYTES
from hp_core.data.lmdb_pages import MAGIC, entries
from hp_core.data.open_file import OpenFile
from hp_core.data.origin import READERS, Place, Reader
from hp_core.data.stored import Images
from hp_core.errors import UserError
from hp_core.steps.folders import disk_stamp
from hp_core.steps.source import local_copy

DATA_FILE = "data.mdb"
_NUMBERED = re.compile(rb"([0-9]{1,5})-([0-9]{5,12})")


@dataclass(kw_only=True, eq=False, repr=False)
class _Values(Images):
    file: OpenFile
    spans: np.ndarray
    """The offset and size of each image."""

    def __len__(self) -> int:
        return len(self.spans)

    def name(self, index: int) -> str:
        return f"Image {index} of {self.file.name}"

    def record(self, index: int) -> bytes:
        offset, size = self.spans[index].tolist()
        if size > MAX_FILE_BYTES:
            raise UserError(f"{self.name(index)} is larger than the limit of {MAX_FILE_BYTES:,} bytes.")
        return self.file.read(offset, size)


def _claims(place: Place) -> bool:
    if place.tree:
        return DATA_FILE in place.tree.names
    return place.head[16:20] == MAGIC or (place.file is not None and place.name.endswith(".mdb"))


def _open(place: Place) -> Images:
    path = local_copy(place.tree.child(DATA_FILE)) if place.tree else place.file
    assert path is not None
    stamp, file = disk_stamp([path]), OpenFile(path.open("rb"), place.name)
    every, length = array("q"), None
    by_side: dict[int, array[int]] = defaultdict(lambda: array("q"))
    for key, offset, size in entries(file):
        every.extend((offset, size))
        if key == b"length":
            length = file.read(offset, min(size, 20))
        elif match := _NUMBERED.fullmatch(key):
            by_side[int(match[1])].extend((int(match[2]), offset, size))
    if not every:
        raise UserError(f"{place.name} is empty: it holds no images.")
    all_numbered = sum(map(len, by_side.values())) // 3 == len(every) // 2
    if length is None and not all_numbered:
        return _Values(file=file, spans=np.array(every).reshape(-1, 2), stamp=stamp)

    wanted = place.origin.size
    side = wanted[0] if wanted and wanted[0] == wanted[1] and wanted[0] in by_side else max(by_side, default=0)
    notes = [f"Read the {side} px images; it holds {', '.join(map(str, sorted(by_side)))}."] if len(by_side) > 1 else []
    rows = np.array(by_side[side]).reshape(-1, 3)
    rows = rows[np.argsort(rows[:, 0])]  # from 100000 on, the keys' order is not the images'
    if not len(rows) or length != b"%d" % len(rows) or (rows[:, 0] != np.arange(len(rows))).any():
        raise UserError(
            f"{place.name} is unfinished, or not in rosinality's layout: its `length` does not match its "
            f"{len(rows):,} images with keys such as 256-00000. Make it again."
        )
    return _Values(file=file, spans=rows[:, 1:], notes=notes, stamp=stamp and f"{stamp} {side}")


READERS.register("LMDB")(Reader(_claims, _open))
