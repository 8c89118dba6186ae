"""Our own model file."""

from pathlib import Path

from hp_core.checkpoints.checkpoint import Checkpoint, Outline
from hp_core.steps.tensor_file import TensorFormat, under

FORMAT = TensorFormat("model", 1)


def write(checkpoint: Checkpoint, path: Path) -> None:
    tensors = checkpoint.generator.state_dict(prefix="generator.")
    if checkpoint.discriminator is not None:
        tensors |= checkpoint.discriminator.state_dict(prefix="discriminator.")
    FORMAT.write(path, checkpoint.outline.to_json(), tensors)


def read(path: Path) -> Checkpoint:
    header, tensors = FORMAT.read(path)
    outline = Outline.from_json(header, str(path))
    return Checkpoint.assemble(outline, under("generator.", tensors), under("discriminator.", tensors), str(path))
