"""The golden datasets give their expected pixels, and their mutants give pixels or a clear refusal."""

import gzip
import random
import shutil

import numpy as np
import pytest

import hp_core as hp
from hp_core.data.dataset import dataset
from hp_core.steps.job import fetch
from hp_core.steps.runner import run


def assert_same(images, pixels, labels=None, lossy=False):
    assert len(images) == len(pixels)
    for index, expected in enumerate(pixels):
        image, label = images[index]
        assert image.dtype == np.uint8
        np.testing.assert_allclose(image.astype(int), np.atleast_3d(expected), atol=2 * lossy, rtol=0)
        assert label == (None if labels is None else labels[index])


@pytest.mark.parametrize("name", ["dataset_nvidia.zip", "dataset_mnist", "dataset_mnist/train-images-idx3-ubyte.gz"])
def test_labelled_sets(golden, runtime, name):
    expected = np.load(golden / f"{name.split('/')[0].removesuffix('.zip')}.expected.npz")
    assert_same(hp.open_images(golden / name), expected["images"], expected["labels"])
    (shard,) = dataset(golden / name).shards
    run([shard], runtime)
    assert np.array_equal(np.load(fetch(shard, runtime) / "images.npy").squeeze(), expected["images"])
    assert np.array_equal(np.load(fetch(shard, runtime) / "labels.npy"), expected["labels"])


@pytest.mark.parametrize(("size", "read"), [(None, 32), ((16, 16), 16), ((32, 32), 32), ((8, 8), 32)])
def test_rosinality(golden, size, read):
    expected = np.load(golden / "dataset_rosinality_lmdb.expected.npz")
    assert_same(hp.open_images(golden / "dataset_rosinality_lmdb", size=size), expected[f"images_{read}"], lossy=True)


def test_lsun(golden):
    expected = np.load(golden / "dataset_lsun_lmdb.expected.npz")
    assert_same(hp.open_images(golden / "dataset_lsun_lmdb"), [expected[f"image_{i}"] for i in range(8)], lossy=True)
    assert [file.name for file in (golden / "dataset_lsun_lmdb").iterdir()] == ["data.mdb"]


def mutate(content, rng):
    """Cuts and overwritten bytes, most of them where formats keep their structure: at the ends of files and pages."""
    if rng.random() < 0.15:
        return content[: rng.randrange(len(content))]
    mutant = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        page = rng.randrange(0, len(content), 4096)
        near = [rng.randrange(16), -rng.randrange(900), page + rng.randrange(160), page - rng.randrange(300)]
        at = rng.choice([*near, rng.randrange(len(content))]) % len(content)
        mutant[at] = rng.choice([0, 1, 0x7F, 0xFF, rng.randrange(256)])
    return bytes(mutant)


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize(
    ("name", "unpack"),
    [
        ("dataset_nvidia.zip", False),
        ("dataset_rosinality_lmdb/data.mdb", False),
        ("dataset_lsun_lmdb/data.mdb", False),
        ("dataset_mnist/train-images-idx3-ubyte.gz", False),
        ("dataset_mnist/train-images-idx3-ubyte.gz", True),
        ("dataset_mnist/train-labels-idx1-ubyte.gz", True),
    ],
)
def test_mutants_are_prepared_or_refused(golden, tmp_path, runtime, name, unpack):
    location = tmp_path / name.split("/")[0]
    if "/" in name:
        location.mkdir()
        for file in (golden / location.name).iterdir():
            shutil.copyfile(file, location / file.name)
    original = gzip.decompress((golden / name).read_bytes()) if unpack else (golden / name).read_bytes()
    refusals = 0
    for seed in range(120):
        (tmp_path / name).write_bytes(mutate(original, random.Random(seed)))
        try:
            run(dataset(location, (8, 8)).shards, runtime)
        except hp.UserError as error:
            assert location.name in str(error), seed
            refusals += 1
    assert refusals >= 10
