"""Putting Householder projectors into a generator's style layers, from outside the model."""

from collections.abc import Iterable, Mapping
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from hp_core.errors import UserError, unknown
from hp_core.householder import HouseholderProjector
from hp_core.models.generator import Generator, GeneratorSpec
from hp_core.nn.equalised import EqualisedLinear
from hp_core.spec import Spec


class ProjectorShape(Spec):
    rank: PositiveInt = 10
    full: bool = False


class ProjectorSpec(Spec):
    rank: PositiveInt | Literal["max"] = 10
    """`max` is the most that each layer can hold."""
    full: bool = False
    """As many reflectors as rows, as in the paper, and not `rank`. It reaches the same weights, more slowly."""
    start: Literal["nearest", "random"] = "nearest"
    layers: tuple[str, ...] | None = None
    """The paper's choice for the architecture, if absent."""

    def shapes(self, generator: GeneratorSpec, held: Mapping[str, ProjectorShape]) -> dict[str, ProjectorShape]:
        """The projectors to put in, given those `held` already. Raises if a layer cannot take its own.

        A projector of the right rank is its own nearest start, so it stays, with its gain.
        """
        layers = chosen_layers(generator, self.layers)
        limits = {layer: min(generator.w_dim, generator.style_width(layer)) for layer in layers}
        layer = min(limits, key=limits.__getitem__)
        if self.rank != "max" and self.rank > limits[layer]:
            raise UserError(f"Layer {layer} of this model holds a rank of at most {limits[layer]}, not {self.rank}.")
        ranks = limits if self.rank == "max" else dict.fromkeys(limits, self.rank)
        kept = [layer for layer in ranks if layer in held and self.start == "nearest"]
        for layer in kept:
            if held[layer].rank != ranks[layer]:
                raise UserError(
                    f"Layer {layer} already holds a projector of rank {held[layer].rank}, and no one projector of rank "
                    f"{ranks[layer]} is nearest to it. Keep that rank, or use a random start."
                )
        return {layer: ProjectorShape(rank=rank, full=self.full) for layer, rank in ranks.items() if layer not in kept}

    def insert(self, G: Generator) -> None:
        """Replace the chosen layers' style maps. Their biases stay."""
        for layer, shape in self.shapes(G.spec, projector_shapes(G)).items():
            weight, bias = style_map(G, layer)
            target = weight if self.start == "nearest" else torch.randn_like(weight)
            set_affine(G, layer, HouseholderProjector.nearest(target, shape.rank, bias, full=shape.full))


def chosen_layers(generator: GeneratorSpec, names: Iterable[str] | None) -> list[str]:
    """The named style layers from coarse to fine, or the paper's choice."""
    wanted = list(names or generator.default_layers)
    for name in wanted:
        if name not in generator.style_layers:
            raise unknown("layer", name, generator.style_layers)
    return [name for name in generator.style_layers if name in wanted]


def affine(G: Generator, layer: str) -> EqualisedLinear | HouseholderProjector:
    module = G.synthesis.get_submodule(f"{layer}.affine")
    assert isinstance(module, EqualisedLinear | HouseholderProjector)
    return module


def set_affine(G: Generator, layer: str, module: EqualisedLinear | HouseholderProjector) -> None:
    G.synthesis.get_submodule(layer).affine = module


def style_map(G: Generator, layer: str) -> tuple[Tensor, Tensor]:
    """The A and b with which a layer makes its style as `A w + b`."""
    module = affine(G, layer)
    if isinstance(module, EqualisedLinear):
        return module.effective()
    assert module.bias is not None
    return module.weight, module.bias


def projectors(G: Generator) -> dict[str, HouseholderProjector]:
    modules = {layer: affine(G, layer) for layer in G.spec.style_layers}
    return {layer: module for layer, module in modules.items() if isinstance(module, HouseholderProjector)}


def projector_shapes(G: Generator) -> dict[str, ProjectorShape]:
    return {layer: ProjectorShape(rank=held.rank, full=held.full) for layer, held in projectors(G).items()}
