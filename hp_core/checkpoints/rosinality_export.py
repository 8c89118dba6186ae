"""A checkpoint in the layout of rosinality's stylegan2-pytorch."""

import copy
from typing import Any

import torch
from torch import nn

from hp_core.checkpoints.checkpoint import Checkpoint
from hp_core.checkpoints.infer import Tensors, stored_filter
from hp_core.checkpoints.rosinality import DEVIATION_GROUP, LR_MULTIPLIER, Names, discriminator_names, generator_names
from hp_core.errors import UserError
from hp_core.models.generator import Generator
from hp_core.models.stylegan2 import StyleGAN2Spec
from hp_core.nn.discriminator import Discriminator
from hp_core.nn.resample import Taps
from hp_core.streams import stream

TAPS = 4
CLAMP_SAMPLES = 8
GREY_LEVEL = 1 / 127.5


def checkpoint_dict(checkpoint: Checkpoint, notes: list[str]) -> dict[str, Any]:
    """The generator has no projectors. What the file cannot carry is added to `notes`."""
    G, D = checkpoint.generator, checkpoint.discriminator
    spec = _expressible(G)
    if spec.clamp is not None:
        notes.append(_clamp_note(G, spec))
    multiplier = _channel_multiplier(spec.widths)
    if multiplier is None:
        notes.append(f"rosinality's model.py fixes its widths. Set its `channels` to {_table(spec.widths)} first.")
    state = _renamed(G, generator_names(len(spec.widths), spec.mapping.layers), spec.taps)
    rate = spec.mapping.lr_multiplier / LR_MULTIPLIER
    state |= {name: tensor * rate for name, tensor in state.items() if name.startswith("style.")}
    args = {"size": spec.size[0], "latent": spec.w_dim, "n_mlp": spec.mapping.layers, "channel_multiplier": multiplier}
    data = {
        "g": state,
        "g_ema": state,
        "latent_avg": G.mapping.w_avg,
        "args": {**args, "r1": checkpoint.trained_with.r1_gamma},
        "ada_aug_p": checkpoint.trained_with.augment_p,
    }
    return data if D is None else data | _discriminator(D, spec, notes)


def _expressible(G: Generator) -> StyleGAN2Spec:
    spec = G.spec
    if not isinstance(spec, StyleGAN2Spec):
        raise UserError(f"rosinality's code has no {spec.architecture}. Use --format nvidia.")
    faults = {
        "class labels": spec.c_dim != 0,
        f"images of {spec.size[0]}x{spec.size[1]}": spec.base != (4, 4),
        f"{spec.channels}-channel images": spec.channels != 3,
        "a mapping network whose widths differ": len({spec.z_dim, spec.w_dim, spec.mapping.hidden or spec.w_dim}) > 1,
        f"a filter of {len(spec.taps)} taps": len(spec.taps) != TAPS,
    }
    if found := [fault for fault, present in faults.items() if present]:
        raise UserError(f"rosinality's code cannot express {' or '.join(found)}. Use --format nvidia.")
    return spec


def _clamp_note(G: Generator, spec: StyleGAN2Spec) -> str:
    free = copy.deepcopy(G)
    for module in free.modules():
        if hasattr(module, "clamp"):
            module.clamp = None  # type: ignore[assignment]
    latents = torch.from_numpy(stream(0, "clamp").standard_normal((CLAMP_SAMPLES, 1, G.z_dim), dtype="float32"))
    change = float(torch.stack([(G(z) - free(z)).abs().max() for z in latents.to(G.device)]).max()) / GREY_LEVEL
    finding = (
        f"rosinality's code has no clamp. Without this model's, at {spec.clamp:g}, "
        f"the largest change in {CLAMP_SAMPLES} sample images is {change:.3g} grey levels."
    )
    if not change <= 1:
        raise UserError(f"{finding} Use --format nvidia.")
    return finding


def _discriminator(D: Discriminator, generator: StyleGAN2Spec, notes: list[str]) -> dict[str, Tensors]:
    spec = D.spec
    if spec.deviation_channels != 1 or len(spec.taps) != TAPS or spec.base != generator.base:
        notes.append("The discriminator is left out: rosinality's has other layers.")
        return {}
    if spec.widths != generator.widths:
        notes.append(f"The discriminator's `channels` are {_table(spec.widths)}, unlike the generator's.")
    if spec.deviation_group != DEVIATION_GROUP:
        notes.append(f"For the same discriminator scores, set `stddev_group` to {spec.deviation_group or 'the batch'}.")
    if spec.clamp is not None:
        notes.append(f"The discriminator loses its clamp at {spec.clamp:g}, which changes any score that reaches it.")
    return {"d": _renamed(D, discriminator_names(len(spec.widths)), spec.taps)}


def _renamed(network: nn.Module, names: Names, taps: Taps) -> Tensors:
    ours, theirs = network.state_dict(), {}
    for link in names.links:
        if link.ours in ours:
            tensor = ours[link.ours].contiguous()
            for axis in link.axes:
                tensor = tensor.unsqueeze(axis)
            theirs[link.theirs] = tensor
    return theirs | {name: stored_filter(taps) * total for name, total in names.filters.items()}


def _channel_multiplier(widths: tuple[int, ...]) -> int | None:
    """Its widths are 512 up to 32 px, and then halve from 256 times the multiplier."""
    multiplier = widths[4] // 256 if len(widths) > 4 else 2
    usual = (512, 512, 512, 512, *((256 >> level) * multiplier for level in range(5)))
    return multiplier if widths == usual[: len(widths)] else None


def _table(widths: tuple[int, ...]) -> dict[int, int]:
    return {4 << level: width for level, width in enumerate(widths)}
