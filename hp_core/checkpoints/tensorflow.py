"""The pickles of NVIDIA's TensorFlow StyleGAN2 and StyleGAN2-ADA: a tuple of generator, discriminator and average."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from hp_core.checkpoints import infer
from hp_core.checkpoints.checkpoint import Outline
from hp_core.checkpoints.contents import Contents
from hp_core.checkpoints.infer import Tensors
from hp_core.checkpoints.limits import MAX_VALUES, within
from hp_core.checkpoints.opcodes import LONGEST_NAME
from hp_core.checkpoints.pickled import TensorFlowNetwork
from hp_core.checkpoints.refusals import Unsupported, other_model, require
from hp_core.nn.discriminator import DiscriminatorSpec
from hp_core.nn.resample import Taps

OLDEST_VERSION = 4

SCOPES = {
    r"dlatent_avg": "mapping.w_avg",
    r"synthesis/4x4/Const/const": "synthesis.b4.const",
    r"(?:mapping/)?LabelEmbed/": "mapping.embed.",
    r"(?:mapping/Dense|Mapping)(\d+)/": r"mapping.fc\1.",
    r"synthesis/(\d+)x\1/Conv0_up/": r"synthesis.b\1.conv0.",
    r"synthesis/(\d+)x\1/Conv1?/": r"synthesis.b\1.conv1.",
    r"synthesis/(\d+)x\1/ToRGB/": r"synthesis.b\1.torgb.",
    r"(\d+)x\1/FromRGB/": r"b\1.fromrgb.",
    r"(\d+)x\1/Conv(\d?)(?:_down)?/": r"b\1.conv\2.",
    r"(\d+)x\1/Skip/": r"b\1.skip.",
    r"4x4/Dense0/": "b4.fc.",
    r"Output/": "b4.out.",
}
"""How each variable's name starts, and how ours does."""

FIXED = {
    "nonlinearity": "lrelu",
    "mapping_nonlinearity": "lrelu",
    "normalize_latents": True,
    "use_pagan": False,
    "use_spectral_norm": False,
    "adaptive_dropout": 0,
    "score_max": 1,
}
"""Settings that our networks have only one value for."""
UNDERSTOOD = {
    # Read below.
    *("architecture", "conv_clamp", "mapping_lrmul", "mbstd_group_size", "resample_kernel", "use_noise"),
    # Shown by the variables.
    *("dlatent_size", "fmap_base", "fmap_decay", "fmap_max", "fmap_min", "label_fmaps", "label_size", "latent_size"),
    *("mapping_fmaps", "mapping_layers", "mbstd_num_features", "num_channels", "resolution", "synthesis_func"),
    # About training, sampling or precision.
    *("conditioning", "dlatent_avg_beta", "dtype", "freeze_layers", "fused_modconv", "num_fp16_res"),
    *("randomize_noise", "structure", "style_mixing_prob", "w_avg_beta"),
    *("truncation_cutoff", "truncation_cutoff_val", "truncation_psi", "truncation_psi_val"),
}


def recognises(data: Any) -> bool:
    networks = data if isinstance(data, list) else [data]
    return len(networks) in (1, 3) and all(isinstance(network, TensorFlowNetwork) for network in networks)


def read(data: Any) -> Contents:
    networks = data if isinstance(data, list) else [data]
    variables = _variables(networks[-1])
    if networks[-1].state["version"] < OLDEST_VERSION or any("/StyleMod/" in name for name in variables):
        raise other_model("a StyleGAN1 or progressive GAN model")
    if any("ToRGB_lod" in name for name in variables):
        raise Unsupported("progressive growing (StyleGAN2's configurations B to D)")
    if any("/LabelConcat/" in name for name in variables):
        raise Unsupported("the label embedding of StyleGAN2 before ADA (LabelConcat)")
    settings, tensors = _settings(networks[-1], "skip"), _renamed(variables)
    spec = infer.stylegan2(tensors, _taps(settings), settings.get("conv_clamp"), settings.get("mapping_lrmul", 0.01))
    notes = []
    if not settings.get("use_noise", True):
        notes.append(infer.silence(tensors, spec.style_layers))
    discriminator, critic = None, Tensors()
    try:
        if len(networks) == 3:
            discriminator, critic = _discriminator(networks[1])
    except Unsupported as error:
        notes.append(error.without_discriminator())
    outline = Outline(generator=spec, discriminator=discriminator)
    return Contents(outline, tensors, critic, tuple(notes), complete=settings.get("use_noise", True))


