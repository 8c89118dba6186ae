"""The terms that smooth a style space (Liu et al., CVPR 2021), for any translator. Each is an unweighted mean."""

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from hp_core.spec import Spec
from hp_core.training.recipe import Losses


def triplet(anchor: Tensor, positive: Tensor, negative: Tensor, differ: Tensor, margin: float) -> Tensor:
    """L_tri, over the rows where `differ` [N] says that the negative is of another domain. With none it is 0."""
    near, far = (torch.linalg.vector_norm(anchor - other, dim=1) for other in (positive, negative))
    return ((near - far + margin).relu() * differ).sum() / differ.sum().clamp(min=1)


def shrinkage(target: Tensor, source: Tensor) -> Tensor:
    """L_SR: the mean squared entry of the target styles, plus that of the source styles."""
    return target.square().mean() + source.square().mean()


def sphere(target: Tensor, source: Tensor) -> Tensor:
    """L_sph: the mean distance from the unit sphere, over both sets of styles."""
    return (torch.linalg.vector_norm(torch.cat([target, source]), dim=1) - 1).abs().mean()


class StyleTerms(Spec):
    """A weight of 0 turns its term off, so the default is the baseline."""

    triplet: NonNegativeFloat = 0
    margin: NonNegativeFloat = 0.1
    sr: NonNegativeFloat = 0
    sphere: NonNegativeFloat = 0
    start: float = Field(default=0.4, ge=0, lt=1)
    """The share of training after which L_SR and L_sph rise linearly from 0, to reach their weights at the end."""

    def ramp(self, progress: float) -> float:
        return max(0.0, (progress - self.start) / (1 - self.start))

    def losses(
        self, target: Tensor, positive: Tensor, negative: Tensor, source: Tensor, differ: Tensor, progress: float
    ) -> Losses:
        """The weighted terms that are on, when the share `progress` of training is done.

        `target` and `positive` are two styles of the target domain, `negative` is one of the source domain, and
        `source` is the source image's own.
        """
        terms = {}
        if self.triplet:
            terms["triplet"] = self.triplet * triplet(target, positive, negative, differ, self.margin)
        if self.sr:
            terms["sr"] = self.sr * self.ramp(progress) * shrinkage(target, source)
        if self.sphere:
            terms["sphere"] = self.sphere * self.ramp(progress) * sphere(target, source)
        return terms


PAPER_TERMS = StyleTerms(triplet=1, sr=1)
