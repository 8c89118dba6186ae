"""Files that are not what they seem. Each is refused quickly, by the user's name for it, and nothing in it runs."""

import gzip
import io
import json
import os
import pickle
import pickletools
import random
import resource
import struct
import time
import zipfile

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import hp_core as hp
from hp_core.checkpoints import limits, native, pickled
from hp_core.checkpoints.checkpoint import Checkpoint
from hp_core.checkpoints.export import export
from hp_core.checkpoints.step import import_model
from hp_core.models.projectors import ProjectorSpec
from hp_core.models.stylegan2 import StyleGAN2Spec
from hp_core.models.stylegan3 import StyleGAN3Spec
from hp_core.nn.discriminator import DiscriminatorSpec

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def refusal(tmp_path):
    def message(content):
        path = tmp_path / "model.pkl"
        path.write_bytes(content)
        with pytest.raises(hp.UserError) as caught:
            hp.load_checkpoint(path)
        assert str(caught.value).startswith(f"Cannot load {path}. It")
        return str(caught.value)

    return message


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder of small files in each format that we write."""
    folder = tmp_path_factory.mktemp("made")
    torch.manual_seed(0)
    G = StyleGAN2Spec.tiny(z_dim=16, widths=(6, 4), clamp=None).build()
    ProjectorSpec(rank=3).insert(G)
    for format in ("hp", "rosinality", "nvidia"):
        export(Checkpoint(G, DiscriminatorSpec(widths=(6, 4)).build()), format, folder / format)
    native.write(Checkpoint(StyleGAN3Spec.tiny().build()), folder / "hp3")
    return folder


@pytest.fixture
def content(request, made):
    folder = request.getfixturevalue("golden") if "." in request.param else made
    return (folder / request.param).read_bytes()


def torch_bytes(data, **options):
    torch.save(data, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def zip_bytes(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


class Calls:
    def __init__(self, function, *args):
        self.reduced = function, args

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><title>Quota exceeded</title>", "HTML"),
        (gzip.compress(b"weights", mtime=0), "compressed archive"),
        (b"Not Found", "it starts b'Not Found'"),
        (zip_bytes({"images/0.png": b""}), "a zip of other files"),
        (pickle.dumps({"mean": 1, "cov": 2}), "its keys are ['mean', 'cov']"),
        (pickle.dumps({"mapping.w_avg": 0}), "bare state dict"),
        (pickle.dumps(np.array([{}], dtype=object)), "not of plain numbers"),
        (b"\x80\x02ctraining.volumetric_rendering.renderer\nImportanceRenderer\n.", "EG3D"),
        (b"\x80\x02(ios\ngetcwd\n.", "instruction INST"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named_for_what_they_are(refusal, data, message):
    assert message in refusal(data)


@pytest.mark.parametrize("content", ["stargan2_nets_ema.ckpt", "smooth_hpf_nets_ema.ckpt"], indirect=True)
def test_another_architecture_is_named(refusal, content):
    assert "StarGAN v2" in refusal(content)


def test_another_programs_safetensors_file_is_named(refusal, tmp_path):
    save_file({"weight": torch.ones(1)}, tmp_path / "other")
    assert "from another program" in refusal((tmp_path / "other").read_bytes())


@pytest.mark.parametrize("content", ["hp", "rosinality", "rosinality_converted.pt", "nvidia_sg2.pkl"], indirect=True)
def test_a_truncated_file_is_refused(refusal, content):
    for length in (20, len(content) // 2, len(content) - 1):
        message = refusal(content[:length])
        assert "truncated" in message or "not a whole" in message


@pytest.mark.parametrize(
    "wrap",
    [
        pickle.dumps,
        torch_bytes,
        lambda call: torch_bytes(call, _use_new_zipfile_serialization=False),
        lambda call: pickle.dumps(Calls(torch.storage._load_from_bytes, pickle.dumps(call))),
        lambda call: pickle.dumps(np.array([call], dtype=object)),
    ],
    ids=["pickle", "zip", "older torch", "nested storage", "object array"],
)
def test_no_other_callable_runs(refusal, tmp_path, wrap):
    message = refusal(wrap(Calls(os.mkdir, str(tmp_path / "ran"))))
    assert "mkdir', which hp does not allow" in message
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"\x05lrelu", b"\x05swish", "activation = 'swish'"),
        (b"\x04skip", b"\x04orig", "architecture = 'orig'"),
        (b"\x0aToRGBLayer", b"\x0aSuperLayer", "class 'SuperLayer'"),
        (struct.pack(">d", 0.01), struct.pack(">d", 0.02), "weight_gain"),
    ],
    ids=["activation", "architecture", "class", "gain"],
)
def test_an_nvidia_setting_that_we_lack_is_named(refusal, golden, old, new, message):
    assert message in refusal((golden / "nvidia_sg2.pkl").read_bytes().replace(old, new))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"convs.1.activate.bias": torch.zeros(9)}, "has shape [9], not [4]"),
        ({"convs.1.activate.bias": None}, "conv1.bias is missing"),
        ({"convs.1.activate.bias": torch.zeros(4, dtype=torch.int64)}, "has the type torch.int64"),
        ({"convs.1.activate.bias": torch.full([4], torch.nan)}, "NaN"),
        ({"convs.1.activate.bias": torch.full([4], 1e300, dtype=torch.float64)}, "infinity"),
        ({"convs.1.attention": torch.zeros(1)}, "convs.1.attention is unexpected"),
        ({"convs.0.conv.blur.kernel": torch.eye(4)}, "resampling filter"),
        ({"convs.0.conv.blur.kernel": torch.ones(4, 4) / 4}, "a different resampling filter"),
        ({"iwt.ll": torch.ones(2, 2)}, "SWAGAN"),
        ({"input.input": torch.zeros(1).expand(1, 2**30, 4, 4)}, "larger than its storage"),
    ],
)
def test_tensors_are_loaded_strictly(refusal, made, changes, message):
    state = torch.load(made / "rosinality")["g_ema"] | changes
    assert message in refusal(torch_bytes({"g_ema": {name: t for name, t in state.items() if t is not None}}))


def test_a_changed_byte_in_a_zip_fails_its_checksum(refusal, made):
    data, weight = (made / "rosinality").read_bytes(), torch.load(made / "rosinality")["g"]["input.input"]
    assert "checksum" in refusal(data.replace(weight.numpy().tobytes()[:8], bytes(8)))


def test_an_archive_may_not_unpack_to_far_more(refusal):
    assert "unpacked bytes" in refusal(zip_bytes({"a/data.pkl": bytes(10**6)}, zipfile.ZIP_DEFLATED))


def test_a_pickle_may_not_ask_for_endless_work(refusal, monkeypatch):
    monkeypatch.setattr(pickled, "MAX_OPERATIONS", 10_000)
    doubling, cycle = [], []
    for _ in range(60):
        doubling = [doubling, doubling]
    cycle.append(cycle)
    assert "pickle operations" in refusal(pickle.dumps(doubling))
    assert "pickle operations" in refusal(torch_bytes(doubling, _use_new_zipfile_serialization=False))
    assert "pickle operations" in refusal(pickle.dumps([0] * 20_000))
    assert "damaged" in refusal(pickle.dumps(cycle))
    assert "truncated" in refusal(b"\x80\x04\x8e" + struct.pack("<Q", 2**60))
    assert "no generator" in refusal(b"\x80\x02Nr\xff\xff\xff\x7f.")  # a memo index of 2^31


@pytest.mark.parametrize(
    ("part", "changes", "message"),
    [
        ("generator", {"widths": [10**6, 10**6]}, "far larger generator"),
        ("generator", {"z_dim": 10**12}, "far larger generator"),
        ("generator", {"widths": [4] * 30}, "pixels in an image's side"),
        ("generator", {"widths": [4] * 10**5}, "entries in one list"),
        ("generator", {"mapping": {"layers": 10**9}}, "mapping layers"),
        ("generator", {"widths": [6, 5]}, "has shape"),
        ("generator", {"taps": [1, -1]}, "filter"),
        ("generator", {"mapping": {"layers": 0}, "z_dim": 3}, "no layers"),
        ("discriminator", {"widths": [10**6, 4]}, "far larger discriminator"),
        ("discriminator", {"widths": [6, 4, 4]}, "for other images"),
    ],
)
def test_a_header_is_checked_against_the_tensors_before_anything_is_allocated(made, tmp_path, part, changes, message):
    header, _ = native.FORMAT.read(made / "hp")
    header = {"format": "model", "version": 1, **header, part: header[part] | changes}
    save_file(load_file(made / "hp"), tmp_path / "model", {"hp": json.dumps(header)})
    for read in (hp.load_checkpoint, import_model):
        with pytest.raises(hp.UserError, match=message):
            read(str(tmp_path / "model"))


def test_a_network_has_a_limit_on_its_size(refusal, made, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 100)
    assert "numbers in its generator, and the limit is 100" in refusal((made / "hp").read_bytes())


def test_a_refusal_names_the_url_and_not_its_copy(bucket):
    import s3fs

    s3fs.S3FileSystem(skip_instance_cache=True).pipe(f"{bucket}/model", b"\x09\0\0\0\0\0\0\0{")
    with pytest.raises(hp.UserError) as caught:
        import_model(f"{bucket}/model")
    assert str(caught.value).startswith(f"Cannot load {bucket}/model. It is not a whole safetensors file")
    assert os.environ["XDG_CACHE_HOME"] not in str(caught.value)


def mutants(data, count, draws):
    """Changes to the structure, which a change at a uniform position would mostly miss among the weights."""
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        name = next(name for name in members if name.endswith("data.pkl"))
        for mutant in mutants(members[name], count // 2, draws):
            yield zip_bytes(members | {name: mutant})
        places, count = range(data.index(b"PK\x01\x02"), len(data)), count // 2
    elif data.startswith(b"\x80") and data[8:9] != b"{":
        stream = io.BytesIO(data)
        places = [at for _ in range(5 if data[2] == 0x8A else 1) for _, _, at in pickletools.genops(stream)]
    else:
        places = [at for at in range(8 + struct.unpack_from("<Q", data)[0]) if at < 8 or data[at] in b"0123456789:["]
    for _ in range(count):
        at = draws.choice(places) + draws.randrange(2)
        new = draws.choice([draws.randbytes(1), b"%d" % draws.randrange(10), b"\0", b"\xff\xff\xff\x7f"])
        yield data[:at] + new + data[at + len(new) * (draws.random() < 0.9) :]


@pytest.mark.parametrize(
    ("content", "count"),
    [
        ("hp", 150),
        ("hp3", 100),
        ("rosinality", 100),
        ("nvidia", 60),
        ("rosinality_converted.pt", 50),
        ("householder_sg2.pt", 30),
        ("nvidia_sg2_cond.pkl", 20),
        ("householder_sg3.pkl", 20),
    ],
    indirect=["content"],
)
def test_each_mutant_loads_or_is_refused(content, count, tmp_path):
    refused, memory = 0, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for index, mutant in enumerate(mutants(content, count, random.Random(0))):
        (path := tmp_path / str(index)).write_bytes(mutant)
        start = time.process_time()
        try:
            hp.load_checkpoint(path)
        except hp.UserError:
            refused += 1
        assert time.process_time() - start < 5
        path.unlink()
    assert refused > count // 4
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1.5 * memory
