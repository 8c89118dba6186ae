"""DINOv2's class token, the features of FD-DINOv2 (Stein et al., NeurIPS 2023, who use the large model)."""

from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from hp_core.errors import RunError
from hp_core.judges.judge import CATALOGUE, Entry
from hp_core.judges.weights import Weights

SIZE = 224


class DINOv2(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406])[:, None, None])
        self.register_buffer("deviation", torch.tensor([0.229, 0.224, 0.225])[:, None, None])

    def forward(self, pixels: Tensor) -> Tensor:
        x = F.interpolate(pixels.float() / 255, (SIZE, SIZE), mode="bicubic", antialias=True).clamp(0, 1)
        return self.network((x - self.mean) / self.deviation).pooler_output


def _build(width: int, depth: int, weights: Path) -> DINOv2:
    from transformers import Dinov2Config, Dinov2Model
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    config = Dinov2Config(hidden_size=width, num_hidden_layers=depth, num_attention_heads=width // 64, image_size=518)
    network, report = Dinov2Model.from_pretrained(
        None, config=config, state_dict=load_file(weights), output_loading_info=True
    )
    if any(report.values()):  # transformers would fill the gaps with random weights
        raise RunError(f"This version of transformers does not load DINOv2's weights whole: {report}")
    return DINOv2(network)


def _register(name: str, model: str, width: int, depth: int, seconds: float, sha256: str) -> None:
    weights = Weights(f"{model}.safetensors", f"hf://facebook/{model}/model.safetensors", sha256, "Apache-2.0")
    entry = Entry("feature", partial(_build, width, depth), (weights,), f"uint8>bicubic-{SIZE}", SIZE, seconds)
    CATALOGUE.register(name)(entry)


_register("dinov2", "dinov2-large", 1024, 24, 2.0, "399fba97a95f22c36834418bc69373364a99af3a1153da1c0fb31db567c92e23")
_register(
    "dinov2_small", "dinov2-small", 384, 12, 0.15, "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
)
