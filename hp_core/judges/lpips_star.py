"""LPIPS* (Liu et al., CVPR 2021): LPIPS with the norm, not its square, at each position, which makes it a metric."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import torch
from torch import Tensor, nn

from hp_core.errors import UserError
from hp_core.judges.judge import Catalogued, catalogued
from hp_core.judges.lpips import LPIPS, SMALLEST
from hp_core.spec import Spec
from hp_core.steps.runtime import Runtime
from hp_core.steps.source import Source
from hp_core.steps.tensor_file import TensorFormat

Trunk = Literal["alex", "vgg"]

FORMAT = TensorFormat("lpips-star", 1)
WIDTHS = {"alex": [64, 192, 384, 256, 256], "vgg": [64, 128, 256, 512, 512]}


def root(squares: Tensor) -> Tensor:
    """The square root, with the gradient 0 where it would be infinite."""
    positive = squares > 0
    return torch.where(positive, squares, 1).sqrt() * positive + (squares - squares).detach()  # NaN stays NaN


class LPIPSStar(nn.Module):
    """`LPIPSStar(LPIPS("vgg"))(x, y)` is [N]. `heads` weigh each depth's channels; by default they are LPIPS's own."""

    def __init__(self, lpips: LPIPS, heads: Sequence[Tensor] | None = None) -> None:
        super().__init__()
        self.lpips = lpips
        self.heads = nn.ParameterList(
            nn.Parameter(head.detach().to(lpips.shift.device, copy=True), requires_grad=False)
            for head in heads or lpips.heads
        )

    def both(self, first: list[Tensor], second: list[Tensor]) -> Tensor:
        """[N, 2]: LPIPS* and the original LPIPS between two results of `LPIPS.embed`."""
        depths = []
        for a, b, own, stock in zip(first, second, self.heads, self.lpips.heads, strict=True):
            squares = (a - b).square_().flatten(1, 2) @ torch.stack([own, stock], dim=1)
            depths.append(torch.stack([root(squares[..., 0]), squares[..., 1]], dim=2).mean(dim=1))
        return torch.stack(depths).sum(dim=0)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return self.both(self.lpips.embed(x), self.lpips.embed(y))[:, 0]

    def write(self, path: Path) -> None:
        FORMAT.write(path, {"trunk": self.lpips.net}, self.heads.state_dict())


def read_heads(source: Source, trunk: str) -> list[Tensor]:
    header, tensors = FORMAT.read(source.path())
    if (found := header.get("trunk")) != trunk:
        raise UserError(f"{source.name} holds weights for the trunk {found}, not {trunk}. Choose that trunk.")
    heads = [tensors.get(str(depth), torch.empty(0)).float() for depth in range(len(tensors))]
    shaped = [head.shape for head in heads] == [(width,) for width in WIDTHS[trunk]]
    if not shaped or not all(((head >= 0) & head.isfinite()).all() for head in heads):
        raise UserError(f"{source.name} must hold a finite weight of 0 or more for each channel. Train it again.")
    return heads


class Distance(Spec):
    """LPIPS on one trunk, and LPIPS* on the same trunk with stock or retrained weights."""

    trunk: Trunk
    judge: Catalogued
    heads: Source | None = None

    @classmethod
    def of(cls, trunk: Trunk, size: tuple[int, int], weights: str | None = None) -> Self:
        """For images of `size`. `weights` is a file from `hp train lpips-star`."""
        if min(size) < SMALLEST[trunk]:
            raise UserError(f"LPIPS on {trunk} needs images of {SMALLEST[trunk]} px or more; these have {min(size)}.")
        heads = Source.of(weights) if weights else None
        if heads:
            read_heads(heads, trunk)
        return cls(trunk=trunk, judge=catalogued(f"lpips_{trunk}", "distance"), heads=heads)

    @property
    def star_label(self) -> str:
        stock = f"lpips_star_{self.trunk}_stock@{self.judge.digest[:12]}"
        return f"{stock.replace('_stock', '_retrained')}+{self.heads.digest[:12]}" if self.heads else stock

    def network(self, runtime: Runtime) -> LPIPSStar:
        lpips = self.judge.network(runtime)
        assert isinstance(lpips, LPIPS)
        return LPIPSStar(lpips, read_heads(self.heads, self.trunk) if self.heads else None)
