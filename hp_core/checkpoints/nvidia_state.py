"""A generator's state dict with NVIDIA's names. Its `_metadata` says how to construct the network, there and here."""

import json
import math
from collections import OrderedDict
from typing import Any

from torch import Tensor

from hp_core.checkpoints import native
from hp_core.checkpoints.checkpoint import Outline
from hp_core.checkpoints.contents import W_AVG, Contents
from hp_core.checkpoints.infer import USUAL_TAPS, stored_filter
from hp_core.checkpoints.nvidia import FILTER
from hp_core.checkpoints.pickled import Items
from hp_core.errors import UserError
from hp_core.models.generator import Generator, GeneratorSpec
from hp_core.models.stylegan2 import StyleGAN2Spec
from hp_core.models.stylegan3 import StyleGAN3Spec
from hp_core.nn.alias_free import LayerSpec

DESIGN_ONLY = {"in_cutoff", "out_cutoff", "in_half_width", "out_half_width"}
"""A layer's settings that only shape its filters, which the state dict replaces."""


def recognises(data: Any) -> bool:
    return isinstance(data, dict) and W_AVG in data


def read(data: dict[str, Any]) -> Contents:
    metadata = (data.attributes or {}).get("_metadata", {}).get("", {}) if isinstance(data, Items) else {}
    if "hp" not in metadata:
        raise UserError(
            "It is a bare state dict of an NVIDIA generator, which does not record the clamp and other settings. "
            "Give the network pickle that it came from."
        )
    outline = native.outline_of(json.loads(metadata["hp"]))
    filters = _filters(outline.generator)
    return Contents(outline, {name: tensor for name, tensor in data.items() if name not in filters})


def state_dict(G: Generator, notes: list[str]) -> dict[str, Tensor]:
    """`G` has no projectors. What the file cannot carry is added to `notes`."""
    spec = G.spec
    arguments = constructor_arguments(spec)
    if arguments is None:
        notes.append(
            "hp found no arguments for which NVIDIA's constructor builds these widths and sizes, so the file holds "
            "none. Load it into the network that the model came from, or into a constructor changed to match."
        )
    state = OrderedDict((name, tensor.contiguous()) for name, tensor in (G.state_dict() | _filters(spec)).items())
    state._metadata = {"": {"kwargs": arguments, "hp": json.dumps(Outline(generator=spec).to_json())}}  # type: ignore[attr-defined]
    return state


def constructor_arguments(spec: GeneratorSpec) -> dict[str, Any] | None:
    """For `dnnlib.util.construct_class_by_name` in NVIDIA's stylegan3, or in StyleGAN-Human if not square."""
    height, width = spec.size
    if not isinstance(spec, StyleGAN2Spec | StyleGAN3Spec) or height & (height - 1) or height not in (width, 2 * width):
        raise UserError(f"NVIDIA's networks cannot express a {spec.architecture} of {height}x{width}. Use --format hp.")
    synthesis = _stylegan2(spec) if isinstance(spec, StyleGAN2Spec) else _stylegan3(spec)
    mapping = {"num_layers": spec.mapping.layers, "lr_multiplier": spec.mapping.lr_multiplier}
    widths = {"layer_features": spec.mapping.hidden, "embed_features": spec.mapping.embedding}
    mapping |= {name: value for name, value in widths.items() if value not in (None, spec.w_dim)}
    if synthesis is None or (isinstance(spec, StyleGAN3Spec) and widths.keys() & mapping.keys()):
        return None
    module = f"networks_{spec.architecture}"
    if height != width and isinstance(spec, StyleGAN2Spec):
        module, synthesis = "networks", {"synthesis_kwargs": synthesis}
    return {
        "class_name": f"training.{module}.Generator",
        **spec.model_dump(include={"z_dim", "c_dim", "w_dim"}),
        "img_resolution": height,
        "img_channels": spec.channels,
        "mapping_kwargs": mapping,
        **synthesis,
        **({} if height == width else {"square": False}),
    }


def _filters(spec: GeneratorSpec) -> dict[str, Tensor]:
    if not isinstance(spec, StyleGAN2Spec):
        return {}
    return {
        f"synthesis.{owner}.{FILTER}": stored_filter(USUAL_TAPS if owner.endswith(".conv1") else spec.taps)
        for owner in (*spec.blocks, *spec.style_layers)
    }


def _stylegan2(spec: StyleGAN2Spec) -> dict[str, Any] | None:
    if spec.base[0] != 4:
        raise UserError(f"NVIDIA's StyleGAN2 starts from a height of 4, not {spec.base[0]}. Use --format hp.")
    base = _channel_base([(width, 4 << level) for level, width in enumerate(spec.widths)], 0)
    if base is None:
        return None
    return {"channel_base": base, "channel_max": max(spec.widths), "conv_clamp": spec.clamp, FILTER: list(spec.taps)}


def _stylegan3(spec: StyleGAN3Spec) -> dict[str, Any] | None:
    first, widths = spec.layers[0], [(layer.out_channels, 2 * layer.out_cutoff) for layer in spec.layers[:-1]]
    base, most = _channel_base(widths, 0.5), max(width for width, _ in widths)
    depth, margin = len(widths), (spec.input.size[0] - round(spec.input.sampling_rate)) // 2
    try:
        usual = StyleGAN3Spec.design(spec.size, radial=first.down_radial, depth=depth, margin=margin)
    except UserError:
        return None
    if base is None or (usual.input.bandwidth, usual.input.size) != (spec.input.bandwidth, spec.input.size):
        return None
    if any(_geometry(ours) != _geometry(theirs) for ours, theirs in zip(spec.layers, usual.layers, strict=True)):
        return None
    if len({layer.conv_clamp for layer in spec.layers}) > 1:
        return None
    return {
        "channel_base": base,
        "channel_max": most,
        "num_layers": depth,
        "margin_size": margin,
        "output_scale": spec.output_scale,
        "conv_kernel": first.conv_kernel,
        "use_radial_filters": first.down_radial,
        "conv_clamp": first.conv_clamp,
    }


def _geometry(layer: LayerSpec) -> tuple[dict[str, Any], float]:
    free = {"in_channels", "out_channels", "conv_clamp", *DESIGN_ONLY}
    return layer.model_dump(exclude=free), round(layer.out_cutoff, 6)


def _channel_base(widths: list[tuple[int, float]], rounding: float) -> int | None:
    """The roundest base for which each width is `int(base / divisor + rounding)`, capped at the largest."""
    most = max(width for width, _ in widths)
    low = max((width - rounding) * divisor for width, divisor in widths)
    for power in range(int(low).bit_length(), -1, -1):
        base = math.ceil(low / 2**power) * 2**power
        if all(min(round(base / by) if rounding else base // by, most) == width for width, by in widths):
            return int(base)
    return None
