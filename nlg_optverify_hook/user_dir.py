"""Makes the bare `--user-dir nlg_optverify` work wherever the plugin and fairseq are installed."""

from __future__ import annotations

import functools
import importlib.util
import os
from argparse import Namespace
from types import ModuleType
from typing import Any

PLUGIN = "nlg_optverify"


def _installed_folder() -> str | None:
    spec = importlib.util.find_spec(PLUGIN)
    return os.path.dirname(spec.origin) if spec and spec.origin else None


def find_installed_plugin(fairseq_utils: ModuleType) -> None:
    """fairseq looks only in the working directory and beside itself, which misses an editable install of either."""
    import_user_module = fairseq_utils.import_user_module

    @functools.wraps(import_user_module)
    def import_installed_user_module(args: Any) -> Any:
        # A folder of this name without __init__.py is a clone of the repository, not the package.
        if getattr(args, "user_dir", None) == PLUGIN and not os.path.isfile(os.path.join(PLUGIN, "__init__.py")):
            args = Namespace(user_dir=_installed_folder() or PLUGIN)
        return import_user_module(args)

    vars(fairseq_utils)["import_user_module"] = import_installed_user_module
