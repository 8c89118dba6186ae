"""Class labels. A dataset has one for every image, or none at all."""

import json
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self

import numpy as np

from hp_core.data.limits import MAX_CLASSES
from hp_core.errors import UserError

_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


@dataclass(frozen=True, eq=False)
class Labels:
    values: np.ndarray
    """int64, from 0."""
    names: tuple[str, ...] = ()
    """What each class is called, where the data says."""

    @property
    def classes(self) -> int:
        return int(self.values.max()) + 1

    @classmethod
    def numbered(cls, numbers: Sequence[int], origin: str) -> Self:
        for number in (min(numbers), max(numbers)):
            if not 0 <= number < MAX_CLASSES:
                raise UserError(f"{origin} has the label {number}. Give every image one from 0 to {MAX_CLASSES - 1:,}.")
        return cls(np.array(numbers, np.int64))

    @classmethod
    def named(cls, names: Sequence[str]) -> Self:
        """Classes in the order of their names, or of their numbers if every name is a number."""
        classes = sorted(set(names))
        if all(re.fullmatch(r"[0-9]{1,18}", name) for name in classes):
            classes.sort(key=int)
        index = {name: position for position, name in enumerate(classes)}
        return cls(np.array([index[name] for name in names], np.int64), tuple(classes))


def from_subfolders(names: Sequence[str], notes: list[str]) -> Labels | None:
    """The first level at which the sorted paths part, leaving aside a split into train and test."""
    depth = len(PurePosixPath(posixpath.commonpath([posixpath.dirname(names[i]) for i in (0, -1)])).parts)
    folders = [_folder(name, depth) for name in names]
    if {folder.lower() for folder in set(folders)} <= _SPLITS:
        notes.append(f"The splits {', '.join(sorted(set(folders)))} are read as one. Name a subfolder to use it alone.")
        folders = [_folder(name, depth + 1) for name in names]
    if all(folders):
        return Labels.named(folders)
    if any(folders):
        notes.append(f"The images have no labels, because {names[folders.index('')]} is not in a class's subfolder.")
    return None


def _folder(name: str, depth: int) -> str:
    parts = name.split("/")[:-1]
    return parts[depth] if depth < len(parts) else ""


def from_dataset_json(content: bytes, names: Sequence[str], origin: str, notes: list[str]) -> Labels | None:
    """NVIDIA's form, `{"labels": [[NAME, LABEL], ...]}` or `{"labels": null}`. Ours adds the classes' names."""
    try:
        record = json.loads(content)
        pairs, classes = record["labels"], tuple(map(str, record.get("hp", {}).get("classes", ())))
        table = {name.replace("\\", "/"): label for name, label in pairs or ()}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        form = '{"labels": [["a.png", 0], ...]} or {"labels": null}'
        raise UserError(f"{origin} is not of the form {form}. Mend or remove it.") from None
    if not table:
        return None
    if len(table) != len(pairs):
        raise UserError(f"{origin} lists an image twice. Keep one label for each.")
    if absent := table.keys() - set(names):
        raise UserError(
            f"{origin} lists {len(absent):,} missing image(s), such as {min(absent)}. Restore or unlist them."
        )
    if all(isinstance(label, list) for label in table.values()):
        notes.append("The labels in dataset.json are vectors, not classes, and are not used.")
        return None
    for name in names:
        if type(table.get(name)) is not int:
            raise UserError(f"{origin} has no whole-number label for {name}. Label every image, or none.")
    labels = Labels.numbered([table[name] for name in names], origin)
    return Labels(labels.values, classes) if len(classes) >= labels.classes else labels
