import pytest
import scipy.signal
import torch
from torch.nn import functional as F

from hp_core.nn import filtered
from hp_core.nn.filtered import FilteredActivation
from hp_core.nn.lowpass import lowpass

CASES = {
    "same rate": ((12,), (12,), 2, 2, (9, 8, 9, 8)),
    "doubling": ((24,), (12,), 4, 2, (-6, -9, -2, -5)),
    "radial": ((12,), (12, 12), 2, 2, (11, 10, 11, 10)),
    "lopsided": ((5,), (4, 4), 3, 2, (7, -2, -1, 3)),
    "tiles wholly in the padding": ((4,), (3,), 2, 3, (40, 1, 0, 37)),
    "no filters": ((1,), (1,), 1, 1, (-1, -1, 0, 2)),
    "gaps between the taps": ((2,), (2,), 4, 1, (0, 0, 1, 1)),
}


def plainly(activation, x, scale, shift):
    def convolve(x, taps):
        kernel = taps if taps.ndim == 2 else torch.outer(taps, taps)
        return F.conv2d(x.flatten(0, 1)[:, None], kernel.flip(0, 1)[None, None])[:, 0].unflatten(0, x.shape[:2])

    up, down = activation.up, activation.down
    fine = x.new_zeros(*x.shape[:2], x.shape[2] * up, x.shape[3] * up)
    fine[..., ::up, ::up] = (x * scale[..., None, None] + shift[..., None, None]) * up**2
    fine = F.leaky_relu(convolve(F.pad(fine, activation.padding), activation.up_filter), 0.2)
    if activation.clamp is not None:
        fine = fine.clamp(-activation.clamp, activation.clamp)
    return convolve(fine, activation.down_filter)[..., ::down, ::down]


def example(case, shape, clamp=0.7, dtype=torch.float64):
    """Filters are random, so that a missing flip or a swapped axis shows."""
    torch.manual_seed(0)
    up_shape, down_shape, *geometry = CASES[case]
    filters = [torch.randn(size, dtype=dtype) / size[0] ** (len(size) / 2) for size in (up_shape, down_shape)]
    inputs = [torch.randn(size, dtype=dtype, requires_grad=True) for size in (shape, shape[:2], shape[:2])]
    return FilteredActivation(*filters, *geometry, clamp), inputs


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("tile", "clamp"), [(filtered.CPU_TILE, None), (2**12, 0.7)], ids=["whole", "tiled"])
def test_values_and_gradients_match_the_definition(case, tile, clamp, monkeypatch):
    monkeypatch.setattr(filtered, "CPU_TILE", tile)
    activation, inputs = example(case, (2, 17, 15, 14), clamp)
    ours, expected = activation(*inputs), plainly(activation, *inputs)
    torch.testing.assert_close(ours, expected)
    probe = torch.randn_like(expected)
    torch.testing.assert_close(torch.autograd.grad(ours, inputs, probe), torch.autograd.grad(expected, inputs, probe))


@pytest.mark.parametrize("case", CASES)
def test_float32_kernels_match_the_definition(case, monkeypatch):
    monkeypatch.setattr(filtered, "CPU_TILE", 2**14)
    activation, inputs = example(case, (2, 19, 21, 18), dtype=torch.float32)
    with torch.no_grad():
        torch.testing.assert_close(activation(*inputs), plainly(activation, *inputs), atol=5e-5, rtol=0)


@pytest.mark.parametrize("case", ["same rate", "lopsided"])
def test_first_and_second_derivatives(case, monkeypatch):
    monkeypatch.setattr(filtered, "CPU_TILE", 2**10)
    activation, inputs = example(case, (2, 2, 7, 6))
    assert torch.autograd.gradcheck(activation, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(activation, inputs, fast_mode=True)


def test_only_the_inputs_are_kept_for_the_gradient():
    activation, inputs = example("doubling", (1, 2, 16, 16))
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()) or x, lambda x: x):
        activation(*inputs)
    assert sum(kept) == sum(x.numel() for x in inputs)


def test_bfloat16_maps_are_filtered_in_float32():
    activation, (x, scale, shift) = example("radial", (1, 3, 8, 8), dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        out = activation(x.bfloat16(), scale, shift)
    torch.testing.assert_close(out, activation(x.bfloat16().float(), scale, shift).bfloat16())


@pytest.mark.parametrize(("taps", "cutoff", "half_width"), [(12, 2, 6), (24, 3, 5), (12, 8, 1.8), (7, 8, 0.1)])
def test_separable_filters_are_scipys(taps, cutoff, half_width):
    expected = scipy.signal.firwin(taps, cutoff, width=2 * half_width, fs=32)
    torch.testing.assert_close(lowpass(taps, cutoff, half_width, 32), torch.tensor(expected).float())


@pytest.mark.parametrize("taps", [24, 25])
def test_radial_filters_stop_the_diagonal_that_separable_ones_pass(taps):
    radial, line = lowpass(taps, 6, 2, 32, radial=True), lowpass(taps, 6, 2, 32)
    response = torch.fft.fft2(radial, s=(32, 32)).abs().numpy()
    assert response[0, 0] == pytest.approx(1)
    assert response[3, 4] == pytest.approx(response[0, 5], abs=0.02)
    assert response[6, 6] < 0.02 < 0.2 < torch.fft.fft(line, n=32).abs()[6] ** 2
