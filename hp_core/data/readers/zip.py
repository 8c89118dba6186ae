"""A zip of image files, NVIDIA's among them. Nothing is unpacked to the disk."""

import threading
from dataclasses import dataclass, field
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from hp_core.data.image_files import image_files
from hp_core.data.limits import MAX_EXPANSION, MAX_FILE_BYTES
from hp_core.data.origin import READERS, Place, Reader
from hp_core.data.stored import Images
from hp_core.errors import UserError
from hp_core.steps.folders import Tree, disk_stamp, is_junk


@dataclass(frozen=True)
class _Archive(Tree):
    archive: ZipFile
    members: dict[str, ZipInfo]
    lock: threading.Lock = field(default_factory=threading.Lock)

    def read(self, name: str, limit: int) -> bytes:
        member = self.members[name]
        # zipfile unpacks the other methods without a bound
        if member.flag_bits & 1 or member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise UserError(f"{self.shown(name)} is encrypted, or not compressed by Deflate. Unpack the zip first.")
        if member.file_size >= limit > MAX_FILE_BYTES:
            raise UserError(f"{self.shown(name)} unpacks to more than the limit of {MAX_FILE_BYTES:,} bytes.")
        try:
            with self.lock, self.archive.open(member) as file:
                return file.read(min(limit, member.file_size + 1))
        except Exception as error:  # zipfile and zlib raise many kinds
            raise UserError(f"{self.shown(name)} is damaged ({error}). Copy or download the zip again.") from None


def _claims(place: Place) -> bool:
    return place.head.startswith((b"PK\3\4", b"PK\5\6")) or (bool(place.file) and place.name.lower().endswith(".zip"))


def _open(place: Place) -> Images:
    assert place.file is not None
    stamp = disk_stamp([place.file])
    try:
        archive = ZipFile(place.file)
    except Exception as error:  # as above
        raise UserError(f"{place.name} is not a whole zip file ({error}). Copy or download it again.") from None
    members: dict[str, ZipInfo] = {}
    for member in archive.infolist():
        parts = member.filename.replace("\\", "/").split("/")
        name = "/".join(part for part in parts if part not in ("", ".", ".."))
        name = member.filename if name == member.filename else name  # one string, not two, for each of millions
        if parts[-1] and not is_junk(name) and members.setdefault(name, member) is not member:
            raise UserError(f"{place.name} holds two files called {name}. Make the zip again.")
    unpacked = sum(member.file_size for member in members.values())
    if unpacked > max(MAX_FILE_BYTES, MAX_EXPANSION * place.file.stat().st_size):
        raise UserError(
            f"{place.name} unpacks to {unpacked:,} bytes, more than the limit of {MAX_EXPANSION} times its size. "
            "If you trust it, unpack it first."
        )
    return image_files(_Archive(place.name, sorted(members), stamp, archive, members), place.origin)


READERS.register("zip")(Reader(_claims, _open, takes_table=True))
