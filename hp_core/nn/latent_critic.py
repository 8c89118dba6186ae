"""HomoGAN's critic and attribute classifier, which share a trunk and look at latent features, not at images."""

from torch import Tensor, nn

from hp_core.nn.residual import SLOPE, InstanceNorm


class LatentCritic(nn.Module):
    def __init__(self, latent: tuple[int, int, int], width: int, attributes: int) -> None:
        super().__init__()
        channels, side, _ = latent
        self.trunk = nn.Sequential(nn.Conv2d(channels, width, 1), *_normalised(width))
        while side >= 4:
            self.trunk.extend([nn.Conv2d(width, width, 4, stride=2, padding=1), *_normalised(width)])
            side //= 2
        self.trunk.extend([nn.Flatten(), nn.Linear(width * side**2, width)])
        self.realness, self.attributes = nn.Linear(width, 1), nn.Linear(width, attributes)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The critic's values [N], and a logit for each attribute [N, attributes]."""
        hidden = self.trunk(features)
        return self.realness(hidden)[:, 0], self.attributes(hidden)


def _normalised(width: int) -> list[nn.Module]:
    return [InstanceNorm(width), nn.LeakyReLU(SLOPE)]
