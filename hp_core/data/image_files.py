"""A dataset with one file for each image, in a folder or an archive."""

import posixpath
from dataclasses import dataclass

from hp_core.data.decoding import has_image_signature, is_image_name
from hp_core.data.label_table import read_table
from hp_core.data.labels import Labels, from_dataset_json, from_subfolders
from hp_core.data.limits import MAX_FILE_BYTES
from hp_core.data.origin import Origin
from hp_core.data.stored import Images
from hp_core.errors import UserError
from hp_core.steps.folders import Tree

NVIDIA_LABELS = "dataset.json"

_FOREIGN = """.heic .heif .hif .jxl .jxr .jpx .jpf .exr .hdr .pfm .pam .psd .xcf .svg .eps .tga .dds .dib .pcx .qoi .sgi
    .dcm .fits .dng .raw .cr2 .cr3 .crw .nef .nrw .arw .orf .raf .rw2 .pef .srw"""
_FOREIGN_SUFFIXES = tuple(_FOREIGN.split())
_SIDECAR_SUFFIXES = (".txt", ".json", ".xml", ".xmp", ".csv", ".md", ".yaml", ".npy", ".mat", ".pts", ".caption")


@dataclass(kw_only=True, eq=False, repr=False)
class ImageFiles(Images):
    tree: Tree
    names: list[str]

    def __len__(self) -> int:
        return len(self.names)

    def name(self, index: int) -> str:
        return self.tree.shown(self.names[index])

    def record(self, index: int) -> bytes:
        return _whole(self.tree, self.names[index])


def image_files(tree: Tree, origin: Origin) -> ImageFiles:
    """Every image of the tree, labelled by the origin's table, or else dataset.json, or else its subfolders."""
    notes: list[str] = []
    names = image_names(tree, notes)
    if not names:
        raise UserError(f"{tree.shown('').rstrip('/')} holds no images.")
    if origin.labels:
        labels: Labels | None = read_table(origin.labels, origin.column).labels_for(tree.location, names, notes)
    elif origin.column:
        raise UserError("--column picks a column of a label table. Name the table with --labels.")
    else:
        labels = _own_labels(tree, names, notes)
    return ImageFiles(tree=tree, names=names, labels=labels, notes=notes, stamp=tree.stamp, remote=tree.remote)


def image_names(tree: Tree, notes: list[str]) -> list[str]:
    """The files that are images. One that would be left out although it is a picture is refused."""
    others = [name for name in tree.names if not is_image_name(name)]
    if foreign := [name for name in others if name.lower().endswith(_FOREIGN_SUFFIXES)]:
        raise UserError(
            f"{len(foreign):,} image(s), such as {tree.shown(foreign[0])}, are in a format that hp cannot read. "
            "Convert them to PNG or JPEG, or move them away."
        )
    for name in others:
        if not name.lower().endswith(_SIDECAR_SUFFIXES) and has_image_signature(tree.read(name, 32)):
            raise UserError(f"{tree.shown(name)} is an image without an image's extension. Rename or remove it.")
    if ignored := [name for name in others if posixpath.basename(name) != NVIDIA_LABELS]:
        notes.append(f"Ignored {len(ignored):,} file(s) that are not images, such as {ignored[0]}.")
    return [name for name in tree.names if is_image_name(name)]


def _own_labels(tree: Tree, names: list[str], notes: list[str]) -> Labels | None:
    for file in tree.names:
        if posixpath.basename(file) == NVIDIA_LABELS:
            prefix = file.removesuffix(NVIDIA_LABELS)
            if names[0].startswith(prefix) and names[-1].startswith(prefix):
                inner = [name.removeprefix(prefix) for name in names]
                return from_dataset_json(_whole(tree, file), inner, tree.shown(file), notes)
    return from_subfolders(names, notes)


def _whole(tree: Tree, name: str) -> bytes:
    content = tree.read(name, MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise UserError(f"{tree.shown(name)} is larger than the limit of {MAX_FILE_BYTES:,} bytes. Remove it.")
    return content
