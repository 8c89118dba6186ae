"""A private Prefect server on loopback, for runs that have none. It ends with its parent, however that ends."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Self

from hp_core.errors import RunError

START_SECONDS = 180


class PrivateServer:
    """Starts on entry, without waiting. Its database is temporary: finished work lives in the store."""

    def __enter__(self) -> Self:
        self._home = Path(tempfile.mkdtemp(prefix="hp-prefect-"))
        with socket.create_server(("127.0.0.1", 0)) as listener, (self._home / "log").open("w") as log:
            self.ui_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            self.api_url = f"{self.ui_url}/api"
            settings = {
                "HOME": str(self._home),
                "API_URL": self.api_url,
                "SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{self._home}/prefect.db",
                "SERVER_API_CORS_ALLOWED_ORIGINS": self.ui_url,
                "SERVER_UI_STATIC_DIRECTORY": str(self._home / "ui"),
                "SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            }
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno()), str(self._home)],
                env=os.environ | {f"PREFECT_{name}": value for name, value in settings.items()},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # Ctrl-C must not stop it before the flow has recorded its end
            )
        return self

    def wait(self) -> None:
        import httpx

        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                if httpx.get(f"{self.api_url}/health", timeout=5, trust_env=False).is_success:
                    return
            except httpx.TransportError:
                time.sleep(0.1)
        raise RunError(f"Prefect's server did not start:\n{(self._home / 'log').read_text()[-2000:]}")

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.communicate()
        shutil.rmtree(self._home, ignore_errors=True)


def _serve(descriptor: int, home: str) -> None:
    def end_with_parent() -> None:
        os.read(0, 1)  # returns when the parent's end of the pipe closes
        shutil.rmtree(home, ignore_errors=True)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()

    import uvicorn
    from prefect.server.api.server import create_app

    uvicorn.Server(uvicorn.Config(create_app(), log_level="warning")).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2])
