"""Changes what one module sees of a library, while the rest of the program sees the library as it is."""

from __future__ import annotations

from types import ModuleType
from typing import Any


class Overlay(ModuleType):
    def __init__(self, library: ModuleType, replacements: dict[str, Any]) -> None:
        super().__init__(library.__name__, library.__doc__)
        vars(self).update(replacements, _library=library)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._library, name)


def overlay(module: ModuleType, imported_as: str, **replacements: Any) -> None:
    """Replace attributes of the library that `module` knows as `imported_as`. A fork may not import it at all."""
    library = getattr(module, imported_as, None)
    if isinstance(library, ModuleType):
        setattr(module, imported_as, Overlay(library, replacements))
