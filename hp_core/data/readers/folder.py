"""A folder of image files, at any depth."""

from hp_core.data import bapps
from hp_core.data.decoding import is_image_name
from hp_core.data.image_files import image_files
from hp_core.data.origin import READERS, Place, Reader
from hp_core.data.stored import Images


def _claims(place: Place) -> bool:
    return place.tree is not None and any(map(is_image_name, place.tree.names))


def _open(place: Place) -> Images:
    assert place.tree is not None
    if bapps.is_bapps(place.tree) and not place.origin.labels:
        return bapps.triplets(place.tree)
    return image_files(place.tree, place.origin)


READERS.register("image files")(Reader(_claims, _open, takes_table=True))
