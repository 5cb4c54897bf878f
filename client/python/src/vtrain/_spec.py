"""Reads a job spec as vtctl does; common/spec_loader.cc is the original."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, cast

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import NULL_VALUE, Struct, Value

from vtrain import _document, _scalars
from vtrain._document import Node, invalid
from vtrain._errors import InvalidError
from vtrain.v1 import rule_pb2
from vtrain.v1.job_spec_pb2 import JobSpec

SpecSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | JobSpec
Overrides: TypeAlias = Mapping[str, Any] | Iterable[str]

_OVERRIDE = "override"  # The origin of a key that was not written in the file.


def load_spec(source: SpecSource, overrides: Overrides = ()) -> JobSpec:
    """Reads a YAML or JSON file, a dict or a JobSpec into a new JobSpec, without a server.

    `overrides` is like `{"train.steps": 500}`, or `["train.steps=500"]` as for `vtctl --set`.
    Paths become absolute, from the file's folder or else the current one. Defaults, bounds and
    required keys are left to the server.
    """
    return LoadedSpec(source, overrides).spec


class LoadedSpec:
    """A spec, and where each of its keys was written."""

    def __init__(self, source: SpecSource, overrides: Overrides) -> None:
        self.spec = JobSpec()
        self._size = 0
        if isinstance(source, JobSpec):
            source = MessageToDict(source, preserving_proto_field_name=True)
        if isinstance(source, Mapping):
            self._origins = {"": ""}
            self._base = Path.cwd()
            root = _document.from_python(source)
        else:
            file = Path(source)
            self._origins = {"": str(file)}
            root = _document.read_file(file)
            self._base = file.absolute().parent.resolve()
            if root.is_null:
                raise self._invalid("", "is empty")
        self._parse_section(root, "", self.spec)
        for key, value in _assignments(overrides):
            names = key.replace("[", ".").replace("]", "").split(".")
            self._override(names, value, "", self.spec)

    def locate(self, message: str) -> InvalidError:
        """Puts the origin before a message that starts with a key."""
        key = message.partition(": ")[0]
        while key not in self._origins:
            key = key[: max(key.rfind("."), key.rfind("["), 0)]
        return invalid(self._origins[key], message)

    def _record(self, key: str, origin: str, value: Node) -> None:
        # As in vtctl, a value counts with its whole key, which is kept for `locate`.
        self._size += len(key) + len(value.text or "")
        _document.check_limits(origin, self._size, depth=0)
        self._origins[key] = origin

    def _invalid(self, key: str, problem: str) -> InvalidError:
        return invalid(self._origins[key], key, problem)

    def _field(self, message: Message, name: str, key: str, origin: str) -> FieldDescriptor:
        fields = cast(Sequence[FieldDescriptor], message.DESCRIPTOR.fields)
        for field in fields:
            if name in (field.name, field.json_name):
                return field
        raise invalid(origin, key, _scalars.unknown_key(name, (field.name for field in fields)))

    def _entries(self, node: Node, parent: str) -> Iterator[tuple[str, str, Node]]:
        """The name, whole key and value of each entry of a map."""
        if node.entries is None and not node.is_null:
            raise self._invalid(parent, "expected keys and values (key: value)")
        seen = set()
        for label, value in node.entries or ():
            name = label.text or ""
            key = _join(parent, name or "''")
            self._record(key, label.origin, value)
            if name in seen:
                raise self._invalid(key, "is set twice")
            seen.add(name)
            yield name, key, value

    def _items(self, node: Node, parent: str) -> Iterator[tuple[str, Node]]:
        """The whole key and value of each entry of a list."""
        if node.items is None and not node.is_null:
            raise self._invalid(parent, "expected a list, with '- ' before each entry")
        for index, item in enumerate(node.items or ()):
            self._record(f"{parent}[{index}]", item.origin, item)
            yield f"{parent}[{index}]", item

    def _parse_section(self, node: Node, parent: str, message: Message) -> None:
        seen = set()  # A field has two spellings.
        for name, key, value in self._entries(node, parent):
            field = self._field(message, name, key, self._origins[key])
            if field.name in seen:
                raise self._invalid(key, "is set twice")
            seen.add(field.name)
            self._parse_field(value, key, field, message)

    def _parse_field(self, node: Node, key: str, field: FieldDescriptor, message: Message) -> None:
        message.ClearField(field.name)
        if node.is_null and _rule(field).opt_in:
            return
        target = getattr(message, field.name)
        if isinstance(target, Struct):
            self._parse_struct(node, key, target)
        elif isinstance(target, Message):
            target.SetInParent()
            self._parse_section(node, key, target)
        elif isinstance(target, str | int | float):
            setattr(message, field.name, self._scalar(node, key, field))
        elif field.message_type is None and node.text is not None and not node.is_null:
            target.append(self._scalar(node, key, field))
        else:
            for item_key, item in self._items(node, key):
                if field.message_type is None:
                    target.append(self._scalar(item, item_key, field))
                else:
                    self._parse_section(item, item_key, target.add())

    def _parse_struct(self, node: Node, parent: str, struct: Struct) -> None:
        struct.SetInParent()
        for name, key, value in self._entries(node, parent):
            self._parse_value(value, key, struct.fields[name])

    def _parse_value(self, node: Node, key: str, value: Value) -> None:
        value.null_value = NULL_VALUE
        if node.entries is not None:
            self._parse_struct(node, key, value.struct_value)
        elif node.items is not None:
            value.list_value.SetInParent()
            for item_key, item in self._items(node, key):
                self._parse_value(item, item_key, value.list_value.values.add())
        elif node.text is not None:
            if not node.quoted and node.text.lower() in ("true", "false"):
                value.bool_value = _scalars.boolean(node.text)
            elif not node.quoted and (number := _scalars.number(node.text)) is not None:
                value.number_value = number
            else:
                value.string_value = node.text.encode(errors="replace").decode()

    def _scalar(self, node: Node, key: str, field: FieldDescriptor) -> object:
        if node.text is None:
            raise self._invalid(key, "has no value" if node.is_null else "expected a single value")
        try:
            is_path = _rule(field).path
            return _scalars.from_text(field, self._absolute(node.text) if is_path else node.text)
        except ValueError as error:
            raise self._invalid(key, str(error)) from None

    def _absolute(self, path: str) -> str:
        if not path or "://" in path:
            return path
        joined = f"{Path.home()}{path[1:]}" if path.startswith("~/") else self._base / path
        # Only the file system knows where ".." leads after a link.
        return os.path.realpath(joined) if ".." in path else os.path.normpath(joined)

    def _override(self, names: list[str], value: Node | str, parent: str, message: Message) -> None:
        """Sets the key `names`. Text is YAML, except for a string field, which takes it whole."""
        name, *rest = names
        key = _join(parent, name)
        field = self._field(message, name, key, _OVERRIDE)
        target = getattr(message, field.name)
        if not rest:
            if isinstance(value, str) and isinstance(target, str):
                value = Node(_OVERRIDE, value)
            self._parse_field(self._override_node(value, key), key, field, message)
        elif isinstance(target, Struct) and len(rest) == 1:
            key = _join(key, rest[0])
            self._parse_value(self._override_node(value, key), key, target.fields[rest[0]])
        elif isinstance(target, Struct) or field.message_type is None:
            raise invalid(_OVERRIDE, key, f"has no key '{rest[-1]}' to set")
        elif isinstance(target, Message):
            self._override(rest, value, key, target)
        elif len(rest) > 1 and rest[0].isdecimal() and (index := int(rest[0])) <= len(target):
            entry = target[index] if index < len(target) else target.add()
            self._override(rest[1:], value, f"{key}[{index}]", entry)
        else:
            example = f"{key}[0].{field.message_type.fields[0].name}"
            problem = f"is a list of {len(target)}; name a key of one entry, as in {example}"
            raise invalid(_OVERRIDE, key, problem)

    def _override_node(self, value: Node | str, key: str) -> Node:
        self._origins[key] = _OVERRIDE
        if isinstance(value, Node):
            return value
        try:
            return _document.parse(value, lambda line: _OVERRIDE)
        except InvalidError as error:
            raise self._invalid(key, str(error).removeprefix(f"{_OVERRIDE}: ")) from None


def _assignments(overrides: Overrides) -> Iterator[tuple[str, Node | str]]:
    if isinstance(overrides, Mapping):
        for key, value in overrides.items():
            yield key, _document.from_python(value, _OVERRIDE, key)
        return
    for assignment in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, text = assignment.partition("=")
        if not key or not equals:
            raise invalid(_OVERRIDE, f"expected KEY=VALUE, not '{assignment}'")
        yield key, text


def _rule(field: FieldDescriptor) -> Any:
    options: Any = field.GetOptions()
    return options.Extensions[rule_pb2.rule]


def _join(parent: str, name: str) -> str:
    return f"{parent}.{name}" if parent else name
