"""Our own model file."""

from pathlib import Path
from typing import Any

from hp_core.checkpoints.checkpoint import Checkpoint, Outline
from hp_core.checkpoints.contents import Contents
from hp_core.checkpoints.limits import check_header
from hp_core.checkpoints.refusals import blaming
from hp_core.steps.tensor_file import TensorFormat, under

FORMAT = TensorFormat("model", 1)


def write(checkpoint: Checkpoint, path: Path) -> None:
    tensors = checkpoint.generator.state_dict(prefix="generator.")
    if checkpoint.discriminator is not None:
        tensors |= checkpoint.discriminator.state_dict(prefix="discriminator.")
    FORMAT.write(path, checkpoint.outline.to_json(), tensors)


def read(path: Path) -> Checkpoint:
    with blaming(str(path), path):
        return contents_of(path).build()


def contents_of(path: Path) -> Contents:
    header, tensors = FORMAT.read(path)
    return Contents(outline_of(header), under("generator.", tensors), under("discriminator.", tensors))


def outline_of(header: dict[str, Any]) -> Outline:
    check_header(header)
    return Outline.from_json(header, "Its header is not valid")
