"""Starting on fairseq's next batches before it asks for them, so that every core has a whole batch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

import torch

from nlg_optverify.hosts.generator import Batch, arguments_of, read_batch

Result = TypeVar("Result")


def coming_batches(task: Any, generator: Any, epoch_iterator: Any, prefix_size: int) -> Iterator[Batch]:
    """The calls that `fairseq-generate` is expected to make."""
    own = epoch_iterator.frozen_batches[epoch_iterator.shard_id :: epoch_iterator.num_shards]
    for indices in own:
        sample = epoch_iterator.collate_fn([epoch_iterator.dataset[index] for index in indices])
        prefix = sample["target"][:, :prefix_size] if prefix_size else None
        yield read_batch(generator, sample, arguments_of(task, generator, sample, prefix))


class Lookahead(Generic[Result]):
    """A result is used only for the very call that it was started for, so a wrong guess costs only time."""

    def __init__(self, coming: Iterator[Batch], start: Callable[[Batch], Future[Result]], depth: int) -> None:
        self._coming, self._start, self._depth = coming, start, depth
        self._started: list[tuple[Batch, Future[Result]]] = []

    def result(self, batch: Batch) -> Result:
        while len(self._started) < self._depth and (guess := next(self._coming, None)) is not None:
            self._started.append((guess, self._start(guess)))
        if self._started and _same(self._started[0][0], batch):
            return self._started.pop(0)[1].result()
        self._depth, self._started = 0, []
        return self._start(batch).result()


def _same(guess: Batch, batch: Batch) -> bool:
    def equal(one: Any, other: Any) -> bool:
        return torch.equal(one, other) if torch.is_tensor(one) and torch.is_tensor(other) else one is other

    pairs = [(guess.source, batch.source), (guess.limits.prefix, batch.limits.prefix)]
    pairs += [(guess.sample.get(key), batch.sample.get(key)) for key in ("id", "target")]
    return guess.limits.start == batch.limits.start and all(equal(*pair) for pair in pairs)
