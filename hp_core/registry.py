"""Named things that a package's modules contribute, so that adding one touches one file."""

import pkgutil
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Generic, TypeVar

from hp_core.errors import unknown

T = TypeVar("T")


class Registry(Generic[T]):
    """Entries register themselves; the first look-up imports every module of `package`."""

    def __init__(self, what: str, package: str) -> None:
        self.what, self.package = what, package
        self._entries: dict[str, T] = {}
        self._discovered = False

    def register(self, name: str) -> Callable[[T], T]:
        def add(entry: T) -> T:
            self._entries[name] = entry
            return entry

        return add

    def _all(self) -> dict[str, T]:
        if not self._discovered:
            for module in pkgutil.iter_modules(import_module(self.package).__path__):
                import_module(f"{self.package}.{module.name}")
            self._discovered = True
        return self._entries

    def __getitem__(self, name: str) -> T:
        if name not in self._all():
            raise unknown(self.what, name, self)
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._all()))
