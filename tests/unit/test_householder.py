import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hp_core as hp
from hp_core.householder import BLOCK, factor_frame, reflector_product

seeds = st.integers(0, 2**31)
quickly = settings(max_examples=25, deadline=None)


@st.composite
def shapes(draw):
    in_features, out_features = draw(st.integers(1, 40)), draw(st.integers(1, 40))
    return in_features, out_features, draw(st.integers(1, min(in_features, out_features)))


def plain_product(reflectors):
    product = torch.eye(len(reflectors), dtype=reflectors.dtype)
    for h in reflectors.T:
        product = product @ (torch.eye(len(h), dtype=h.dtype) - 2 * torch.outer(h, h) / (h @ h))
    return product


@quickly
@given(st.integers(1, 2 * BLOCK + 9), st.data(), seeds)
def test_product_equals_the_plain_product(width, data, seed):
    torch.manual_seed(seed)
    count, columns = data.draw(st.integers(1, width)), data.draw(st.integers(1, width))
    reflectors = torch.randn(width, count, dtype=torch.float64) * torch.logspace(-3, 3, count)
    torch.testing.assert_close(reflector_product(reflectors, columns), plain_product(reflectors)[:, :columns])


def test_nearly_parallel_reflectors_stay_orthogonal_in_float32():
    torch.manual_seed(0)
    frame = reflector_product(torch.randn(512, 1) + 1e-4 * torch.randn(512, 10), 10)
    torch.testing.assert_close(frame.T @ frame, torch.eye(10), atol=5e-5, rtol=0)


@pytest.mark.parametrize(("width", "count", "columns"), [(5, 2, 2), (4, 4, 4), (7, 7, 3), (BLOCK + 2, BLOCK + 2, 2)])
def test_gradients_in_float64(width, count, columns):
    torch.manual_seed(0)
    reflectors = torch.randn(width, count, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda h: reflector_product(h, columns), reflectors, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda h: reflector_product(h, columns), reflectors, fast_mode=True)


@pytest.mark.parametrize(
    "frame",
    [torch.eye(6)[:, :3], -torch.eye(6), torch.eye(6).flip(1), torch.linalg.qr(torch.randn(9, 4)).Q, torch.ones(1, 1)],
)
def test_factoring_a_frame_inverts_the_product(frame):
    reflectors, signs = factor_frame(frame)
    torch.testing.assert_close(reflector_product(reflectors, frame.shape[1]) * signs, frame)


@quickly
@given(shapes(), st.booleans(), st.sampled_from([1e-3, 1.0, 1e3]), seeds)
def test_singular_values_stay_one_after_any_update(shape, full, size, seed):
    torch.manual_seed(seed)
    layer = hp.HouseholderProjector(*shape, full=full)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.add_(size * torch.randn_like(parameter))
    expected = (torch.arange(min(shape[:2])) < shape[2]).float()
    torch.testing.assert_close(torch.linalg.svdvals(layer.weight), expected, atol=2e-5, rtol=0)


@quickly
@given(shapes(), st.booleans(), seeds)
def test_nearest_start_is_the_truncated_polar_factor(shape, full, seed):
    torch.manual_seed(seed)
    in_features, out_features, rank = shape
    weight, bias = torch.randn(out_features, in_features).double(), torch.randn(out_features).double()
    left, _, right = torch.linalg.svd(weight, full_matrices=False)
    layer = hp.HouseholderProjector.nearest(weight, rank, bias, full=full)
    torch.testing.assert_close(layer.weight, left[:, :rank] @ right[:rank])
    x = torch.randn(2, 3, in_features).double()
    torch.testing.assert_close(layer(x), x @ layer.weight.T + bias)


def test_random_start_has_no_favourite_axes():
    torch.manual_seed(0)
    weights = torch.stack([hp.HouseholderProjector(32, 24, 3).weight for _ in range(200)])
    assert weights.mean(dim=0).abs().max() < 0.03
    assert (weights.square().mean(dim=0) * 32 * 24 / 3 - 1).abs().max() < 0.8


def test_it_learns_a_target_of_its_own_kind():
    torch.manual_seed(0)
    target, layer = hp.HouseholderProjector(12, 9, 3).weight.detach(), hp.HouseholderProjector(12, 9, 3)
    optimiser = torch.optim.Adam(layer.parameters(), 0.03)
    for _ in range(400):
        optimiser.zero_grad()
        (layer.weight - target).square().sum().backward()
        optimiser.step()
    torch.testing.assert_close(layer.weight, target, atol=0.02, rtol=0)


def test_frames_keep_float32_under_autocast():
    layer = hp.HouseholderProjector(64, 48)
    with torch.autocast("cpu", torch.bfloat16):
        u, _ = layer.frames()
    torch.testing.assert_close(u.T @ u, torch.eye(10), atol=1e-5, rtol=0)


@pytest.mark.parametrize("rank", [0, 9])
def test_an_impossible_rank_is_named(rank):
    with pytest.raises(hp.UserError, match=f"cannot have rank {rank}"):
        hp.HouseholderProjector(16, 8, rank)
