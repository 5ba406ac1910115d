"""Reads the file format of torch before 1.6 with torch's allow-list unpickler, which torch 2.16 no longer offers.

Most of fairseq's published models are in it: five pickles, then each storage as an 8-byte length and its values.
Only plain storages are taken, each checked against the length declared; torch's own reader accepts much more.
"""

from __future__ import annotations

import os
import pickle
from typing import Any, BinaryIO

import torch
from torch import _weights_only_unpickler as allow_list_pickle

MAGIC = pickle.dumps(torch.serialization.MAGIC_NUMBER, protocol=2)


def is_in_old_format(file: Any) -> bool:
    if not hasattr(file, "seek"):
        return False
    position = file.tell()
    start = file.read(len(MAGIC))
    file.seek(position)
    return bool(start == MAGIC)


class _Storages:
    """Hands out zeroed storages while the pickle is read, and fills them afterwards."""

    def __init__(self, file_size: int) -> None:
        self._bytes_left = file_size
        self._by_key: dict[str, tuple[bytearray, Any]] = {}

    def allocate(self, saved_id: Any) -> Any:
        if not isinstance(saved_id, tuple) or len(saved_id) != 6 or saved_id[5] is not None:
            raise pickle.UnpicklingError("a storage is not a plain one")
        _, storage_type, key, _, length, _ = saved_id
        if key not in self._by_key:
            self._by_key[key] = self._zeroed(storage_type.dtype, length)
        return self._by_key[key][1]

    def _zeroed(self, dtype: torch.dtype, length: int) -> tuple[bytearray, Any]:
        self._bytes_left -= length * dtype.itemsize
        if length < 0 or self._bytes_left < 0:
            raise pickle.UnpicklingError("the file is cut short")
        buffer = bytearray(length * dtype.itemsize)
        values = torch.frombuffer(buffer, dtype=dtype) if length else torch.empty(0, dtype=dtype)
        return buffer, torch.TypedStorage(wrap_storage=values.untyped_storage(), dtype=dtype, _internal=True)

    def fill(self, keys: list[str], file: Any) -> None:
        if sorted(keys) != sorted(self._by_key):
            raise pickle.UnpicklingError("its storages are not the ones that it declares")
        for key in keys:
            buffer, storage = self._by_key[key]
            length = int.from_bytes(file.read(8), "little")
            if length * storage.dtype.itemsize != len(buffer) or file.readinto(buffer) != len(buffer):
                raise pickle.UnpicklingError("the file is cut short")


def load_to_cpu(file: BinaryIO) -> Any:
    start = file.tell()
    storages = _Storages(file.seek(0, os.SEEK_END))
    file.seek(start)
    for _ in ("magic number", "protocol version", "system information"):
        allow_list_pickle.load(file)
    unpickler: Any = allow_list_pickle.Unpickler(file, encoding="utf-8")
    unpickler.persistent_load = storages.allocate
    contents = unpickler.load()
    storages.fill(allow_list_pickle.load(file), file)
    return contents
