import math

import pytest
import torch

from hp_core.nn.discriminator import DiscriminatorSpec
from hp_core.training import losses
from hp_core.training.augment import Augment, AugmentSpec, random_colour, random_geometry, recolour
from hp_core.training.warp import warp


def blob(x=0.0, y=0.0):
    rows, columns = torch.meshgrid(torch.arange(24) - 11.5, torch.arange(24) - 11.5, indexing="ij")
    return (-((columns - x) ** 2 + (rows - y) ** 2) / 12).exp()[None, None]


def test_the_identity_and_whole_pixel_shifts_are_exact():
    images = torch.rand(1, 3, 16, 8)
    torch.testing.assert_close(warp(images, torch.eye(3)[None]), images, atol=1e-4, rtol=0)
    shifted = warp(images, torch.tensor([[[1.0, 0, 2], [0, 1, 0], [0, 0, 1]]]))
    torch.testing.assert_close(shifted[..., :-2], images[..., 2:], atol=1e-4, rtol=0)


@pytest.mark.parametrize("angle", [0.7, math.pi])
def test_a_rotation_turns_about_the_centre(angle):
    cos, sin = math.cos(angle), math.sin(angle)
    turned = warp(blob(3, 0), torch.tensor([[[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]]))
    assert (turned - blob(3 * cos, 3 * sin))[..., 3:-3, 3:-3].abs().max() < 0.04  # the corners hold reflections


def test_each_transformation_happens_with_probability_p():
    torch.manual_seed(0)
    p = 0.2
    untouched = (random_geometry(20_000, 64, 64, p) == torch.eye(3)).flatten(1).all(dim=1).float().mean()
    assert untouched == pytest.approx((1 - p / 2) * (1 - 3 * p / 4) * (1 - p) ** 5, abs=0.015)
    untouched = ((random_colour(20_000, 3, p) - torch.eye(4)).abs() < 1e-6).flatten(1).all(dim=1).float().mean()
    assert untouched == pytest.approx((1 - p / 2) * (1 - p) ** 4, abs=0.015)


def test_colour_changes_keep_grey_grey():
    torch.manual_seed(0)
    images = recolour(torch.rand(16, 1, 4, 4).repeat(1, 3, 1, 1), random_colour(16, 3, 1.0))
    assert images.std(dim=1).max() < 1e-5


def test_p_follows_the_discriminators_confidence():
    augment = Augment(AugmentSpec(kimg=1), p=0.5)
    augment.observe(torch.ones(100, 1))
    augment.adjust(4)
    assert augment.p.item() == pytest.approx(0.6)
    augment.observe(torch.tensor([1.0, -1.0]).repeat(500))
    augment.adjust(8)
    assert augment.p.item() == 0


@pytest.mark.parametrize("channels", [1, 3])
def test_r1_through_geometric_augmentation_has_true_second_derivatives(channels):
    torch.manual_seed(0)
    D = DiscriminatorSpec(channels=channels, widths=(6, 4)).build().double()
    augment, images = Augment(AugmentSpec(), p=1.0), torch.randn(4, channels, 8, 8).double().requires_grad_()

    def penalty():
        torch.manual_seed(1)
        return losses.r1(D(augment(images)), images)

    weight = D.b8.conv0.weight
    (gradient,) = torch.autograd.grad(penalty(), weight)
    weight.data += 1e-7 * gradient / gradient.norm()
    above = penalty().item()
    weight.data -= 2e-7 * gradient / gradient.norm()
    assert (above - penalty().item()) / 2e-7 == pytest.approx(gradient.norm().item(), rel=1e-4)
