"""fairseq passes some settings to `eval`, so a checkpoint that holds only text could still run code."""

from __future__ import annotations

import ast
import sys
from typing import Any

from nlg_optverify_hook.refusal import refusal

MODULES_THAT_EVALUATE = (
    "fairseq.criterions.",
    "fairseq.data.audio.",
    "fairseq.models.",
    "fairseq.optim.",
    "fairseq.utils",
)
LITERAL_SYNTAX = (
    *(ast.Expression, ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop),
)


def _is_literal(source: Any) -> bool:
    """Unlike `ast.literal_eval`, this takes arithmetic, as in fconv's `[(512, 3)] * 20`."""
    return all(isinstance(node, LITERAL_SYNTAX) for node in ast.walk(ast.parse(source.strip(), mode="eval")))


def _user_typed(source: Any) -> bool:
    return any(source in (argument, argument.partition("=")[2]) for argument in sys.argv)


def allow_only_literals(checkpoint_name: str) -> None:
    """From now on settings may come from this checkpoint.

    They are checked where they are evaluated, since interpolation could hide them from a check of the file.
    """

    def checked_eval(source: Any, *namespaces: Any) -> Any:
        # fairseq counts on eval's own TypeError for a value that is not text.
        if isinstance(source, (str, bytes, bytearray)) and not (_is_literal(source) or _user_typed(source)):
            raise refusal(checkpoint_name, f"fairseq would run the setting {source[:80]!r} as code")
        caller = sys._getframe(1)
        return eval(source, *(namespaces or (caller.f_globals, caller.f_locals)))

    for name, module in list(sys.modules.items()):
        if name.startswith(MODULES_THAT_EVALUATE) and module is not None:
            vars(module)["eval"] = checked_eval
