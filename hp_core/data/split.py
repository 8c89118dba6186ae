"""Training and test images. The split is the same for every run and every seed."""

from typing import Literal

import numpy as np
from pydantic import PositiveInt

from hp_core.data.labels import Labels
from hp_core.data.stored import Images
from hp_core.data.view import View
from hp_core.errors import UserError
from hp_core.streams import stream


class Split(View):
    side: Literal["train", "test"] = "train"
    held_out: PositiveInt
    per_class: bool = False
    """Whether `held_out` images come from each class. Otherwise labels play no part in the split."""
    classes: PositiveInt | None = None
    """Keep only this many classes, from the first."""

    def pick(self, images: Images, origin: str) -> tuple[np.ndarray, Labels | None]:
        labels = images.labels
        if labels is None:
            raise UserError(f"{origin} has no labels to serve as domains. Put each domain in a subfolder.")
        order, held = stream(0, "split").permutation(len(images)), np.zeros(len(images), bool)
        groups = labels.values[order] if self.per_class else np.zeros_like(order)
        for group in np.unique(groups):
            members = order[groups == group]
            if len(members) <= self.held_out:
                where = f" in class {labels.names[group] if labels.names else group}" if self.per_class else ""
                raise UserError(
                    f"{origin} has {len(members):,} images{where}, and the split holds out {self.held_out:,}. "
                    "Give the whole dataset."
                )
            held[members[: self.held_out]] = True
        indices = np.flatnonzero((held == (self.side == "test")) & (labels.values < (self.classes or labels.classes)))
        return indices, Labels(labels.values[indices], labels.names[: self.classes])
