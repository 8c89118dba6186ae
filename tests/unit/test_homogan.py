import math

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.models.vgg import cfgs, make_layers

from hp_core.data.dataset import Pixels
from hp_core.models.homogan import HomoGANSpec
from hp_core.training.examples import Examples
from hp_core.training.homogan import HomoGANRecipe, HomoGANTraining, Teacher, attribute_loss, gradient_penalty


def recipe(network, vgg=None, **training):
    torch.manual_seed(0)
    images = np.random.default_rng(0).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)
    examples = Examples(Pixels([images], np.arange(3)), 0, torch.device("cpu"))
    return HomoGANRecipe(HomoGANTraining(steps=1, batch=3, critic_width=8, **training), network, examples, vgg).eval()


@pytest.mark.parametrize("t", [0.0, 0.3, 1.0])
def test_a_line_between_styles_is_the_methods_own_path(t):
    torch.manual_seed(0)
    T, (x, reference), domain = HomoGANSpec.tiny().build().eval(), torch.randn(2, 2, 3, 32, 32), torch.zeros(2).long()
    source, target = T.encoder(x), T.encoder(reference)
    expected = T.decoder(source + t * T.interpolator.branches[0](target - source))
    own, other = T.style_from_image(x, domain), T.style_from_image(reference, domain)
    torch.testing.assert_close(T.translate(x, own.lerp(other, t)), expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(T.interpolate(T.encode(x), other, torch.tensor([t, 0])), expected, atol=1e-4, rtol=1e-4)


def test_losses_on_functions_with_known_values():
    logits, targets = torch.tensor([[math.log(3), 0]] * 2), torch.tensor([[0.25, 1]] * 2)
    assert attribute_loss(logits, targets).item() == pytest.approx(
        -0.25 * math.log(0.75) - 0.75 * math.log(0.25) + 0.693147
    )
    points = torch.randn(5, 1, 2, 2, requires_grad=True)
    assert gradient_penalty(2 * points.sum(dim=(1, 2, 3)), points).item() == pytest.approx((4 - 1) ** 2)


@pytest.mark.parametrize("rigorous", [True, False])
def test_the_objective_image_by_image(rigorous):
    R = recipe(HomoGANSpec.tiny(), rigorous=rigorous)
    batch, rows = R.draw(range(3)), []
    f, z = R.T.encoder(batch.images).split(1), batch.attributes

    def entropy(logits, wanted):
        return -(wanted * logits.sigmoid().log() + (1 - wanted) * (1 - logits.sigmoid()).log()).sum()

    for i, (v, w) in enumerate(batch.control):
        label, rest = (branch(f[i - 1] - f[i]) for branch in R.T.interpolator.branches)
        (on_mixed, logits), (on_real, real_logits) = R.critic(f[i] + v * label + w * rest), R.critic(f[i])
        rows.append(
            {
                "critic": (on_mixed - on_real) / 256,
                "classifier": entropy(logits if rigorous else real_logits, z[i]),
                "adversarial": -on_mixed / 256,
                "homomorphic": entropy(logits, (1 - v) * z[i] + v * z[i - 1]),
                "reference": (f[i] + label + rest - f[i - 1]).square().mean(),
                "pixels": 4.9 * (R.T.decoder(f[i]) - batch.images[i]).square().mean(),
            }
        )
    found = R.decoder_and_critic_loss(batch) | R.encoder_loss(batch)
    for name in rows[0]:
        assert found[name].item() == pytest.approx(np.mean([row[name].item() for row in rows]), rel=1e-3, abs=1e-7), (
            name
        )


def test_vgg_starts_the_encoder_guides_it_and_stays_out_of_checkpoints():
    vgg = make_layers(cfgs["D"]).requires_grad_(False)  # seeded stand-ins, in torchvision's layout
    for layer in vgg:
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    R = recipe(HomoGANSpec.of(32, domains=3, decoder=((4,),) * 5), Teacher(vgg), taught=1).requires_grad_(False)
    batch = R.draw(range(3))
    convs = [index for index, layer in enumerate(vgg) if isinstance(layer, nn.Conv2d)]

    def relu(conv, images):
        mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        return vgg[: convs[conv] + 2](((images + 1) / 2 - mean) / deviation)

    x = batch.images[:1]
    features, found = relu(10, x), R.encoder_loss(batch)  # conv5_1 is the eleventh, and conv3_1 the fifth
    torch.testing.assert_close(R.T.encoder(x), features, atol=1e-3, rtol=1e-3)
    errors = {"guidance": R.to_teacher(features) - features, "perceptual": relu(4, R.T.decoder(features)) - relu(4, x)}
    for name, error in errors.items():
        assert found[name].item() == pytest.approx(error.square().mean().item(), rel=1e-3)
    assert {name.partition(".")[0] for name in R.state_dict()} == {"T", "critic", "to_teacher"}
