"""The face alignment network of Wang et al. (Adaptive Wing Loss, ICCV 2019), with the one hourglass that StarGAN v2
runs. Layers are named as in its released weights. It is never trained here."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SIZE = 256
LANDMARKS = 98
WIDTH = 256
DEPTH = 4


class FrozenNorm(nn.Module):
    """Batch normalisation by stored statistics, in any mode, then ReLU."""

    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        for name, value in {"weight": 1.0, "bias": 0.0, "running_mean": 0.0, "running_var": 1.0}.items():
            self.register_buffer(name, torch.full([channels], value))

    def forward(self, x: Tensor) -> Tensor:
        return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias).relu_()


class CoordConv(nn.Module):
    """A convolution that also sees each pixel's row, column and distance from the centre."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs + 3, outputs, kernel, stride, kernel // 2)

    def forward(self, x: Tensor) -> Tensor:
        line = torch.linspace(-1, 1, x.shape[2], device=x.device)
        rows, columns = torch.meshgrid(line, line, indexing="ij")
        position = torch.stack([rows, columns, rows.hypot(columns) / 2**0.5]).expand(len(x), -1, -1, -1)
        return self.conv(torch.cat([x, position], dim=1))


class MultiScaleBlock(nn.Module):
    """Three convolutions in a row, whose outputs side by side are the residual."""

    def __init__(self, inputs: int = WIDTH, outputs: int = WIDTH) -> None:
        super().__init__()
        half, quarter = outputs // 2, outputs // 4
        self.bn1, self.bn2, self.bn3 = (FrozenNorm(width) for width in (inputs, half, quarter))
        self.conv1, self.conv2, self.conv3 = (
            nn.Conv2d(a, b, 3, padding=1, bias=False) for a, b in ((inputs, half), (half, quarter), (quarter, quarter))
        )
        self.downsample = nn.Sequential()
        if inputs != outputs:
            self.downsample.extend([FrozenNorm(inputs), nn.Identity(), nn.Conv2d(inputs, outputs, 1, bias=False)])

    def forward(self, x: Tensor) -> Tensor:
        first = self.conv1(self.bn1(x))
        second = self.conv2(self.bn2(first))
        return torch.cat([first, second, self.conv3(self.bn3(second))], dim=1) + self.downsample(x)


class Hourglass(nn.ModuleDict):
    def __init__(self) -> None:
        names = [f"b{branch}_{level}" for level in range(1, DEPTH + 1) for branch in (1, 2, 3)]
        super().__init__({name: MultiScaleBlock() for name in [*names, "b2_plus_1"]})
        self["coordconv"] = CoordConv(WIDTH, WIDTH, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        x, kept = self["coordconv"](x), []
        for level in range(DEPTH, 0, -1):
            kept.append(self[f"b1_{level}"](x))
            x = self[f"b2_{level}"](F.avg_pool2d(x, 2))
        x = self["b2_plus_1"](x)
        for level in range(1, DEPTH + 1):
            x = kept.pop() + F.interpolate(self[f"b3_{level}"](x), scale_factor=2)
        return x


class FAN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = CoordConv(3, 64, 7, 2), FrozenNorm(64)
        self.conv2, self.conv3, self.conv4 = MultiScaleBlock(64, 128), MultiScaleBlock(128, 128), MultiScaleBlock(128)
        self.m0, self.top_m_0 = Hourglass(), MultiScaleBlock()
        self.conv_last0, self.bn_end0 = nn.Conv2d(WIDTH, WIDTH, 1), FrozenNorm(WIDTH)
        self.l0 = nn.Conv2d(WIDTH, LANDMARKS + 1, 1)  # the last map is the face's boundary
        self.to(memory_format=torch.channels_last)

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        """Heat maps [N, 98, 64, 64] from grey or RGB images of any size in [-1, 1]."""
        x = F.interpolate(images.expand(-1, 3, -1, -1), SIZE, mode="bilinear") / 2 + 0.5
        x = F.avg_pool2d(self.conv2(self.bn1(self.conv1(x))), 2)
        x = self.top_m_0(self.m0(self.conv4(self.conv3(x))))
        return self.l0(self.bn_end0(self.conv_last0(x)))[:, :LANDMARKS]
