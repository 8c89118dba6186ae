"""Each dataset format gives the right images, in order, with the right labels."""

import gzip
import io
import json
import os
import struct
import zipfile

import lmdb
import numpy as np
import pytest
from PIL import Image

import hp_core as hp
from hp_core.data.dataset import dataset
from hp_core.data.lmdb_pages import entries
from hp_core.data.open_file import OpenFile


def png(shade, side=4):
    buffer = io.BytesIO()
    Image.new("L", (side, side), shade).save(buffer, "PNG")
    return buffer.getvalue()


def write(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def seen(location, **options):
    return [(int(image[0, 0, 0]), label) for image, label in hp.open_images(location, **options)]


@pytest.fixture(params=["folder", "zip"])
def make(request, tmp_path):
    def build(files):
        if request.param == "folder":
            return write(tmp_path / "data", files)
        with zipfile.ZipFile(tmp_path / "data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(f"./wrapper/{name}", content)
        return tmp_path / "data.zip"

    return build


def test_junk_is_ignored(make):
    junk = [".DS_Store", "__MACOSX/cat/._a.png", "cat/._a.png", "dog/Thumbs.db", "README", ".ipynb_checkpoints/a.png"]
    location = make({"dog/b.png": png(2), "cat/deep/a.PNG": png(1), **dict.fromkeys(junk, b"junk")})
    assert seen(location) == [(1, 0), (2, 1)]
    assert dataset(location).class_names == ("cat", "dog")


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["a.png", "b.png"], [None, None]),
        (["only/a.png", "only/b.png"], [None, None]),
        (["10/a.png", "2/a.png"], [1, 0]),
        (["cat/a.png", "cats/a.png"], [0, 1]),
        (["train/cat/a.png", "train/dog/a.png", "val/cat/a.png"], [0, 1, 0]),
        (["test/a.png", "train/a.png"], [None, None]),
        (["cat/a.png", "dog/a.png", "stray.png"], [None, None, None]),
    ],
)
def test_subfolders_label_all_images_or_none(make, names, labels):
    location = make({name: png(shade) for shade, name in enumerate(names)})
    assert seen(location) == list(enumerate(labels))
    assert dataset(location).classes == len(set(labels) - {None})


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([["1/b.png", 0], ["0/a.png", 4]], [4, 0]),
        (None, [None] * 2),
        ([["0/a.png", [0.5]], ["1/b.png", [1]]], [None] * 2),
    ],
)
def test_dataset_json_overrules_subfolders(make, labels, expected):
    location = make({"0/a.png": png(0), "1/b.png": png(1), "dataset.json": json.dumps({"labels": labels}).encode()})
    assert seen(location) == list(enumerate(expected))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no images"),
        ({"README.md": b"words"}, "holds no images"),
        ({"b.HEIC": b"x"}, r"b\.HEIC, are in a format"),
        ({"a.png": png(0), "b.heic": b"x"}, r"b\.heic, are in a format"),
        ({"a.png": png(0), "b.png_large": png(1)}, r"b\.png_large is an image"),
        ({"a.png": png(0), "b.png": b"<html>"}, r"b\.png is not a whole image"),
        ({"a.png": png(0), "b.png": png(0, 5)}, r"b\.png is 5x5\. Choose one with --size"),
        ({"a.png": png(0), "dataset.json": b'{"labels": [["a.png", -1]]}'}, "has the label -1"),
        ({"a.png": png(0), "b.png": png(0), "dataset.json": b'{"labels": [["a.png", 0]]}'}, r"label for b\.png"),
        ({"a.png": png(0), "dataset.json": b'{"labels": [["a.png", 0], ["b.png", 0]]}'}, r"missing.*b\.png"),
        ({"a.png": png(0), "dataset.json": b"[]"}, "not of the form"),
    ],
)
def test_refusals(make, files, message):
    with pytest.raises(hp.UserError, match=message):
        dataset(make(files))


