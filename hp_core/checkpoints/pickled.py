"""The data in a pickle or a torch file, through an allow-list. Nothing that a file names is imported or called."""

import math
import mmap
import struct
import zipfile
import zlib
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor

from hp_core.checkpoints.limits import MAX_EXPANSION, MAX_OPERATIONS, within
from hp_core.checkpoints.opcodes import PERSISTENT_ID, Call, Cursor, Global, parse
from hp_core.checkpoints.refusals import READABLE, other_model
from hp_core.errors import UserError

ZIP_MAGIC, PICKLE_MAGIC = b"PK\x03\x04", b"\x80"
TORCH_MAGIC = 0x1950A86A20F9469CFC6C

STORAGES = {
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.BoolStorage": torch.bool,
    "torch.ByteStorage": torch.uint8,
    "torch.DoubleStorage": torch.float64,
    "torch.FloatStorage": torch.float32,
    "torch.HalfStorage": torch.float16,
    "torch.IntStorage": torch.int32,
    "torch.LongStorage": torch.int64,
}
ALLOWED = {
    PERSISTENT_ID: "storage",
    "__builtin__.set": "set",
    "_codecs.encode": "bytes",
    "argparse.Namespace": "attributes",
    "builtins.set": "set",
    "collections.OrderedDict": "dict",
    "dnnlib.tflib.network.Network": "tensorflow network",
    "dnnlib.util.EasyDict": "dict",
    "numpy.dtype": "dtype",
    "numpy.ndarray": "type",
    "torch._utils._rebuild_parameter": "parameter",
    "torch._utils._rebuild_tensor_v2": "tensor",
    "torch.storage._load_from_bytes": "torch file",
    "torch_utils.persistence._reconstruct_persistent_obj": "nvidia module",
    **{f"numpy.{core}.multiarray._reconstruct": "array" for core in ("core", "_core")},
    **{f"numpy.{core}.multiarray.scalar": "scalar" for core in ("core", "_core")},
    **{f"numpy.{core}.numeric._frombuffer": "buffer array" for core in ("core", "_core")},
    **dict.fromkeys(STORAGES, "type"),
}
"""Each name that a file may hold, and what we make in its place."""

NUMBER_TYPES = ("b1", "u1", "i1", "i2", "i4", "i8", "f2", "f4", "f8")


class Items(dict[str, Any]):
    """A dict with attributes, such as a state dict's `_metadata`."""

    attributes: Any = None


@dataclass(frozen=True)
class NvidiaModule:
    class_name: str
    state: dict[str, Any]


@dataclass(frozen=True)
class TensorFlowNetwork:
    state: dict[str, Any]


def read(path: Path) -> Any:
    """Dicts, lists, numbers, text and the two classes above. Tensors and arrays are CPU views of the mapped file."""
    with path.open("rb") as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return _Reader().archive(file, data) if data[:4] == ZIP_MAGIC else _Reader().stream(data)


