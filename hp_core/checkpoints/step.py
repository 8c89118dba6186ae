"""Steps whose output is a model."""

from abc import abstractmethod
from functools import lru_cache
from pathlib import Path
from typing import ClassVar

import torch

from hp_core.checkpoints import native
from hp_core.checkpoints.checkpoint import Checkpoint, Outline
from hp_core.checkpoints.load import load_checkpoint, locate
from hp_core.models.generator import Generator
from hp_core.nn.device import device_of
from hp_core.steps.job import Job
from hp_core.steps.runtime import Runtime
from hp_core.steps.source import Source
from hp_core.steps.step import Stage, Step

MODEL_FILE = "model.safetensors"


class ModelStep(Step):
    """Writes `model.safetensors`. Its outline is known before it runs, so graphs can be built and checked on it."""

    @property
    @abstractmethod
    def outline(self) -> Outline: ...

    def check(self, runtime: Runtime) -> None:
        device_of(runtime)

    def checkpoint(self, job: Job) -> Checkpoint:
        """A copy of one's own, on the CPU."""
        return native.read(job.fetch(self) / MODEL_FILE)

    def generator(self, job: Job) -> Generator:
        """The frozen generator on the job's device, kept warm between steps. Do not change it."""
        return _warm(job.fetch(self), device_of(job.runtime))


@lru_cache(maxsize=2)
def _warm(folder: Path, device: torch.device) -> Generator:
    return native.read(folder / MODEL_FILE).generator.to(device)


class ImportModel(ModelStep):
    """A model file of the user's, copied into the store in our own format."""

    kind: ClassVar[str] = "import-model"
    stage: ClassVar[Stage] = "prepare"

    source: Source
    found: Outline

    @property
    def outline(self) -> Outline:
        return self.found

    @property
    def title(self) -> str:
        return f"import {Path(self.source.location).name}"

    def run(self, job: Job) -> None:
        native.write(load_checkpoint(self.source.path()), job.out / MODEL_FILE)


def import_model(model: str) -> ImportModel:
    return ImportModel(source=Source.of(locate(model)), found=load_checkpoint(model).outline)