def test_links_are_followed_once_and_pipes_never(tmp_path):
    data = write(tmp_path / "data", {"cat/a.png": png(1)})
    (data / "dog").symlink_to(write(tmp_path / "elsewhere", {"b.png": png(2)}))
    (data / "again").symlink_to(data / "cat")
    (data / "cat/loop").symlink_to(data)
    os.mkfifo(data / "pipe")
    assert seen(data) == [(1, 0), (2, 1)]
    (data / "cat/broken.png").symlink_to("nowhere")
    with pytest.raises(hp.UserError, match=r"broken\.png does not exist"):
        dataset(data)


def test_a_zip_bomb_is_refused_before_unpacking(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w") as archive:
        archive.writestr("a.png", png(0))
        archive.infolist()[0].file_size = 2**31 - 2
    with pytest.raises(hp.UserError, match="200 times its size"):
        dataset(tmp_path / "bomb.zip")


def idx(values, shape=None):
    shape = shape or np.shape(values)
    return struct.pack(f">3sB{len(shape)}I", b"\0\0\x08", len(shape), *shape) + np.array(values, np.uint8).tobytes()


def test_an_idx_folder_means_its_training_set(tmp_path):
    files = {
        "train-images-idx3-ubyte": idx([[[1, 0]], [[2, 0]]]),
        "train-images-idx3-ubyte.gz": gzip.compress(idx([[[1, 0]], [[2, 0]]])),
        "train-labels-idx1-ubyte.gz": gzip.compress(idx([5, 6])),
        "t10k-images.idx3-ubyte": idx([[[3]]]),
        "t10k-labels.idx1-ubyte": idx([7]),
    }
    assert seen(write(tmp_path, files)) == [(1, 5), (2, 6)]
    assert dataset(tmp_path).size == (1, 2)
    assert seen(tmp_path / "t10k-images.idx3-ubyte") == [(3, 7)]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a-images-idx3-ubyte": idx([[[1]]]), "a-labels-idx1-ubyte": idx([1, 2])}, "2 labels for 1 images"),
        ({"a-images-idx3-ubyte": idx([1], (2**31, 28, 28))}, "over the limit"),
        ({"a-images-idx3-ubyte.gz": gzip.compress(idx([0] * 99, (1, 2, 2)))}, "length that its header states"),
        ({"a-images-idx3-ubyte": idx([[[1]]]), "b-images-idx3-ubyte": idx([[[1]]])}, "Name the one"),
        ({"a-images-idx3-ubyte": idx([[[1]]]), "a.png": png(0)}, "as IDX and as image files"),
    ],
)
def test_idx_refusals(tmp_path, files, message):
    with pytest.raises(hp.UserError, match=message):
        dataset(write(tmp_path, files))


def database(folder, *commits):
    with lmdb.open(str(folder), map_size=2**26, lock=False, sync=False) as environment:
        for commit in commits:
            with environment.begin(write=True) as transaction:
                for key, value in commit.items():
                    transaction.delete(key) if value is None else transaction.put(key, value)
        with environment.begin() as transaction:
            return list(transaction.cursor()), environment.stat()["depth"]


@pytest.mark.parametrize("commits", [2, 3])
def test_the_lmdb_walk_agrees_with_the_library(tmp_path, commits):
    rng = np.random.default_rng(0)
    first = {rng.bytes(100): rng.bytes(rng.choice([0, 7, 900, 2030, 9000])) for _ in range(1500)}
    later = [dict.fromkeys(list(first)[::3]), dict.fromkeys(list(first)[::5], b"new")]
    expected, depth = database(tmp_path, first, *later[: commits - 1])
    file = OpenFile((tmp_path / "data.mdb").open("rb"), "data.mdb")
    assert depth >= 3
    assert [(key, file.read(offset, size)) for key, offset, size in entries(file)] == expected


