"""LPIPS* as a metric, and the recipe that fits its weights."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file

import hp_core
from hp_core.judges.judge import CATALOGUE
from hp_core.judges.lpips_star import LPIPSStar
from hp_core.steps.files import file_digest


@pytest.fixture(scope="module", params=["vgg", "alex"])
def star(request, tmp_path_factory):
    """AlexNet's trunk is seeded."""
    torch.manual_seed(0)
    if request.param == "vgg":
        return LPIPSStar(hp_core.LPIPS("vgg"))
    trunk = tmp_path_factory.mktemp("alex") / "trunk.pth"
    torch.save(torchvision.models.alexnet().features.state_dict(prefix="features."), trunk)
    return LPIPSStar(hp_core.LPIPS("alex", (trunk, CATALOGUE["lpips_alex"].weights[1].path(None))))


def images(count):
    return torch.rand(count, 3, 32, 32, generator=torch.Generator().manual_seed(count)) * 2 - 1


def test_it_is_the_mean_weighted_norm(star):
    x, y = images(2).split(1)
    depths = zip(star.lpips.embed(x), star.lpips.embed(y), star.lpips.heads, strict=True)
    expected = sum(np.linalg.norm(((a - b) * head.sqrt()).numpy(), axis=3).mean() for a, b, head in depths)
    both = star.both(star.lpips.embed(x), star.lpips.embed(y))[0]
    assert both.tolist() == pytest.approx([expected, star.lpips(x, y).item()], rel=1e-5)


def test_it_obeys_the_triangle_inequality_where_lpips_does_not(star):
    a, b, c = images(3)
    points = torch.stack([a, a.lerp(b, 0.02), a.lerp(b, 0.04), b, c, torch.zeros_like(a), -torch.ones_like(a)])
    features = star.lpips.embed(points)
    d = torch.stack([star.both([depth[i : i + 1] for depth in features], features) for i in range(len(points))])
    excess = torch.stack([d[i, k] - d[i, j] - d[j, k] for i, j, k in permutations(range(len(points)), 3)]).amax(dim=0)
    assert excess[0] <= 1e-6 < excess[1]
    assert torch.equal(d, d.transpose(0, 1)) and torch.equal(d[..., 0] == 0, torch.eye(len(points), dtype=bool))


def test_gradients_are_finite_everywhere(star):
    a, b = images(2)
    x = torch.stack([a, a, a, torch.zeros_like(a), a]).requires_grad_()
    y = torch.stack([a, a + 1e-7, b, torch.zeros_like(a), torch.cat([a[:, :30], b[:, 30:]], dim=1)])
    learning = LPIPSStar(star.lpips)
    learning.heads[0].zero_()
    inputs = [x, *learning.heads.requires_grad_()]
    gradients = torch.autograd.grad(learning(x, y).sum(), inputs)
    assert gradients[0][2].abs().max() > 0 and not gradients[0][0].any()
    assert all(gradient.isfinite().all() for gradient in gradients)


def write_bapps(folder, count):
    """People choose the copy with less noise."""
    random = np.random.default_rng(0)
    for role in ("ref", "p0", "p1", "judge"):
        (folder / role).mkdir(parents=True)
    for index in range(count):
        ref, vote = random.integers(64, 192, size=(4, 4, 3)).repeat(4, 0).repeat(4, 1), index % 2
        for role, noise in {"ref": 0, "p0": 4 + 56 * vote, "p1": 60 - 56 * vote}.items():
            pixels = ref + random.integers(-noise, noise + 1, size=ref.shape)
            Image.fromarray(pixels.astype("uint8")).save(folder / role / f"{index:06d}.png")
        np.save(folder / "judge" / f"{index:06d}.npy", np.array([vote], "float32"))


def test_retrained_weights_become_the_distance(hp, tmp_path):
    write_bapps(tmp_path / "train" / "cnn", 12)
    options = ["--steps", 12, "--batch", 2, "--set", "trunk=vgg", "--set", "lr=0.02", "--set", "holdout=0.34"]
    shown = hp("train", "lpips-star", "train", "--out", "w.safetensors", *options)
    assert "held-out agreement 1" in shown and float(shown.split("ranking ")[1].split(",")[0]) < np.log(2)
    assert min(head.min() for head in load_file("w.safetensors").values()) == 0  # steps this large would cross it

    command = ["evaluate", "digits", "--metrics", "ps,ps_lpips", "--samples", 2, "--set", "smoothness.frames=3"]
    hp(*command, "--trunk", "vgg", "--out", "stock.csv")
    hp(*command, "--trunk", "vgg", "--out", "own.csv", "--set", "distance.weights=w.safetensors")
    stock, own = pd.read_csv("stock.csv"), pd.read_csv("own.csv")
    assert "retrained" in own["judge"][0] and file_digest(tmp_path / "w.safetensors")[:12] in own["judge"][0]
    assert (stock["value"] == own["value"]).tolist() == [False, True]
    assert "trunk vgg" in hp(*command, "--set", "distance.weights=w.safetensors", status=2)


def test_faulty_judgements_are_named(hp, tmp_path):
    write_bapps(tmp_path / "set", 2)
    command = ["train", "lpips-star", "--out", "w.safetensors"]
    assert "BAPPS layout" in hp(*command, "set/ref", status=2)
    np.save("set/judge/000001.npy", [2.0])
    assert "000001.npy must hold" in hp(*command, "set", status=2)
    (tmp_path / "set/p1/000000.png").unlink()
    assert "p1/000000.png is missing" in hp(*command, "set", status=2)
