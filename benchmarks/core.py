"""Times the projector, synthesis and the Fréchet distance on one thread: `python benchmarks/core.py`."""

import time
from collections.abc import Callable, Iterator

import numpy as np
import torch

import hp_core as hp
from hp_core.householder import reflector_product
from hp_core.models.stylegan2 import StyleGAN2Spec
from hp_core.models.stylegan3 import StyleGAN3Spec

Case = tuple[str, Callable[[], object], int]
"""A name, the work, and the number of items by which its time is divided."""


def best_seconds(work: Callable[[], object], budget: float = 2.0) -> float:
    """The shortest process time of at least three calls, after one to warm up."""
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def training_pass(layer: torch.nn.Module) -> Callable[[], object]:
    x = torch.randn(32, 512, requires_grad=True)
    return lambda: torch.autograd.grad(layer(x).sum(), [x, *layer.parameters()])


def cases() -> Iterator[Case]:
    yield "projector 512x512, rank 10, forward and backward", training_pass(hp.HouseholderProjector(512, 512)), 1
    yield "  nn.Linear", training_pass(torch.nn.Linear(512, 512)), 1
    reflectors = torch.randn(512, 512)
    yield "product of 512 reflectors", lambda: reflector_product(reflectors), 1

    small = {"z_dim": 64, "w_dim": 64, "channels": 1}
    for name, spec, batches in [
        ("StyleGAN2, 32 px", StyleGAN2Spec(widths=(64, 64, 32, 16), **small), (16, 64)),
        ("StyleGAN2, 256 px", StyleGAN2Spec(widths=(512, 512, 512, 512, 256, 128, 64)), (1, 4)),
        ("StyleGAN3-T, 64 px", StyleGAN3Spec.design((64, 64), channel_base=2048, channel_max=128), (1, 4)),
        ("StyleGAN3-R, 64 px", StyleGAN3Spec.design((64, 64), channel_base=2048, channel_max=128, radial=True), (1, 4)),
    ]:
        G = spec.build().eval().requires_grad_(False)
        for batch in batches:
            ws = G.mapping(torch.randn(batch, G.z_dim))
            yield f"{name}, each image of a batch of {batch}", lambda G=G, ws=ws: G.synthesis(ws), batch

    a, b = (np.cov(points, rowvar=False) for points in np.random.default_rng(0).normal(size=(2, 4096, 2048)))
    yield "Fréchet distance, 2,048 dimensions", lambda: hp.frechet_distance(a[0], a, b[0], b), 1
    product = torch.from_numpy(a @ b)
    yield "  torch.linalg.eigvals", lambda: torch.linalg.eigvals(product), 1


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for name, work, items in cases():
        print(f"{name:<56}{1000 * best_seconds(work) / items:10.3f} ms")
