"""Reads YAML, JSON or Python values into a tree of text, of bounded size and depth.

Scalars stay text, because only the field that takes one knows whether `no` or `1e-3` is a string.
"""

from __future__ import annotations

import json
import numbers
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from vtrain import _encoding
from vtrain._errors import InvalidError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32

_NULLS = ("", "~", "null", "Null", "NULL")
# An escaped backslash, or an emoji as JSON escapes it: two UTF-16 halves, which YAML refuses.
_JSON_ESCAPE = re.compile(r"\\\\|(\\u[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F][\da-fA-F]{2})")


@dataclass
class Node:
    """A scalar (`text`), a list (`items`), a map (`entries`) or, with none of them, null."""

    origin: str  # Such as "job.yaml:12"; empty for a Python value.
    text: str | None = None
    quoted: bool = False
    items: list[Node] | None = None
    entries: list[tuple[Node, Node]] | None = None
    # Both with aliases expanded.
    size: int = field(default=1, init=False)
    depth: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        children = self.items or [node for entry in self.entries or () for node in entry]
        self.size += len(self.text or "") + sum(child.size for child in children)
        if self.items is not None or self.entries is not None:
            self.depth = 1 + max((child.depth for child in children), default=0)
        check_limits(self.origin, self.size, self.depth)

    @property
    def is_null(self) -> bool:
        return self.text is None and self.items is None and self.entries is None


def invalid(*parts: str) -> InvalidError:
    """An error such as "job.yaml:3: train.steps: has no value"; empty parts are left out."""
    return InvalidError(": ".join(part for part in parts if part))


def read_file(path: Path) -> Node:
    """The one document in a YAML or JSON file, which is null if the file is empty."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise invalid(str(path), error.strerror or str(error)) from None
    if len(data) > MAX_BYTES:
        raise invalid(str(path), "is larger than 1 MiB")
    return parse(_encoding.decode(data, str(path)), lambda line: f"{path}:{line + 1}")


def parse(text: str, origin_of: Callable[[int], str]) -> Node:
    """The one document in `text`. `origin_of` names a line, counted from 0."""
    if text.lstrip().startswith("{"):
        text = _JSON_ESCAPE.sub(_join_surrogates, text)
    try:
        documents = (node for node in _Composer(text, origin_of).documents() if not node.is_null)
        first, second = next(documents, Node(origin_of(0))), next(documents, None)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        problem = f"{error.problem}{_hint(text, line)}"
        raise invalid(origin_of(line), "not valid YAML", problem) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n")
        raise invalid(origin_of(line), "not valid YAML", str(error.reason)) from None
    if second is not None:
        raise invalid(second.origin, "a second document starts here; only one is allowed")
    return first


def from_python(value: object, origin: str = "", key: str = "") -> Node:
    """The tree for mappings, sequences, strings, paths, numbers, booleans and None."""
    size = 0

    def convert(value: object, key: str, depth: int) -> Node:
        nonlocal size
        size += 1
        check_limits(origin, size, depth - 1)
        if value is None:
            return Node(origin)
        if isinstance(value, str | os.PathLike):
            return Node(origin, os.fsdecode(value), quoted=True)
        if isinstance(value, numbers.Real):
            return Node(origin, str(value).lower())
        if isinstance(value, Mapping):
            entries = [
                (Node(origin, str(name)), convert(item, f"{key}.{name}", depth + 1))
                for name, item in value.items()
            ]
            return Node(origin, entries=entries)
        if isinstance(value, Sequence) and not isinstance(value, bytes):
            items = [convert(item, f"{key}[{i}]", depth + 1) for i, item in enumerate(value)]
            return Node(origin, items=items)
        raise invalid(origin, key.lstrip("."), f"a spec cannot hold a {type(value).__name__}")

    return convert(value, key, 0)


class _Composer:
    """Builds nodes from the parser's events, so that a limit stops the parser too."""

    def __init__(self, text: str, origin_of: Callable[[int], str]) -> None:
        self._events: Iterator[yaml.Event] = yaml.parse(text, Loader=yaml.CBaseLoader)
        self._origin_of = origin_of
        self._anchors: dict[str | None, Node] = {}

    def documents(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                yield self._node(event, 1)

    def _node(self, event: yaml.NodeEvent, depth: int) -> Node:
        origin = self._origin_of(event.start_mark.line if event.start_mark else 0)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise invalid(origin, f"no finished value has the anchor &{event.anchor}")
            return self._anchors[event.anchor]
        if isinstance(event, yaml.ScalarEvent):
            quoted = bool(event.style or event.tag)
            node = Node(
                origin, event.value if quoted or event.value not in _NULLS else None, quoted
            )
        else:
            check_limits(origin, 0, depth)
            children = []
            while isinstance(child := next(self._events), yaml.NodeEvent):
                children.append(self._node(child, depth + 1))
            if isinstance(event, yaml.SequenceStartEvent):
                node = Node(origin, items=children)
            else:
                node = Node(origin, entries=list(zip(children[::2], children[1::2], strict=True)))
        self._anchors[event.anchor] = node
        return node


def check_limits(origin: str, size: int, depth: int) -> None:
    if size > MAX_BYTES:
        raise invalid(origin, "the value expands to more than 1 MiB")
    if depth > MAX_DEPTH:
        raise invalid(origin, f"the value is nested more than {MAX_DEPTH} levels deep")


def _join_surrogates(escape: re.Match[str]) -> str:
    return str(json.loads(f'"{escape[1]}"')) if escape[1] else escape[0]


def _hint(text: str, line: int) -> str:
    """Names the characters that one cannot see. The parser notices them up to a line late."""
    for nearby in text.splitlines()[max(0, line - 1) : line + 1]:
        if re.match(r" *\t", nearby):
            return "; indent with spaces, not tabs"
        if "\N{NO-BREAK SPACE}" in nearby:
            return "; replace the no-break space near it"
    return ""
