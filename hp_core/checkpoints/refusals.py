"""Saying why a file cannot be used. Readers speak of "it", and `blaming` puts the user's name for the file first."""

import reprlib
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hp_core.errors import UserError
from hp_core.spec import explain

READABLE = (
    "hp reads StyleGAN2 and StyleGAN3 as saved by NVIDIA's code, rosinality's, HouseholderGAN and hp itself, "
    "and StarGAN v2 as saved by its authors' code and SmoothingLatentSpace."
)

MALFORMED = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    struct.error,
    zipfile.BadZipFile,
    zlib.error,
)
"""What comes of treating arbitrary bytes and values as a checkpoint."""


class Unsupported(UserError):
    """A sound file, with a setting that our networks cannot reproduce."""

    def __init__(self, setting: str) -> None:
        super().__init__(f"It has {setting}, which hp's networks cannot reproduce. Use the code that trained it.")
        self.setting = setting

    def without_discriminator(self) -> str:
        """The note for a file whose generator is still of use."""
        return f"Its discriminator is left out, as hp's cannot reproduce {self.setting}. The generator is unaffected."


def require(name: str, value: Any, expected: Any) -> None:
    if value != expected:
        raise Unsupported(f"{name} = {reprlib.repr(value)} (not {expected!r})")


def other_model(what: str) -> UserError:
    return UserError(f"It holds {what}. {READABLE}")


@contextmanager
def blaming(origin: str, path: Path | None = None) -> Iterator[None]:
    """Any fault in the block is that of the file which the user calls `origin`, and which lies at `path`."""
    try:
        yield
    except UserError as error:
        cause = str(error).replace(str(path), "It") if path else error
        raise UserError(f"Cannot load {origin}. {cause}") from None
    except MALFORMED as error:
        detail = explain(error) if isinstance(error, ValidationError) else str(error).partition("\n")[0]
        if isinstance(error, KeyError):
            detail = f"{detail} is missing"
        raise UserError(
            f"Cannot load {origin}. It is truncated or damaged, or is laid out in an unknown way ({detail:.300}). "
            "Download or copy it again."
        ) from error
