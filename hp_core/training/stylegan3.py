"""The recipes that train StyleGAN3-T and StyleGAN3-R from nothing."""

from typing import ClassVar

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from hp_core.data.dataset import Dataset
from hp_core.models.stylegan3 import CRITICAL_LAYERS, PAPER_DEPTH, PAPER_MARGIN, StyleGAN3Spec
from hp_core.training.scratch import RECIPES, Capacity, NewStyleGAN

SMALL_DEPTH, SMALL_MARGIN = 10, 4


@RECIPES.register("stylegan3-t")
class NewStyleGAN3T(NewStyleGAN):
    radial: ClassVar[bool] = False

    mapping_layers: PositiveInt | None = 2
    depth: int | None = Field(default=None, gt=CRITICAL_LAYERS)
    """Layers before the image's own. If absent: 10 in the small preset, else 14."""
    margin: NonNegativeInt | None = None
    """Pixels by which feature maps reach beyond the image. If absent: 4 in the small preset, else 10."""

    def network(self, data: Dataset, capacity: Capacity, c_dim: int) -> StyleGAN3Spec:
        depth, margin = (SMALL_DEPTH, SMALL_MARGIN) if self.preset_for(data) == "small" else (PAPER_DEPTH, PAPER_MARGIN)
        return StyleGAN3Spec.design(
            data.size,
            radial=self.radial,
            channel_base=capacity.channel_base,
            channel_max=capacity.channel_max,
            depth=self.depth or depth,
            margin=margin if self.margin is None else self.margin,
            channels=data.channels,
            z_dim=capacity.w_dim,
            c_dim=c_dim,
            w_dim=capacity.w_dim,
            mapping=capacity.mapping,
        )


@RECIPES.register("stylegan3-r")
class NewStyleGAN3R(NewStyleGAN3T):
    radial: ClassVar[bool] = True

    blur_sigma: NonNegativeFloat = 10.0
