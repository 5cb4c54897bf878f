"""Decides which server to call, and how, from arguments, the environment and vtctl's contexts."""

import ipaddress
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from vtrain import _document, _scalars
from vtrain._document import Node, invalid

DEFAULT_SERVER = "127.0.0.1:7070"

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[\da-fA-F:.]+)\]|(?P<host>[\w.-]+)):(?P<port>\d{1,5})")


@dataclass(frozen=True)
class Settings:
    server: str
    token: str | None = field(repr=False)
    tls: bool
    ca_certificates: bytes | None = field(repr=False)  # None means gRPC's own.


@dataclass(frozen=True)
class _Context:
    server: str = DEFAULT_SERVER
    token: str | None = None
    token_file: Path | None = None
    tls: bool = False
    ca_file: Path | None = None


def resolve(
    *,
    server: str | None,
    context: str | None,
    token: str | None,
    tls: bool | None,
    ca_file: str | os.PathLike[str] | None,
    insecure: bool | None,
) -> Settings:
    """Arguments beat the environment, which beats the context."""
    # A context that is named here beats VT_SERVER, and so the variables that were meant for it.
    environment: Mapping[str, str] = {} if context and os.getenv("VT_SERVER") else os.environ
    saved = _read_context(context or environment.get("VT_CONTEXT"))
    server = server or environment.get("VT_SERVER") or saved.server
    if server != saved.server:
        if context:
            raise invalid(f"the context '{context}' is for {saved.server}, not {server}")
        saved = _Context()  # Its token and its trust are for its own server only.
    loopback = _is_loopback(server)

    token = token or environment.get("VT_TOKEN") or saved.token
    if not token and saved.token_file:
        token = _read(saved.token_file, "token_file").decode(errors="replace")
    if token is not None and not re.fullmatch(r"[!-~]+", token := token.strip()):
        raise invalid("the token must be one word of ASCII characters")

    if tls is False and ca_file:
        raise invalid("ca_file needs TLS, which is turned off")
    ca_file = ca_file or environment.get("VT_CA_FILE") or saved.ca_file
    if tls is None:
        tls = _switch(environment, "VT_TLS") or saved.tls or bool(ca_file)
    if insecure is None:
        insecure = _switch(environment, "VT_INSECURE")
    if token and not (tls or loopback or insecure):
        raise invalid(
            f"refusing to send a token to {server} in clear; turn on TLS, or set VT_INSECURE=1"
        )
    certificates = _read_certificates(Path(ca_file)) if tls and ca_file else None
    return Settings(server, token, tls, certificates)


def _is_loopback(server: str) -> bool:
    address = _ADDRESS.fullmatch(server)
    if not address or not 0 < int(address["port"]) < 65536:
        raise invalid(f"the server must be HOST:PORT, not '{server}'")
    try:
        return ipaddress.ip_address(address["ipv6"] or address["host"]).is_loopback
    except ValueError:
        return address["host"] == "localhost"


def _switch(environment: Mapping[str, str], variable: str) -> bool:
    if (text := environment.get(variable, "")) not in ("", "0", "1"):
        raise invalid(variable, f"must be 1 or 0, not '{text}'")
    return text == "1"


def _read(path: Path, setting: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise invalid(setting, str(path), error.strerror or str(error)) from None


def _read_certificates(path: Path) -> bytes:
    pem = _read(path, "ca_file")
    if b"-----BEGIN CERTIFICATE-----" not in pem:
        raise invalid("ca_file", str(path), "holds no PEM certificate")
    return pem


def _read_context(name: str | None) -> _Context:
    """The context `name`, or else the current one."""
    # Unlike Path's, these functions raise nothing where the home folder is unknown or closed.
    folder = os.getenv("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")  # noqa: PTH111
    path = Path(os.getenv("VT_CONFIG") or f"{folder}/vtrain/config.yaml")
    root = _document.read_file(path) if os.path.exists(path) else Node("")  # noqa: PTH110
    config = _entries(root, ("current", "contexts"))
    contexts = _entries(config["contexts"]) if "contexts" in config else {}
    if not name and "current" in config:
        name = _text(config["current"], "current")
    if not name:
        return _Context()
    if name not in contexts:
        known = ", ".join(contexts) or "none"
        raise invalid(str(path), f"there is no context '{name}'; it has: {known}")
    return _parse_context(contexts[name], path.parent)


def _parse_context(node: Node, folder: Path) -> _Context:
    entries = _entries(node, ("server", "token", "token_file", "tls", "ca_file"))
    texts = {key: _text(value, key) for key, value in entries.items()}
    if not texts.get("server"):
        raise invalid(node.origin, "a context needs a server")
    if texts.get("token") and texts.get("token_file"):
        raise invalid(node.origin, "give token or token_file, not both")
    try:
        tls = _scalars.boolean(texts.get("tls", "false"))
    except ValueError as error:
        raise invalid(entries["tls"].origin, "tls", str(error)) from None

    def file(key: str) -> Path | None:
        return folder / Path(texts[key]).expanduser() if texts.get(key) else None

    return _Context(
        server=texts["server"],
        token=texts.get("token") or None,
        token_file=file("token_file"),
        tls=tls,
        ca_file=file("ca_file"),
    )


def _entries(node: Node, known: Collection[str] = ()) -> dict[str, Node]:
    if node.entries is None and not node.is_null:
        raise invalid(node.origin, "expected keys and values (key: value)")
    entries: dict[str, Node] = {}
    for label, value in node.entries or ():
        key = label.text or ""
        if known and key not in known:
            raise invalid(label.origin, key, _scalars.unknown_key(key, known))
        if key in entries:
            raise invalid(label.origin, key, "is set twice")
        entries[key] = value
    return entries


def _text(node: Node, key: str) -> str:
    if node.text is None and not node.is_null:
        raise invalid(node.origin, key, "expected a single value")
    return node.text or ""