def test_rosinality_order_is_numeric_and_length_is_checked(tmp_path):
    count = 100_001
    database(tmp_path, {b"4-%05d" % i: b"%d" % i for i in range(count)})
    with pytest.raises(hp.UserError, match="unfinished"):
        hp.open_images(tmp_path)
    database(tmp_path, {b"length": b"%d" % count})
    images = hp.open_images(tmp_path / "data.mdb")
    assert [images.record(i) for i in (10_000, 10_001, 100_000)] == [b"10000", b"10001", b"100000"]


@pytest.fixture
def table(tmp_path):
    write(tmp_path, {"images/a.png": png(1), "images/b é.png": png(2), "images/c.png": png(3)})
    return lambda text: write(tmp_path, {"labels.csv": text.encode()}) / "labels.csv"


@pytest.mark.parametrize(
    "text",
    [
        "file,label\na.png,1\nb é.png,0\nc.png,1\n",
        "c.png,1\nb e\u0301.png,0\na.png,1",
        "\ufeffFile;Class;\r\nimages\\a.png;1,0;\r\n;;\r\nimages\\b é.png;0,0;\r\nimages\\c.png;1,0;\r\n",
        'sep=,\nMy labels\n\n"file", "label"\n"a.png", "1"\n"b é.png", "0"\n"c.png", "1"\n',
        "a.png,\uff11\nb é.png,0E+00\nc.png,1",
        "a.png,big\xa0dog\nb é.png,big cat\nc.png,big  dog\u200b",
        "kind\tfile\ndog\t./images/a.png\ncat\t./images/b é.png\ndog\t./images/c.png\n",
        ',file,note,label\n0,a.png,"two\nlines",TRUE\n1,b é.png,,FALSE\n2,c.png,,TRUE\n',
        '3\r\nSmiling \r\na.png  1\r\n"b é.png" -1\r\nc.png  1\r\n',
    ],
)
def test_tables_as_people_save_them(table, tmp_path, text):
    assert seen(table(text)) == seen(tmp_path / "images", labels=table(text)) == [(1, 1), (2, 0), (3, 1)]


def test_a_table_selects_images_and_a_column(table, tmp_path):
    file = table("2\nBald Smiling Young \na.png -1  1 -1\nc.png  1 -1 -1\n")
    assert seen(file, column="Smiling") == [(1, 1), (3, 0)]
    with pytest.raises(hp.UserError, match="Did you mean 'Smiling'"):
        seen(file, column="Smilng")
    with pytest.raises(hp.UserError, match="Bald, Smiling, Young"):
        seen(file)
    with pytest.raises(hp.UserError, match=r"no label for 1 image.*b é\.png"):
        seen(tmp_path / "images", labels=file, column="Bald")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\na.png,\nc.png,1", r"line 2: a\.png has no label"),
        ("a.png,1\nc.png,#N/A", r"line 2: c\.png has no label"),
        ("a.png,0\nc.png,-1", "has the label -1"),
        ("a.png,0.5\nc.png,1", "plain whole number"),
        ("a.png,0\nb é.png,unknown\nc.png,1", "'unknown' among numbers"),
        ("a.png;0\nc.png;1.000", "plain whole number"),
        ("a.png,Cat\nc.png,cat", "one spelling"),
        ("a.png,0\na.png,1", "twice"),
        ("a.png,0\nd.png,1", r"such as d\.png"),
        ("a.png,0\nother/c.png,1", r"such as other/c\.png"),
        ("file,label\na.pgn,1\nc.png,1", r"a\.pgn"),
        ("file,label\na.png,1\nTotal,1", "line 3: 'Total'"),
        ("file,label\na.png,big,cat\nc.png,dog", "line 2 has 3 values"),
        ('a.png,"cat\nc.png,dog', "quotation mark"),
        ("3\nSmiling\na.png 1\nc.png -1", "Is it whole"),
        ("just words", "no row with an image"),
    ],
)
def test_table_refusals(table, text, message):
    with pytest.raises(hp.UserError, match=message):
        seen(table(text))
