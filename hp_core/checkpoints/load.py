"""Opening a model by name, path or URL."""

import os

from hp_core.assets import ASSETS
from hp_core.checkpoints import native
from hp_core.checkpoints.checkpoint import Checkpoint
from hp_core.models.generator import Generator
from hp_core.steps.source import local_copy

BUILT_IN = {"digits": ASSETS / "digits-stylegan2.safetensors"}


def locate(model: str | os.PathLike[str]) -> str:
    return str(BUILT_IN.get(str(model), model))


def load_checkpoint(model: str | os.PathLike[str]) -> Checkpoint:
    """The averaged generator in a model file, with its discriminator if it has one."""
    return native.read(local_copy(locate(model)))


def load(model: str | os.PathLike[str]) -> Generator:
    """The averaged generator in a model file, frozen and in eval mode."""
    return load_checkpoint(model).generator
