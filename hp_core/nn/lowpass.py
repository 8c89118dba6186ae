"""The Kaiser-windowed low-pass filters of StyleGAN3 (the paper's Appendix C)."""

import math

import torch
from torch import Tensor


def kaiser_beta(taps: int, transition: float) -> float:
    """Kaiser's rule for the window's shape, from the transition band's width in cycles per sample."""
    attenuation = 2.285 * (taps - 1) * 2 * math.pi * transition + 7.95
    if attenuation > 50:
        return 0.1102 * (attenuation - 8.7)
    excess = max(attenuation - 21, 0)
    return 0.5842 * excess**0.4 + 0.07886 * excess


def lowpass(taps: int, cutoff: float, half_width: float, rate: float, radial: bool = False) -> Tensor | None:
    """A windowed sinc [taps], or a windowed jinc [taps, taps] if `radial`, that sums to 1. One tap needs no filter."""
    if taps == 1:
        return None
    beta = kaiser_beta(taps, 2 * half_width / rate)
    window = torch.kaiser_window(taps, periodic=False, beta=beta, dtype=torch.float64, device="cpu")
    offsets = (torch.arange(taps, dtype=torch.float64, device="cpu") - (taps - 1) / 2) * (2 * cutoff / rate)
    if radial:
        angles = (math.pi * torch.hypot(offsets[:, None], offsets)).clamp(min=1e-9)
        kernel = torch.special.bessel_j1(angles) / angles * window[:, None] * window
    else:
        kernel = torch.sinc(offsets) * window
    return (kernel / kernel.sum()).to(torch.get_default_device(), torch.get_default_dtype())
