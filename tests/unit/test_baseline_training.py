"""What TUNIT and HomoGAN share: presets, resume and the command."""

import pandas as pd
import pytest
import torch

import hp_core
from hp_core.checkpoints.step import MODEL_FILE
from hp_core.data.dataset import dataset
from hp_core.errors import UserError
from hp_core.steps.job import execute, fetch
from hp_core.steps.runner import run
from hp_core.steps.runtime import Runtime
from hp_core.training.homogan_steps import NewHomoGAN
from hp_core.training.loop import HISTORY_FILE
from hp_core.training.tunit_steps import NewTunit

TUNIT = NewTunit(steps=19, batch=4, warm_up=0.7, queue=10, widths=(2, 4), guide=((4,), (4,)), terms={"triplet": 1})
HOMOGAN = NewHomoGAN(steps=19, batch=4, interval=3, perceptual_weight=0, guidance_weight=0, critic_width=4)


def digits(size=(16, 16)):
    return dataset("digits", size, limit=50)


@pytest.mark.parametrize("new", [TUNIT, TUNIT.replace(warm_up=0.9), HOMOGAN], ids=["joint", "warm-up", "homogan"])
def test_a_stopped_run_resumes_to_the_same_bytes(new, runtime, tmp_path):
    step, seen = new.replace(save_seconds=0).step(digits()), []
    stopped = Runtime(store=str(tmp_path / "stopped"), device="cpu")

    def stop(fraction):
        if fraction > 17 / 19:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        execute(step, stopped, stop)
    execute(step, stopped, seen.append)
    run([step], runtime)
    assert len(seen) == 19 - 16
    for name in MODEL_FILE, HISTORY_FILE:
        assert (fetch(step, stopped) / name).read_bytes() == (fetch(step, runtime) / name).read_bytes()


@pytest.mark.parametrize("new", [TUNIT, HOMOGAN], ids=["tunit", "homogan"])
def test_mixed_precision_trains_on_colour(new, runtime):
    step = new.replace(steps=2, precision="bfloat16").step(dataset("digits", (16, 16), 3, limit=50))
    run([step], runtime)
    assert pd.read_csv(fetch(step, runtime) / HISTORY_FILE)["value"].abs().between(0, 1e4).all()


def test_given_settings_lie_over_the_preset():
    small = NewTunit(lr=0.5).replace(views={"degrees": 5}).step(digits((32, 32))).training
    assert (small.lr, small.batch, small.mirror, small.views.degrees, small.views.zoom) == (0.5, 64, False, 5, 0.15)
    large = digits((128, 128))
    tunit, homogan = NewTunit().step(large), NewHomoGAN().step(large)
    assert (tunit.network.widths, tunit.network.style_dim) == ((64, 128, 256, 512), 128)
    assert (tunit.training.steps, tunit.training.warm_steps, tunit.training.lr) == (200_000, 65_000, 1e-4)
    assert (homogan.network.latent, homogan.training.interval, homogan.vgg.name) == ((512, 8, 8), 5, "lpips_vgg")


@pytest.mark.parametrize(
    ("new", "size", "message"),
    [
        (NewTunit(), (32, 16), "square images"),
        (NewTunit(), (48, 48), "power of two"),
        (NewTunit(micro_batch=32), (32, 32), "whole batch"),
        (NewHomoGAN(), (36, 36), "multiple of 8"),
        (NewHomoGAN(pretrained=True), (32, 32), "VGG16's shape"),
    ],
)
def test_impossible_settings_are_refused(new, size, message):
    with pytest.raises(UserError, match=message):
        new.step(digits(size))


def test_the_command_writes_a_model_that_loads(hp):
    hp("train", "tunit", "digits", "--steps", 2, "--batch", 4, "--set", "terms.sr=1", "--out", "tunit.safetensors")
    T, x = hp_core.load("tunit.safetensors"), torch.zeros(2, 1, 32, 32)
    assert T.translate(x, T.style_from_image(x, T.clusters(x))).shape == x.shape
