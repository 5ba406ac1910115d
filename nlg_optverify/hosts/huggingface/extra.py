"""Imports of the packages that only the ``hf`` extra installs."""

from __future__ import annotations

import importlib
from typing import Any

from nlg_optverify.errors import OptverifyError


def require(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise OptverifyError(
            f"Hugging Face models need {package} ({first_line(error)}): install the hf extra, 'nlg_optverify[hf]'"
        ) from error


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
