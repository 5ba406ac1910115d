"""Sentences as data inside the page.

The rows of the list are plain JSON, which the browser reads at once. What an opened sentence shows is most of
the bytes, so it is compressed in chunks, and a chunk is inflated when one of its sentences is opened.
"""

from __future__ import annotations

import base64
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec
from markupsafe import Markup

from nlg_optverify.report.page.listing import Sentence

CHUNK_SENTENCES = 250


def as_json(value: object) -> Markup:
    """With no `<`, nothing in it can end its script element."""
    return Markup(msgspec.json.encode(value).replace(b"<", rb"\u003c").decode())


def packed(sentences: Iterable[Sentence]) -> Iterator[tuple[Markup, Markup]]:
    remaining = iter(sentences)
    while chunk := list(islice(remaining, CHUNK_SENTENCES)):
        panels = zlib.compress(msgspec.json.encode([sentence.panels for sentence in chunk]), 1)
        yield as_json([sentence.row for sentence in chunk]), Markup(base64.b64encode(panels).decode())
