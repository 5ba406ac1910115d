"""fairseq compiles five helpers with `torch.jit.script` on import, and torch 2.16 no longer has it."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def script_leaves_functions_as_they_are() -> Iterator[None]:
    from torch import jit

    if hasattr(jit, "script"):
        yield
        return
    vars(jit)["script"] = lambda function: function
    try:
        yield
    finally:
        del vars(jit)["script"]
