"""Pickles as inert data. Instructions that would import, call or construct something only take a note of it.

`pickle.Unpickler` with an allow-list still calls what it allows, lets a file set attributes on those objects, and
allocates whatever a length or a memo index asks for.
"""

import pickletools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hp_core.errors import UserError

PERSISTENT_ID = "persistent id"
LONGEST_NAME = 256

_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "FLOAT", "BINFLOAT", "NONE"),
    *("UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8", "SHORT_BINSTRING", "BINSTRING"),
    *("SHORT_BINBYTES", "BINBYTES", "BINBYTES8", "BYTEARRAY8"),
}


@dataclass(frozen=True, slots=True)
class Global:
    name: str


@dataclass(eq=False, slots=True)
class Call:
    """A call that was not made, with the state and the items that its result would have been given."""

    name: str
    args: list[Any]
    state: Any = None
    items: dict[str, Any] | None = None


class Cursor:
    """A position in a buffer. Long reads are views, so that weights are not copied."""

    def __init__(self, data: memoryview) -> None:
        self.data, self.position = data, 0

    def read(self, size: int) -> bytes | memoryview:
        start, self.position = self.position, self.position + size
        if self.position > len(self.data):
            raise EOFError("it ends too soon")
        return self.data[start : self.position] if size > 8 else self.data[start : self.position].tobytes()

    def readline(self) -> bytes:
        line = b"".join(self.data[self.position : self.position + LONGEST_NAME].tobytes().partition(b"\n")[:2])
        self.position += len(line)
        return line


def parse(cursor: Cursor, allow: Callable[[str], None], spend: Callable[[], None]) -> Any:
    """The next pickle, with lists for tuples and sets, and text for keys. `allow` sees each name that it imports."""
    stack: list[Any] = []
    marked: list[list[Any]] = []
    memo: dict[Any, Any] = {}
    for opcode, argument, _ in pickletools.genops(cursor):  # type: ignore[arg-type]
        spend()
        name = opcode.name
        if name in _LITERALS:
            stack.append(argument)
            continue
        match name:
            case "MEMOIZE":
                memo[len(memo)] = stack[-1]
            case "BINPUT" | "LONG_BINPUT":
                memo[argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "MARK":
                marked.append(stack)
                stack = []
            case "TUPLE" | "FROZENSET":
                items, stack = stack, marked.pop()
                stack.append(items)
            case "APPENDS" | "ADDITEMS":
                items, stack = stack, marked.pop()
                stack[-1].extend(items)
            case "SETITEMS":
                items, stack = stack, marked.pop()
                _set_items(stack[-1], items)
            case "EMPTY_TUPLE" | "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "EMPTY_DICT":
                stack.append({})
            case "NEWTRUE" | "NEWFALSE":
                stack.append(name == "NEWTRUE")
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(_pop(stack, int(name[-1])))
            case "APPEND":
                stack[-2].append(stack.pop())
            case "SETITEM":
                _set_items(stack[-3], _pop(stack, 2))
            case "GLOBAL" | "STACK_GLOBAL":
                stack.append(Global(".".join(_pop(stack, 2) if argument is None else argument.split(" "))))
                allow(stack[-1].name)
            case "REDUCE" | "NEWOBJ":
                function, args = _pop(stack, 2)
                stack.append(Call(function.name, args))
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
            case "BINPERSID":
                stack.append(Call(PERSISTENT_ID, stack.pop()))
            case "PROTO" | "FRAME" | "READONLY_BUFFER" | "STOP":
                pass
            case _:
                raise UserError(
                    f"It holds the pickle instruction {name}, which no checkpoint does. Nothing was run. "
                    "If the file is damaged, download or copy it again."
                )
    return stack.pop()


def _pop(stack: list[Any], count: int) -> list[Any]:
    return [stack.pop() for _ in range(count)][::-1]


def _set_items(target: Any, items: list[Any]) -> None:
    if isinstance(target, Call):
        target.items = target = target.items or {}
    for key, value in zip(items[::2], items[1::2], strict=True):
        if not isinstance(key, str | int | float | None) or len(str(key)) > LONGEST_NAME:
            raise TypeError("a key is neither a name nor a number")
        target[str(key)] = value
