"""What a worker must have before it is given any step."""

import hashlib
from functools import cache
from pathlib import Path

import hp_core
from hp_core.errors import UserError
from hp_core.steps.job import open_store
from hp_core.steps.runtime import Runtime


@cache
def code_digest() -> str:
    files = sorted(Path(hp_core.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def fault(runtime: Runtime, expected_code: str, probe: str) -> str | None:
    """Why this worker cannot take steps, if it cannot. Other code would store other numbers under the same keys."""
    if code_digest() != expected_code:
        return f"It runs other hp code ({code_digest()}, not {expected_code}). Install the same version everywhere."
    try:
        open_store(runtime.store).check()
    except UserError as error:
        return str(error)
    if not open_store(runtime.store).sees(probe):
        return f"Its {runtime.store} is not this machine's. Give --store a shared folder or an s3:// URL."
    return None
