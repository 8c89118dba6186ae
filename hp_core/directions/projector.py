"""A canonical basis for each projector's span.

The paper leaves the basis open: the singular values are equal, so any rotation inside the span gives the same
generator. We take the eigenvectors, inside the span, of the mean Gram matrix JᵀJ of the image's Jacobian. They
depend on the generator's function alone, and come in the order of how much they change the image.
"""

import torch
from torch import Tensor

from hp_core.checkpoints.checkpoint import Outline
from hp_core.directions.discover import METHODS, DirectionSpec, Method
from hp_core.errors import UserError
from hp_core.models.generator import Generator
from hp_core.models.projectors import projectors
from hp_core.nn.device import fitting_batch
from hp_core.sampling.draws import Sampler
from hp_core.steps.job import Progress
from hp_core.streams import stream


def jacobian_rows(G: Generator, samples: int, progress: Progress) -> Tensor:
    """Jᵀy [samples, num_ws, w_dim], each at its own latent and for its own white image y.

    The mean of their outer products estimates JᵀJ, for all layers from one backward pass.
    """
    rows, shape = [], (G.spec.channels, *G.spec.size)
    size = fitting_batch(G.device, G.spec.pixels)  # not the user's batch size: the basis must not depend on that
    for first in range(0, samples, size):
        indices = range(first, min(first + size, samples))
        draws = Sampler(G).draw("jacobian", indices)
        probes = [torch.from_numpy(stream(0, "probe", i).standard_normal(shape, dtype="float32")) for i in indices]
        with torch.enable_grad():
            ws = G.mapping(draws.z, draws.c).detach().requires_grad_()
            images = G.synthesis(ws, draws.noise)
            rows.append(torch.autograd.grad(images, ws, torch.stack(probes).to(images))[0].cpu())
        progress(indices.stop / samples)
    return torch.cat(rows)


def find(G: Generator, layers: tuple[str, ...], spec: DirectionSpec, progress: Progress) -> dict[str, Tensor]:
    spans = {layer: projectors(G)[layer].frames()[1].cpu().double() for layer in layers}
    rows = jacobian_rows(G, max(spec.samples, *(2 * span.shape[1] for span in spans.values())), progress).double()
    found = {}
    for layer, span in spans.items():
        rotation = torch.linalg.svd(rows[:, G.spec.style_layers[layer]] @ span, full_matrices=False).Vh
        found[layer] = rotation @ span.T
    return found


def check(outline: Outline, layers: tuple[str, ...]) -> None:
    for layer in layers:
        if layer not in outline.projectors:
            raise UserError(f"Layer {layer} holds no projector. Run `hp finetune` first, or use --method sefa.")


METHODS.register("projector")(Method(find, check))
