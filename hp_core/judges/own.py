"""The user's own feature judge: a module made by an importable function, or a classifier from `hp train`."""

import hashlib
import inspect
import os
import pkgutil
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from pydantic import Field
from torch import nn

from hp_core.errors import UserError
from hp_core.judges.classifier import DIGITS, Classifier, HiddenLayer
from hp_core.judges.judge import CATALOGUE, Judge, catalogued
from hp_core.steps.locations import file_name
from hp_core.steps.source import Source, local_copy


class OwnClassifier(Judge):
    source: Source

    def build(self, weights_folder: str | None) -> nn.Module:
        return HiddenLayer(Classifier.read(self.source.path()))


class Imported(Judge):
    """Its digest covers its tensors, and the source files of its factory and of its layers outside torch."""

    factory: str
    working_folder: str = Field(exclude=True)

    def build(self, weights_folder: str | None) -> nn.Module:
        network, digest = _make(self.factory, self.working_folder)
        if digest != self.digest:
            raise UserError(
                f"The judge {self.factory} gave other weights or code than when the run was planned. "
                "Its function must return the same network on every call and on every worker."
            )
        return network


def feature_judge(name: str) -> Judge:
    """From a name in the catalogue, a `.safetensors` classifier, or `package.module:function`."""
    if file_name(name).endswith(".safetensors"):
        Classifier.read(local_copy(name))
        source = Source.of(name)
        return OwnClassifier(
            name=_own_name(Path(file_name(name)).stem),
            digest=source.digest,
            preprocessing=DIGITS.preprocessing,
            size=DIGITS.size,
            seconds=DIGITS.seconds,
            source=source,
        )
    if ":" not in name:
        return catalogued(name, "feature")
    return Imported(
        name=_own_name(name.rpartition(":")[2]),
        digest=_make(name, os.getcwd())[1],
        preprocessing="uint8",
        size=224,  # a guess at its work, for batches and shards
        seconds=0.05,
        factory=name,
        working_folder=os.getcwd(),
    )


def _own_name(text: str) -> str:
    """Never a catalogue's name: `fid` and `fd_dinov2` mean one network each."""
    name = re.sub(r"\W", "_", text)
    return f"own_{name}" if name in CATALOGUE else name


def _make(factory: str, working_folder: str) -> tuple[nn.Module, str]:
    try:
        with _importing_from(working_folder):
            function = pkgutil.resolve_name(factory)
            network = function()
    except Exception as error:  # the user's code can raise anything
        raise UserError(f"Cannot make the judge {factory}: {type(error).__name__}: {error}") from None
    if not isinstance(network, nn.Module):
        raise UserError(f"The judge {factory} must return a torch.nn.Module, not a {type(network).__name__}.")
    digest = hashlib.sha256(factory.encode())
    for name, tensor in network.state_dict().items():
        digest.update(name.encode() + tensor.cpu().flatten().view(torch.uint8).numpy().tobytes())
    modules = {item.__module__ for item in (function, *map(type, network.modules()))}
    for module in sorted(name for name in modules if name.partition(".")[0] != "torch"):
        digest.update(Path(inspect.getfile(sys.modules[module])).read_bytes())
    return network, digest.hexdigest()


@contextmanager
def _importing_from(folder: str) -> Iterator[None]:
    sys.path.append(folder)
    try:
        yield
    finally:
        sys.path.remove(folder)
