"""Which server, token and TLS settings win. Only the scripted service is ever called."""

import socket
from pathlib import Path

import pytest

import vtrain
from vtrain import _settings

PEM = b"-----BEGIN CERTIFICATE-----\n"
CONFIG = """\
current: lab
contexts:
  lab: {server: 'lab.invalid:1', token: lab-token, ca_file: ca.pem}
  local: {server: '[::1]:2', token_file: token}
"""
LAB = ("lab.invalid:1", "lab-token", True, PEM)
LOCAL = ("[::1]:2", "file-token", False, None)


def resolve(**arguments):
    unset = dict.fromkeys(("server", "context", "token", "tls", "ca_file", "insecure"))
    settings = _settings.resolve(**{**unset, **arguments})
    return settings.server, settings.token, settings.tls, settings.ca_certificates


@pytest.fixture
def config():
    folder = Path.home() / ".config/vtrain"
    folder.mkdir(parents=True)
    (folder / "ca.pem").write_bytes(PEM)
    (folder / "token").write_text("file-token\n")
    (folder / "config.yaml").write_text(CONFIG)
    return folder / "config.yaml"


def test_the_default_is_loopback_in_clear():
    assert resolve() == ("127.0.0.1:7070", None, False, None)


@pytest.mark.usefixtures("config")
@pytest.mark.parametrize(
    ("environment", "arguments", "expected"),
    [
        ({}, {}, LAB),
        ({}, {"server": "lab.invalid:1"}, LAB),
        ({"VT_CONTEXT": "local"}, {}, LOCAL),
        ({"VT_CONTEXT": "local"}, {"context": "lab"}, LAB),
        ({"VT_TOKEN": "a"}, {}, ("lab.invalid:1", "a", True, PEM)),
        ({"VT_TOKEN": "a"}, {"token": "b"}, ("lab.invalid:1", "b", True, PEM)),
        ({"VT_SERVER": "b.invalid:1"}, {}, ("b.invalid:1", None, False, None)),
        ({"VT_SERVER": "b.invalid:1", "VT_TOKEN": "for-b"}, {"context": "lab"}, LAB),
        (
            {"VT_SERVER": "b.invalid:1"},
            {"server": "localhost:3"},
            ("localhost:3", None, False, None),
        ),
        ({"VT_TLS": "1"}, {"server": "lab.invalid:2"}, ("lab.invalid:2", None, True, None)),
        ({"VT_TLS": "1"}, {"context": "local", "tls": False}, LOCAL),
        ({"VT_INSECURE": "1"}, {"tls": False}, ("lab.invalid:1", "lab-token", False, None)),
        (
            {"VT_CA_FILE": "home/.config/vtrain/ca.pem"},
            {"context": "local"},
            (*LOCAL[:2], True, PEM),
        ),
    ],
)
def test_arguments_beat_environment_beats_context(monkeypatch, environment, arguments, expected):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert resolve(**arguments) == expected


def test_the_environment_moves_the_config_file(monkeypatch, config):
    Path("xdg/vtrain").mkdir(parents=True)
    Path("xdg/vtrain/config.yaml").write_text(
        "{current: x, contexts: {x: {server: 'x.invalid:1'}}}"
    )
    monkeypatch.setenv("XDG_CONFIG_HOME", str(Path("xdg").absolute()))
    assert resolve()[0] == "x.invalid:1"
    monkeypatch.setenv("VT_CONFIG", str(config))
    assert resolve() == LAB


@pytest.mark.usefixtures("config")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tls": False}, "refusing to send a token to lab.invalid:1 in clear"),
        ({"server": "127.0.0.1.invalid:1", "token": "a"}, "refusing to send a token"),
        ({"server": "https://lab.invalid:1"}, "must be HOST:PORT"),
        ({"server": "localhost:70700"}, "must be HOST:PORT"),
        ({"context": "lap"}, "there is no context 'lap'; it has: lab, local"),
        ({"context": "lab", "server": "b.invalid:1"}, "is for lab.invalid:1, not b.invalid:1"),
        ({"token": "two\nlines"}, "the token must be one word"),
        ({"ca_file": "none.pem"}, "ca_file: none.pem: No such file"),
        ({"ca_file": "home/.config/vtrain/token"}, "holds no PEM certificate"),
        ({"ca_file": "ca.pem", "tls": False}, "needs TLS, which is turned off"),
    ],
)
def test_names_a_bad_setting(arguments, message):
    with pytest.raises(vtrain.InvalidError, match=message):
        resolve(**arguments)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("cafile: a", "cafile: unknown key; did you mean 'ca_file'"),
        ("tls: maybe", "tls: expected true or false, not 'maybe'"),
        ("token_file: a, token: b", "give token or token_file, not both"),
    ],
)
def test_names_the_line_of_a_bad_context(config, entry, message):
    config.write_text(CONFIG.replace("token: lab-token", entry))
    with pytest.raises(vtrain.InvalidError, match=f"config.yaml:3: {message}"):
        resolve()


def test_sends_the_token_and_the_login_name(monkeypatch, service):
    monkeypatch.setenv("LOGNAME", "zoë")
    vtrain.Client(service.address, token="secret").get("a")
    assert service.headers["authorization"] == "Bearer secret"
    assert service.headers["vtrain-user"] == r"zo\xc3\xab"


def test_goes_past_an_http_proxy(monkeypatch, service):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        monkeypatch.setenv("no_grpc_proxy", "other.invalid")
        assert vtrain.Client(service.address).get("a") == service.job
