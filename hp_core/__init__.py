"""Householder projectors, smooth style spaces, and the metrics that score them. Names load on first use."""

from importlib import import_module
from typing import Any

_HOMES = {
    "HouseholderProjector": "householder",
    "LPIPS": "judges.lpips",
    "UserError": "errors",
    "frechet_distance": "metrics.frechet",
    "load": "checkpoints.load",
    "load_checkpoint": "checkpoints.load",
    "open_images": "data.images",
    "perceptual_smoothness": "metrics.smoothness",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hp_core' has no attribute {name!r}")
    return getattr(import_module(f"hp_core.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
