"""Preparation: keys follow content, shards resume, and the command's output serves other commands."""

import hashlib
import os
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

from hp_core import UserError, open_images
from hp_core.data.dataset import dataset
from hp_core.data.image_files import ImageFiles
from hp_core.data.survey import chosen
from hp_core.steps.files import filesystem
from hp_core.steps.job import Job, silent
from hp_core.steps.runner import plan, run


def save(path, shade, size=(6, 4), mode="L"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size, shade).convert(mode).save(path)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Twelve images in two classes, which prepare into three shards."""
    monkeypatch.setattr("hp_core.data.dataset.SHARD_IMAGES", 4)
    for index in range(12):
        save(tmp_path / "data" / "ab"[index // 6] / f"{index:02d}.bmp", index)
    return tmp_path / "data"


@pytest.fixture
def reads(monkeypatch):
    indices, record = [], ImageFiles.record
    monkeypatch.setattr(ImageFiles, "record", lambda self, index: indices.append(index) or record(self, index))
    return indices


def pixels_of(data, runtime):
    run(data.shards, runtime)
    pixels = data.open(Job("", None, runtime, silent))
    return pixels.take(np.arange(len(pixels))), pixels.labels


def keys(data):
    return [shard.key for shard in data.shards]


def test_digits_keep_their_pixels(runtime):
    data = dataset("digits")
    images, labels = pixels_of(data, runtime)
    assert (images.shape, data.classes, np.bincount(labels).tolist()) == ((5000, 32, 32, 1), 10, [500] * 10)
    assert hashlib.sha256(images.tobytes()).hexdigest()[:16] == "df4d2a47363613f3"


def test_a_limit_is_spread_over_sorted_and_alternating_classes(runtime):
    images, labels = pixels_of(dataset("digits", channels=3, limit=50), runtime)
    assert np.bincount(labels).tolist() == [5] * 10
    assert np.array_equal(images[7], open_images("digits")[chosen(5000, 50, 7, 8)[0]][0].repeat(3, 2))
    subset = chosen(10_000, 1000, 0, 1000)
    assert np.bincount(subset % 10, minlength=10).min() > 60
    assert np.array_equal(subset // 10, np.arange(1000))
    assert keys(dataset("digits", limit=9000)) == keys(dataset("digits"))


def test_mixed_sizes_and_modes(folder, runtime):
    save(folder / "b/11.bmp", 11, (9, 20), "RGB")
    images, labels = pixels_of(dataset(folder, (4, 2)), runtime)
    assert np.array_equal(images, np.broadcast_to(np.arange(12).reshape(-1, 1, 1, 1), (12, 4, 2, 3)))
    assert labels.tolist() == [0] * 6 + [1] * 6


def test_keys_follow_content_and_not_place(folder, tmp_path):
    data = dataset(folder, (2, 2))
    for other in (shutil.copytree(folder, tmp_path / "copy"), shutil.make_archive(tmp_path / "z", "zip", folder)):
        assert (keys(dataset(other, (2, 2), 1)), dataset(other, (2, 2)).protocol) == (keys(data), data.protocol)
    assert str(tmp_path) not in f"{data.protocol}{data.shards[0].description}"
    assert len(pickle.dumps(data.shards[0])) < 2000
    changes = [{"crop": "pad"}, {"resize": "box"}, {"channels": 3}, {"limit": 11}]
    variants = [data, dataset(folder), *(dataset(folder, (2, 2), **change) for change in changes)]
    assert len({each.protocol for each in variants}) == len({keys(each)[-1] for each in variants}) == 6


def test_unchanged_files_are_read_once_and_overwritten_ones_again(folder, runtime, reads, monkeypatch):
    monkeypatch.setattr("hp_core.steps.folders.SETTLE_SECONDS", 0)
    before = dataset(folder)
    assert keys(dataset(folder)) == keys(before)
    assert len(reads) == 12
    run(before.shards, runtime)
    status = (folder / "a/05.bmp").stat()
    while (folder / "a/05.bmp").stat().st_ctime_ns == status.st_ctime_ns:
        save(folder / "a/05.bmp", 99)
        os.utime(folder / "a/05.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    after = dataset(folder)
    assert after.protocol != before.protocol
    assert plan(after.shards, runtime).pending == [after.shards[1]]
    assert pixels_of(after, runtime)[0][5, 0, 0, 0] == 99


def test_files_just_written_are_never_trusted(folder, reads, monkeypatch):
    monkeypatch.setattr("hp_core.steps.folders.SETTLE_SECONDS", 600)
    assert keys(dataset(folder)) == keys(dataset(folder))
    assert len(reads) == 24


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: save(folder / "b/11.bmp", 99),
        lambda folder: save(folder / "b/12.bmp", 12),
        lambda folder: (folder / "a/05.bmp").rename(folder / "b/05.bmp"),
    ],
)
def test_a_change_after_planning_is_refused(folder, runtime, change):
    data = dataset(folder)
    change(folder)
    with pytest.raises(UserError, match="changed while the run was under way"):
        run(data.shards, runtime)
    assert plan(data.shards, runtime).pending


def test_limits(folder, runtime, monkeypatch):
    with pytest.raises(UserError, match="8192"):
        dataset(folder, (9000, 9000))
    with pytest.raises(UserError, match="channels"):
        dataset(folder, channels=4)
    monkeypatch.setattr(shutil, "disk_usage", lambda path, usage=shutil.disk_usage: usage(path)._replace(free=100))
    with pytest.raises(UserError, match="GB free"):
        run(dataset(folder).shards, runtime)
    monkeypatch.setattr("hp_core.data.dataset.MAX_PREPARED_BYTES", 100)
    with pytest.raises(UserError, match="smaller --size"):
        dataset(folder)


def test_s3_gives_the_same_keys_and_sees_overwrites(folder, tmp_path, runtime, bucket):
    fs, root = filesystem(bucket)
    (folder / "EMPTY").touch()
    (folder / "labels.csv").write_text("00.bmp,3\n11.bmp,2\n")
    fs.put(str(folder), f"{root}/data", recursive=True)
    fs.put(shutil.make_archive(tmp_path / "z", "zip", folder), f"{root}/data.zip")
    data = dataset(f"{bucket}/data/")
    assert keys(data) == keys(dataset(folder)) == keys(dataset(f"{bucket}/data.zip"))
    assert pixels_of(data, runtime)[0][:, 0, 0, 0].tolist() == list(range(12))
    assert [label for _, label in open_images(f"{bucket}/data/labels.csv")] == [3, 2]
    fs.put(str(folder / "a/01.bmp"), f"{root}/data/a/00.bmp")
    assert keys(dataset(f"{bucket}/data/"))[0] != keys(data)[0]
    with pytest.raises(UserError, match="does not exist"):
        dataset(f"{bucket}/dat")


def test_other_commands_reuse_what_the_command_prepared(hp, folder, runtime):
    output = hp("prepare", "data", "--size", 4, "--store", runtime.store)
    assert "12 grey images of 4x4, 2 classes" in output
    assert "0=a, 1=b" in output
    assert not plan(dataset(str(folder), (4, 4), 1).shards, runtime).pending


def test_the_zip_carries_crop_and_labels(hp, folder, runtime, tmp_path):
    (tmp_path / "t.csv").write_text("".join(f"{index:02d}.bmp,{index % 3}\n" for index in range(12)))
    hp("prepare", "data", "--size", 8, "--crop", "pad", "--channels", 3, "--labels", "t.csv", "--out", "out.zip")
    images, labels = pixels_of(dataset("out.zip"), runtime)
    assert np.array_equal(images[5], np.pad(np.full((4, 6, 3), 5), [(2, 2), (1, 1), (0, 0)]))
    assert labels.tolist() == [0, 1, 2] * 4
    assert "overwrite" in hp("prepare", "out.zip", "--size", 2, "--out", "out.zip", status=2)
    assert "does not exist" in hp("prepare", "nowhere", "--out", "other.zip", status=2)
    assert not (tmp_path / "other.zip").exists()
