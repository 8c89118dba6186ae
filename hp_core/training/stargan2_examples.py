"""StarGAN v2's examples: every domain equally often, whatever its size, with random crops and flips."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hp_core.errors import UserError
from hp_core.training.examples import Examples

CROP_AREA = 0.8, 1.0
CROP_ASPECT = 0.9, 1.1


class DomainExamples:
    def __init__(self, examples: Examples, domains: int, crop: float) -> None:
        """`crop` is the share of images that are cropped."""
        self.examples, self.domains, self.crop = examples, domains, crop
        labels = examples.pixels.labels
        self.by_domain, self.counts = np.argsort(labels, kind="stable"), np.bincount(labels, minlength=domains)
        if not self.counts.all():
            raise UserError(f"Domain {self.counts.argmin()} has no images. Number the labels from 0 without gaps.")

    def random_domains(self, count: int) -> Tensor:
        return torch.randint(self.domains, [count])

    def of(self, domains: Tensor) -> tuple[Tensor, Tensor]:
        """A random image of each of these domains, and the domains on its device."""
        chosen, firsts = domains.numpy(), self.counts.cumsum() - self.counts
        places = firsts[chosen] + torch.randint(2**62, [len(chosen)]).numpy() % self.counts[chosen]
        images, labels = self.examples.take(self.by_domain[places])
        return random_crops(images, self.crop) if self.crop else images, labels.long()


def random_crops(images: Tensor, share: float) -> Tensor:
    """That share of the images become a random window of themselves, enlarged to their size."""
    count, device = len(images), images.device
    area = torch.empty(count, 1, device=device).uniform_(*CROP_AREA)
    aspect = torch.empty(count, 1, device=device).uniform_(*map(math.log, CROP_ASPECT)).exp()
    sides = torch.cat([area * aspect, area / aspect], dim=1).sqrt().clamp(max=1)
    centres = (1 - sides) * (2 * torch.rand_like(sides) - 1)
    windows = torch.cat([sides.diag_embed(), centres[:, :, None]], dim=2)
    grid = F.affine_grid(windows, list(images.shape), align_corners=False)
    cropped = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return torch.where(torch.rand(count, 1, 1, 1, device=device) < share, cropped, images)