class _Reader:
    """Reads one file. The pickles nested in it share one allowance."""

    def __init__(self) -> None:
        self.spent = 0
        self.latin = cache(partial(bytearray, encoding="latin-1"))

    def spend(self) -> None:
        self.spent += 1
        if self.spent > MAX_OPERATIONS:
            within(self.spent, MAX_OPERATIONS, "or more pickle operations")

    def archive(self, file: BinaryIO, data: memoryview) -> Any:
        """torch's format since 1.6: a zip of one pickle, and a member for each storage."""
        with zipfile.ZipFile(file) as archive:
            members = {info.filename.partition("/")[2]: info for info in archive.infolist()}
            if "data.pkl" not in members or "constants.pkl" in members:
                raise other_model("a TorchScript program" if "data.pkl" in members else "a zip of other files")
            within(sum(info.file_size for info in members.values()), MAX_EXPANSION * len(data), "unpacked bytes")
            contents = {name: _member(archive, info, data) for name, info in members.items()}
        if contents.get("byteorder", b"little") != b"little":
            raise ValueError("its numbers are not little-endian")
        storages = {name.removeprefix("data/"): content for name, content in contents.items()}
        return self.resolve(parse(Cursor(contents["data.pkl"]), _allow, self.spend), storages)

    def stream(self, data: memoryview) -> Any:
        """A plain pickle, or torch's older format: five pickles, then each storage after its length."""
        cursor = Cursor(data)
        first = parse(cursor, _allow, self.spend)
        if first != TORCH_MAGIC:
            return self.resolve(first, {})
        _, _, root, keys = (parse(cursor, _allow, self.spend) for _ in range(4))
        sizes, storages = self.item_sizes(root), {}
        for key in keys:
            self.spend()
            size = sizes[key] * struct.unpack("<Q", cursor.read(8))[0]
            storages[key] = data[cursor.position : cursor.position + size]
            cursor.read(size)
        return self.resolve(root, storages)

    def item_sizes(self, root: Any) -> dict[str, int]:
        """The older format counts a storage in numbers, and gives their type only where the storage is used."""
        sizes, pending = {}, [root]
        while pending:
            match pending.pop():
                case Call(name, [_, Global(kind), str(key), *_]) if name == PERSISTENT_ID:
                    sizes[key] = STORAGES[kind].itemsize
                    continue
                case Call(_, args, state, items):
                    parts = [args, state, items]
                case dict() as mapping:
                    parts = list(mapping.values())
                case list() as parts:
                    pass
                case _:
                    continue
            self.spent += len(parts)
            self.spend()
            pending += parts
        return sizes

    def resolve(self, value: Any, storages: dict[str, memoryview]) -> Any:
        self.spend()
        match value:
            case Call(name, args, state, items):
                args, state, items = self.resolve([args, state, items], storages)
                return self.make(ALLOWED[name], args, state, items, storages)
            case dict():
                return {key: self.resolve(item, storages) for key, item in value.items()}
            case list():
                return [self.resolve(item, storages) for item in value]
        return value

    def make(self, kind: str, args: Any, state: Any, items: Any, storages: dict[str, memoryview]) -> Any:
        match kind, args:
            case "dict", []:
                made = Items(items or {})
                made.attributes = state
                return made
            case "storage", ["storage", Global(name), str(key), _, int(), *view] if view in ([], [None]):
                return _numbers(storages[key], STORAGES[name])
            case "tensor", [Tensor() as storage, int(offset), list(shape), list(strides), _, _]:
                return storage.as_strided(_fitting(shape, storage), strides, offset)
            case "torch file", [data]:
                return self.stream(memoryview(data))
            case (("set" | "parameter"), [value, *_]):
                return value
            case "attributes", []:
                return state or {}
            case "nvidia module", [{"class_name": str(name), "state": dict(fields)}]:
                return NvidiaModule(name, fields)
            case "tensorflow network", []:
                return TensorFlowNetwork(state or items)
            case "bytes", [str(text), "latin1"]:
                return self.latin(text)
            case "dtype", [str(code), *_]:
                if code not in NUMBER_TYPES or state[1] == ">":
                    raise UserError(f"It holds a NumPy array of type {code:.20}, not of plain numbers. {READABLE}")
                return np.dtype(code)
            case "scalar", [np.dtype() as dtype, data]:
                return np.frombuffer(data, dtype).item()
            case "array", _:
                _, shape, dtype, fortran, data = state
                return _array(data, dtype, shape, "F" if fortran else "C")
            case "buffer array", [_, _, _, _]:
                return _array(*args)
        raise ValueError(f"an entry of the kind {kind!r} is malformed")


def _allow(name: str) -> None:
    if name.startswith("training.volumetric_rendering"):
        raise other_model("an EG3D model")
    if name not in ALLOWED:
        raise UserError(f"It asks to run {name!r:.100}, which hp does not allow. Nothing was run. {READABLE}")


def _member(archive: zipfile.ZipFile, info: zipfile.ZipInfo, data: memoryview) -> memoryview:
    if info.header_offset < 0 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{info.filename} cannot be unpacked")
    if info.compress_type == zipfile.ZIP_DEFLATED:
        with archive.open(info) as member:
            return memoryview(bytearray(member.read(info.file_size)))
    start = info.header_offset + 30 + sum(struct.unpack_from("<HH", data, info.header_offset + 26))  # name and extras
    content = data[start : start + info.file_size]
    if info.CRC not in (0, zlib.crc32(content)):  # torch can be told to write no checksums
        raise ValueError(f"{info.filename} fails its checksum")
    return content


def _numbers(data: Any, dtype: torch.dtype) -> Tensor:
    view = memoryview(data)
    if not view:
        return torch.empty(0, dtype=dtype)
    return torch.frombuffer(bytearray(view) if view.readonly else view, dtype=dtype)


def _fitting(shape: list[int], storage: Tensor) -> list[int]:
    """Zero strides would let a few bytes stand for any number of values."""
    within(len(shape), 8, "axes in one tensor")
    if not all(isinstance(size, int) for size in shape) or math.prod(shape) > storage.numel():
        raise ValueError("a tensor is larger than its storage")
    return shape


def _array(data: Any, dtype: np.dtype[Any], shape: list[int], order: str) -> Tensor:
    flat = _numbers(data, getattr(torch, dtype.name))
    if order == "C":
        return flat.view(shape)
    return flat.view(shape[::-1]).permute(tuple(reversed(range(len(shape)))))
