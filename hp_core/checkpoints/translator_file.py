"""Our own file for translators, and what the reader of any translator's file returns."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from hp_core.checkpoints.checkpoint import check_shapes, fill
from hp_core.checkpoints.limits import MAX_LAYERS, MAX_SIDE, Unfilled, check_header, within
from hp_core.models.translator import TRANSLATORS, Translator, TranslatorSpec
from hp_core.steps.tensor_file import TensorFormat

FORMAT = TensorFormat("translator", 1)
MAX_DOMAINS = MAX_LAYERS**2


@dataclass(frozen=True)
class TranslatorContents:
    """A file's tensors under our names."""

    spec: TranslatorSpec
    tensors: Mapping[str, Tensor]
    notes: tuple[str, ...] = ()
    """What the reader had to assume or leave out. The user gets each as a warning."""

    def checked_spec(self) -> TranslatorSpec:
        """Refuses tensors that do not fit it, without reading their values."""
        check_shapes(self._unfilled(), self.tensors, "Its translator")
        return self.spec

    def build(self) -> Translator:
        """Frozen and in eval mode. The global random state is kept."""
        T = self._unfilled()
        fill(T, self.tensors, "Its translator")
        return T

    def _unfilled(self) -> Translator:
        within(self.spec.resolution, MAX_SIDE, "pixels in an image's side")
        within(self.spec.domains, MAX_DOMAINS, "domains")
        values = sum(tensor.numel() for tensor in self.tensors.values())
        with torch.random.fork_rng(devices=[]), Unfilled(values, "translator"):
            return self.spec.build()


def write(T: Translator, path: Path) -> None:
    FORMAT.write(path, {"architecture": T.spec.architecture, "spec": T.spec.model_dump(mode="json")}, T.state_dict())


def recognises(path: Path) -> bool:
    try:
        with safe_open(path, "pt") as file:
            return bool(json.loads(file.metadata()["hp"])["format"] == FORMAT.kind)
    except (SafetensorError, LookupError, TypeError, ValueError):
        return False


def contents_of(path: Path) -> TranslatorContents:
    header, tensors = FORMAT.read(path)
    check_header({**header["spec"], "domain_names": None})
    spec = TRANSLATORS[str(header["architecture"])].parse(header["spec"], "Its header is not valid")
    return TranslatorContents(spec, tensors)
