import math
from copy import deepcopy

import pytest
import torch
from torch.nn import functional as F

from hp_core.errors import UserError
from hp_core.models.projectors import ProjectorSpec, projectors
from hp_core.models.stylegan3 import StyleGAN3Spec
from hp_core.nn.alias_free import AliasFreeConv
from hp_core.nn.filtered import FilteredActivation

both = pytest.mark.parametrize("radial", [False, True], ids=["T", "R"])


def model(**changes):
    torch.manual_seed(0)
    G = StyleGAN3Spec.tiny(**changes).build().eval().requires_grad_(False)
    G.synthesis.input.affine.weight.normal_(0, 0.1)
    return G, G.mapping(torch.randn(3, G.z_dim))


def test_the_design_is_the_papers():
    T, R = (StyleGAN3Spec.design((1024, 1024), radial=radial) for radial in (False, True))
    assert T.default_layers == ("L0_36_512", "L4_84_512", "L8_276_203", "L12_1044_32")
    assert R.default_layers == ("L0_36_1024", "L4_84_1024", "L8_276_406", "L12_1044_64")
    assert [layer.down_radial for layer in R.layers] == [True] * 12 + [False] * 3
    with torch.device("meta"):
        millions = [sum(p.numel() for p in spec.build().parameters()) / 1e6 for spec in (T, R)]
    assert millions == pytest.approx([22.3, 15.1], abs=0.05)


@pytest.mark.parametrize("index", range(5))
def test_a_layer_matches_per_image_weights_and_an_uncropped_convolution(index):
    torch.manual_seed(0)
    spec = StyleGAN3Spec.tiny(size=(32, 16), margin=8, clamp=0.8).layers[index]
    layer = AliasFreeConv(spec, 8).double()
    torch.nn.init.normal_(layer.bias)
    layer.magnitude_ema.fill_(4)
    x, w = torch.randn(2, spec.in_channels, *spec.in_size).double(), torch.randn(2, 8).double()
    weights = F.normalize(layer.weight * layer.affine(w)[:, None, :, None, None], dim=(2, 3, 4))
    convolved = torch.stack([F.conv2d(a / 2, b, layer.bias, padding=2) for a, b in zip(x, weights, strict=True)])
    activation = FilteredActivation(
        layer.up_filter, layer.down_filter, spec.up_factor, spec.down_factor, spec.padding, 0.8
    )
    gain = torch.full(convolved.shape[:2], math.sqrt(2), dtype=torch.float64)
    torch.testing.assert_close(layer(x, w), activation(convolved, gain, 0 * gain))


@both
@pytest.mark.parametrize("size", [(32, 32), (32, 16)])
def test_translating_the_input_translates_the_image(radial, size):
    G, ws = model(radial=radial, size=size, depth=8, margin=10 * size[0] // size[1])
    before = G.synthesis(ws)
    G.synthesis.input.transform = torch.tensor([[1, 0, 3 / 32], [0, 1, 1 / 32], [0, 0, 1]], dtype=torch.float64)
    after = G.synthesis(ws)
    assert after.shape == (3, 3, *size)
    assert (after[..., :-1, :-3] - before[..., 1:, 3:]).std() < 0.02 * (after - before).std()


def test_only_the_radial_model_turns_with_its_input():
    errors = []
    for radial in (False, True):
        G, ws = model(radial=radial, margin=10)
        before = G.synthesis(ws)
        G.synthesis.input.transform[:2, :2] = torch.tensor([[0, -1], [1, 0]])
        errors.append((G.synthesis(ws) - before.rot90(1, (2, 3))).abs().max())
    assert errors[1] < 1e-5 < 1e-2 < errors[0]


def test_stored_filters_are_used():
    G, ws = model()
    before = G.synthesis(ws)
    layer = G.synthesis.get_submodule(G.spec.layer_names[1])
    layer.down_filter.copy_(layer.down_filter.roll(1))
    assert (G.synthesis(ws) - before).abs().max() > 1e-2


@both
def test_images_are_independent_of_their_batch_and_leave_the_model_alone(radial):
    G, ws = model(radial=radial)
    ws[0] *= 10
    digest = G.digest()
    torch.testing.assert_close(
        G.train().synthesis(ws), torch.cat([G.synthesis(w[None]) for w in ws]), atol=5e-5, rtol=0
    )
    assert G.digest() == digest


@both
def test_precisions_agree_even_on_a_perceptual_path_step(radial):
    G, ws = model(radial=radial)
    moved = ws.lerp(ws.roll(1, 0), 1e-4)
    single, double = ((net.synthesis(moved) - net.synthesis(ws)).square().sum() for net in (G, deepcopy(G).double()))
    assert single.item() == pytest.approx(double.item(), rel=5e-3)
    with torch.autocast("cpu", torch.bfloat16):
        rough = G.synthesis(ws)
    torch.testing.assert_close(rough, G.synthesis(ws), atol=0.03, rtol=0)


@both
def test_derivatives_with_respect_to_w(radial):
    G, ws = model(radial=radial, depth=3)
    inputs = (ws[:1].double().requires_grad_(),)
    assert torch.autograd.gradcheck(G.double().synthesis, inputs, eps=1e-8, fast_mode=True)
    assert torch.autograd.gradgradcheck(G.synthesis, inputs, eps=1e-8, fast_mode=True)


def test_a_projector_ignores_moves_outside_its_span():
    G, ws = model()
    ProjectorSpec(rank=4).insert(G)
    assert list(projectors(G)) == ["L0_20_12", "L4_16_8"]
    basis = torch.linalg.svd(projectors(G)["L4_16_8"].weight.detach()).Vh
    changes = []
    for direction in (basis[0], basis[-1]):
        moved = ws.clone()
        moved[:, G.spec.style_layers["L4_16_8"]] += direction
        changes.append((G.synthesis(moved) - G.synthesis(ws)).abs().max())
    assert changes[1] < 1e-5 < 1e-2 < changes[0]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda spec: spec.design((28, 28)), "power of two"),
        (lambda spec: spec.design((32, 32), depth=2), "at least 3"),
        (lambda spec: spec.replace(channels=1), "makes 3 channels"),
        (lambda spec: spec.replace(layers=spec.layers[:-1]), "last layer must be"),
        (lambda spec: spec.replace(layers=spec.layers[:1] + spec.layers[4:]), "but is given"),
        (lambda spec: spec.layers[0].replace(padding=(0, 0, 0, 0)), "padding and filters"),
        (lambda spec: spec.input.replace(bandwidth=8), "sampling rate"),
    ],
)
def test_inconsistent_specs_are_refused(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(StyleGAN3Spec.tiny())


def test_a_transform_of_the_wrong_shape_is_refused():
    G, ws = model()
    G.synthesis.input.transform = torch.eye(2, 3)
    with pytest.raises(UserError, match="3x3"):
        G.synthesis(ws)
