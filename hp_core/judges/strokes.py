"""Attributes of a light stroke on a dark ground, such as a digit, in closed form from its moments."""

import torch
from torch import Tensor, nn

from hp_core.judges.judge import CATALOGUE, Entry


class Strokes(nn.Module):
    """Thickness, width and height in pixels, and slant in radians (positive leans right).

    Thickness is twice the area over the perimeter. Width and height are those of a uniform box with the same
    variance, the width after undoing the slant. A blank image has none of them, and gives NaN.
    """

    names = ("thickness", "slant", "width", "height")

    def forward(self, images: Tensor) -> Tensor:
        ink = (images.mean(dim=1) + 0.5).clamp(0, 1)  # a faint haze over the whole ground would swamp the moments
        area = ink.sum(dim=(1, 2))
        padded = nn.functional.pad(ink, (1, 1, 1, 1))
        across, down = padded[:, 1:, 1:] - padded[:, 1:, :-1], padded[:, 1:, 1:] - padded[:, :-1, 1:]
        perimeter = torch.hypot(across, down).sum(dim=(1, 2))

        mass = ink / area[:, None, None]
        rows, columns = mass.sum(dim=2), mass.sum(dim=1)
        y, x = (torch.arange(size, dtype=ink.dtype, device=ink.device) for size in ink.shape[1:])
        y, x = y - (rows @ y)[:, None], x - (columns @ x)[:, None]
        pixel = 1 / 12  # the variance within one pixel
        yy, xx = (rows * y * y).sum(dim=1) + pixel, (columns * x * x).sum(dim=1) + pixel
        xy = ((mass * x[:, None]).sum(dim=2) * y).sum(dim=1)
        upright = xx - xy * xy / yy
        return torch.stack([2 * area / perimeter, (-xy / yy).atan(), (12 * upright).sqrt(), (12 * yy).sqrt()], dim=1)


CATALOGUE.register("strokes")(Entry("attribute", Strokes, (), "ink[-0.5:0.5]", None, 0.001))
