"""The error for a checkpoint that could run code."""

from __future__ import annotations

import pickle
import sys
from typing import Any

OPT_IN = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"


class RefusedCheckpointError(pickle.UnpicklingError):
    """The message is one line that names the file, what was refused, and the way to opt in."""


def refusal(file_name: str, problem: str) -> RefusedCheckpointError:
    _print_without_traceback_if_uncaught()
    return RefusedCheckpointError(f"refusing to load {file_name}: {problem}; if you trust the file, set {OPT_IN}=1")


def _print_without_traceback_if_uncaught() -> None:
    """fairseq's commands catch nothing, and SystemExit would slip past a library user's `except Exception`."""
    previous_hook = sys.excepthook

    def print_one_line(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if isinstance(error, RefusedCheckpointError):
            print(f"error: {error}", file=sys.stderr)
        else:
            previous_hook(kind, error, traceback)

    if getattr(previous_hook, "__module__", None) != __name__:
        sys.excepthook = print_one_line
