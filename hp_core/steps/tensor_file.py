"""The container of every tensor format of ours: safetensors, with a versioned JSON header under the key `hp`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from hp_core.errors import UserError
from hp_core.steps.files import replacing


@dataclass(frozen=True)
class TensorFormat:
    kind: str
    version: int
    plain: tuple[str, ...] = ()
    """Fields of the header that are repeated as metadata of their own, for other programs to read."""

    def write(self, path: Path, header: dict[str, Any], tensors: Mapping[str, Tensor]) -> None:
        text = json.dumps({"format": self.kind, "version": self.version, **header})
        metadata = {"hp": text} | {name: header[name] for name in self.plain}
        with replacing(path) as draft:
            draft.touch()
            mode = draft.stat().st_mode  # safetensors would leave the file readable by its owner alone
            save_file({name: t.detach().cpu().contiguous() for name, t in tensors.items()}, draft, metadata)
            draft.chmod(mode)

    def read(self, path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
        try:
            with safe_open(path, "pt") as file:
                header = json.loads((file.metadata() or {}).get("hp", "{}"))
                kind, version = header.pop("format", None), int(header.pop("version", 0))
                tensors = {name: file.get_tensor(name) for name in file.keys()} if kind == self.kind else {}  # noqa: SIM118
        except (SafetensorError, ValueError, TypeError, AttributeError) as error:
            raise UserError(f"{path} is not a whole safetensors file ({error}). Copy or make it again.") from None
        if kind != self.kind:
            found = f"an hp {kind} file" if kind else "a safetensors file from another program"
            raise UserError(f"{path} is {found}, not an hp {self.kind} file.")
        if version > self.version:
            raise UserError(f"{path} has format version {version}, and this hp reads up to {self.version}. Upgrade hp.")
        return header, tensors


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
