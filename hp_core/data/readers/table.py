"""A label table as the dataset: the images that it lists, found in or below its own folder."""

import hashlib
import os

from hp_core.data.decoding import is_image_name
from hp_core.data.image_files import ImageFiles
from hp_core.data.label_table import read_table
from hp_core.data.origin import READERS, Place, Reader
from hp_core.data.stored import Images
from hp_core.errors import UserError
from hp_core.steps.folders import open_folder


def _claims(place: Place) -> bool:
    return place.file is not None and place.name.lower().endswith((".csv", ".tsv", ".txt"))


def _open(place: Place) -> Images:
    if place.origin.labels:
        raise UserError(f"{place.name} is itself a label table. Leave out --labels, or name the images' folder.")
    table = read_table(place.origin.location, place.origin.column)
    remedy = "If the images are elsewhere, run `hp prepare FOLDER --labels TABLE --out FILE.zip` and use that file."
    tree = None if place.name.startswith(("http", "hf:")) else open_folder(os.path.dirname(place.origin.location))
    if tree is None:
        raise UserError(f"Cannot list the images beside {place.name}. {remedy}")
    present = [name for name in tree.names if is_image_name(name)]
    rows = table.match(tree.location, present)
    if missing := set(range(len(table.files))) - set(rows.values()):
        example = table.files[min(missing)][1:]
        raise UserError(f"{place.name} lists {len(missing):,} image(s) not in its folder, such as {example}. {remedy}")
    names = sorted(rows)
    unlisted = len(present) - len(names)
    return ImageFiles(
        tree=tree,
        names=names,
        labels=table.select([rows[name] for name in names]),
        notes=[f"Left out {unlisted:,} image(s) that the table does not list."] if unlisted else [],
        stamp=tree.stamp and hashlib.sha256(os.fsencode("\0".join([tree.stamp, *names]))).hexdigest(),
        remote=tree.remote,
    )


READERS.register("label table")(Reader(_claims, _open, takes_table=True))
