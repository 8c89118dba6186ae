"""A small convolutional classifier of 32 px images, whose last hidden layer serves as a judge's features."""

from itertools import pairwise
from pathlib import Path
from typing import Self

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from hp_core.checkpoints.checkpoint import fill
from hp_core.judges.judge import CATALOGUE, Entry
from hp_core.judges.weights import Weights
from hp_core.nn.pixels import to_unit
from hp_core.spec import Spec
from hp_core.steps.tensor_file import TensorFormat

FORMAT = TensorFormat("classifier", 1)
SIZE = 32


class ClassifierSpec(Spec):
    channels: PositiveInt = 1
    classes: PositiveInt = 10
    widths: tuple[PositiveInt, PositiveInt, PositiveInt] = (16, 32, 64)
    features: PositiveInt = 128


class Classifier(nn.Module):
    def __init__(self, spec: ClassifierSpec) -> None:
        super().__init__()
        self.spec = spec
        self.convs = nn.ModuleList(nn.Conv2d(a, b, 3, padding=1) for a, b in pairwise((spec.channels, *spec.widths)))
        self.hidden = nn.Linear(spec.widths[-1] * (SIZE >> len(spec.widths)) ** 2, spec.features)
        self.out = nn.Linear(spec.features, spec.classes)
        self.to(memory_format=torch.channels_last)

    def features(self, images: Tensor) -> Tensor:
        """[N, features] from images in [-1, 1] of any size. A grey classifier sees the mean of colour channels."""
        x = images.mean(dim=1, keepdim=True) if self.spec.channels == 1 else images.expand(-1, 3, -1, -1)
        if x.shape[2:] != (SIZE, SIZE):
            x = F.interpolate(x, (SIZE, SIZE), mode="bilinear", antialias=True)
        for conv in self.convs:
            x = F.max_pool2d(conv(x), 2).relu()
        return self.hidden(x.flatten(1)).relu()

    def forward(self, images: Tensor) -> Tensor:
        return self.out(F.dropout(self.features(images), 0.25, self.training))

    def write(self, path: Path) -> None:
        FORMAT.write(path, self.spec.model_dump(mode="json"), self.state_dict())

    @classmethod
    def read(cls, path: Path) -> Self:
        header, tensors = FORMAT.read(path)
        network = cls(ClassifierSpec.parse(header, str(path)))
        fill(network, tensors, f"The classifier in {path}")
        return network


class HiddenLayer(nn.Module):
    """A classifier as a feature judge."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, pixels: Tensor) -> Tensor:
        return self.classifier.features(to_unit(pixels))


DIGITS = Entry(
    "feature",
    lambda path: HiddenLayer(Classifier.read(path)),
    (
        Weights(
            "digits-classifier.safetensors",
            "package://hp_core/assets/digits-classifier.safetensors",
            "ca1ce4cf79126a74d8c9201f4bab2c439fa6445f2d6d649f8b51e0bcc6643fec",
            "part of hp; trained on MNIST",
        ),
    ),
    f"uint8>bilinear-{SIZE}",
    SIZE,
    1e-4,
)
CATALOGUE.register("digits")(DIGITS)