def _discriminator(network: TensorFlowNetwork) -> tuple[DiscriminatorSpec, Tensors]:
    settings = _settings(network, "resnet")
    group = settings["mbstd_group_size"] if "mbstd_group_size" in settings else _default_group(network)
    tensors = _renamed(_variables(network))
    return infer.discriminator(
        tensors, _taps(settings), settings.get("conv_clamp"), settings.get("mapping_lrmul", 0.1), group
    )


def _default_group(network: TensorFlowNetwork) -> int | None:
    """StyleGAN2's default is 4, and ADA's the whole batch. Only the text of the source in the file says which."""
    source, function = network.state.get("build_module_src", ""), network.state.get("build_func_name")
    default = re.search(r"mbstd_group_size *= *(\w+)", source.partition(f"def {function}(")[2][:10_000])
    return int(default[1]) if default and default[1].isdigit() else None


def _settings(network: TensorFlowNetwork, architecture: str) -> Mapping[str, Any]:
    settings: Mapping[str, Any] = network.state["static_kwargs"]
    require("architecture", settings.get("architecture", architecture), architecture)
    for name, value in settings.items():
        if name in FIXED:
            require(name, value, FIXED[name])
        elif name not in UNDERSTOOD:
            raise Unsupported(f"the setting {name!r:.80}")
    return settings


def _taps(settings: Mapping[str, Any]) -> Taps:
    given = settings.get("resample_kernel", infer.USUAL_TAPS)
    kernel = torch.as_tensor([1, 1] if given is None else given, dtype=torch.float64)
    return infer.taps_of(kernel / kernel.sum())


def _variables(network: TensorFlowNetwork) -> dict[str, Any]:
    variables = {name[:LONGEST_NAME]: value for name, value in network.state["variables"]}
    for scope, component in network.state.get("components", {}).items():
        variables |= {f"{scope}/{name}": value for name, value in _variables(component).items()}
    return variables


def _renamed(variables: Mapping[str, Any]) -> Tensors:
    tensors = {_name(theirs): torch.as_tensor(value) for theirs, value in variables.items() if theirs != "lod"}
    within(sum(tensor.numel() for tensor in tensors.values()), MAX_VALUES, "numbers in one network")
    return {name: _laid_out(name, tensor) for name, tensor in tensors.items()}


def _name(theirs: str) -> str:
    if noise := re.fullmatch(r"synthesis/noise(\d\d?)", theirs):
        index = int(noise[1])
        return f"synthesis.b{4 << (index + 1) // 2}.conv{1 - index % 2}.noise_const"
    for scope, ours in SCOPES.items():
        if match := re.match(scope, theirs):
            return match.expand(ours) + theirs[match.end() :].replace("mod_", "affine.")
    return theirs


def _laid_out(name: str, tensor: Tensor) -> Tensor:
    if name.endswith(".affine.bias"):
        return tensor + 1
    if name.endswith("const"):
        return tensor.squeeze((0, 1) if name.endswith("noise_const") else 0)
    if tensor.ndim == 4:
        upsamples = name.startswith("synthesis.") and ".conv0." in name
        return (tensor.flip(0, 1) if upsamples else tensor).permute(3, 2, 0, 1)
    return tensor.T if tensor.ndim == 2 else tensor
