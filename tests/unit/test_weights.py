import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hp_core.errors import UserError
from hp_core.judges.judge import CATALOGUE
from hp_core.judges.weights import Weights

DIGEST = hashlib.sha256(b"weights").hexdigest()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The URL of a loopback server that has the file `good`."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    (tmp_path / "good").write_bytes(b"weights")
    (tmp_path / "page").write_bytes(b"<html>")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_weights_download_on_first_use_and_copy_into_a_folder(served, tmp_path):
    weights = Weights("w.pth", f"{served}/good", DIGEST, "MIT")
    assert weights.find(None) is None
    assert weights.path(None).read_bytes() == b"weights"
    (tmp_path / "good").unlink()
    weights.copy_into(str(tmp_path / "offline"))
    assert weights.path(str(tmp_path / "offline")) == tmp_path / "offline/w.pth"


@pytest.mark.parametrize("name", ["page", "absent"])
def test_a_bad_download_is_not_kept_and_says_where_to_get_the_file(served, name):
    weights = Weights("w.pth", f"{served}/{name}", DIGEST, "MIT")
    with pytest.raises(UserError, match=f"Download {served}/{name}.*--weights"):
        weights.path(None)
    assert weights.find(None) is None


def test_a_chosen_folder_is_never_filled_or_trusted_unasked(served, tmp_path):
    weights = Weights("w.pth", f"{served}/good", DIGEST, "MIT")
    with pytest.raises(UserError, match="are not in"):
        weights.path(str(tmp_path))
    (tmp_path / "w.pth").write_bytes(b"other")
    with pytest.raises(UserError, match="does not have the SHA-256"):
        weights.path(str(tmp_path))


def test_the_command_lists_every_judge_and_installed_weights_match_their_digests(hp):
    shown = hp("weights")
    for name in CATALOGUE:
        assert f"{name}: " in shown
        for weights in CATALOGUE[name].weights:
            assert weights.sha256 in shown and weights.licence in shown
            assert not weights.installed or weights.path(None).is_file()
