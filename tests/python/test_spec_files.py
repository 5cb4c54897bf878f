"""A spec must mean what it means to vtctl, which submits it to the scripted service."""

import json
import subprocess
from pathlib import Path

import grpc
import numpy as np
import pytest
import yaml
from google.protobuf.json_format import MessageToDict

import vtrain

JOB = """\
output: runs/a
data:
  train:
    - path: clips
  clip: {frames: 5, height: 16, width: 16}
autoencoder:
  model: {architecture: wan}
train: {steps: 10}
"""
AS_DICT = yaml.safe_load(JOB)


def with_config(config):
    return JOB.replace("{architecture: wan}", f"{{architecture: wan, config: {config}}}")


def only_keys_of(part, whole):
    if isinstance(part, dict):
        return {key: only_keys_of(value, whole[key]) for key, value in part.items()}
    if isinstance(part, list):
        return [only_keys_of(*pair) for pair in zip(part, whole, strict=True)]
    return whole


@pytest.fixture
def file(tmp_path):
    (tmp_path / "real/specs").mkdir(parents=True)
    (tmp_path / "elsewhere/deep").mkdir(parents=True)
    (tmp_path / "real/specs/link").symlink_to(tmp_path / "elsewhere/deep")
    (tmp_path / "specs").symlink_to("real/specs")
    return Path("specs/job.yaml")


@pytest.fixture
def vtctl(build, service, file):
    def submit(text, overrides):
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        command = [build / "bin/vtctl", "--server", service.address, "submit", file]
        command += [f"--set={override}" for override in overrides]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return submit


FILES = {
    "demo": (Path(__file__).parents[2] / "examples/demo.yaml").read_text(),
    "numbers": JOB + "optimizer: {lr: 1e-3, eps: .5E-8, warmup_steps: 1e2, beta1: '0.5', "
    "clip_norm: +1., weight_decay: 010}\nprofile: {steps: 0x10}\n",
    "words": JOB + "name: no\noptimizer: {freeze: [on, 1e3, 007, 2026-01-01, 1:30, 'null', true]}",
    "enums": JOB + "optimizer: {schedule: CoSine}\nema: {exported: WEIGHTS_LIVE}\n",
    "booleans": JOB
    + "optimizer: {offload: Yes}\ninit_from: [{checkpoint: a, rename: [{drop: 0}]}]",
    "a string for a list": JOB + "optimizer: {freeze: encoder.*}\n",
    "camel case": JOB + "optimizer: {warmupSteps: 2}\n",
    "empty sections": JOB + "eval:\nema: {}\ninit_from:\n",
    "config": with_config(
        "{a: 1e3, b: '1', c: [TRUE, no, ~, [], {}], d: !!str 2, e: .inf, f: 1_0}"
    ),
    "empty config": with_config("null"),
    "paths": JOB + "init_from: [{checkpoint: ~/a/}, {checkpoint: link/../b}, {checkpoint: /c//./d},"
    " {checkpoint: ../e}, {checkpoint: link/f}, {checkpoint: .}]\n",
    "hub": JOB.replace("architecture: wan", "from: hf://owner/repo/vae"),
    "aliases": JOB + "eval: &often {every: &n 3}\ncheckpoint: *often\npriority: *n\n",
    "markers": f"# A job\n---\n{JOB}name: >-\n  two\n  lines\n...\n---\n",
    "windows": JOB.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": (JOB + "name: café\n").encode("utf-16"),
    "utf-16 without a mark": (JOB + "name: 🎬\n").encode("utf-16-be"),
    "utf-32": (JOB + "name: 🎬\n").encode("utf-32"),
    "windows-1252": (JOB + "name: café \N{EN DASH} 5 €\n").encode("cp1252"),
    "old mac": JOB.replace("\n", "\r") + "name: a\n",
    "two files joined": JOB.encode("utf-8-sig") + "name: a\n".encode("utf-8-sig"),
    "json": json.dumps({**AS_DICT, "name": "🎬 \\ud83c\\udfac é"}, indent="\t"),
    "tight json": json.dumps(AS_DICT, separators=(",", ":")).replace("/", "\\/"),
}
OVERRIDES = [
    ["autoencoder.discriminator={}", "autoencoder.lpips.alex.from=a", "autoencoder.lpips=null"],
    ["train.steps=1e2", "train.precision=bf16", "name=a: [b", "output=../out"],
    ["data.train[0].path=x", "data.train.1.path=~/y", "data.validation=[{path: z}]"],
    ["autoencoder.model.config.dim_mult=[1, 2]", "autoencoder.model.config.x="],
    ["data.clip={frames: 1, height: 8, width: 8}", "optimizer.freeze=[a.*]"],
]


@pytest.mark.parametrize(
    ("text", "overrides"),
    [pytest.param(text, [], id=name) for name, text in FILES.items()]
    + [pytest.param(JOB, overrides, id=overrides[0]) for overrides in OVERRIDES],
)
def test_reads_what_vtctl_reads(vtctl, service, file, text, overrides):
    result = vtctl(text, overrides)
    assert result.returncode == 0, result.stderr
    ours = MessageToDict(vtrain.load_spec(file, overrides))
    # vtctl fills in defaults. So ours must be a part of its spec, and fill up to the same whole.
    vtctl(json.dumps(ours), [])
    theirs, ours_filled = (request.spec for request in service.requests("SubmitJob"))
    assert only_keys_of(ours, MessageToDict(theirs)) == ours
    assert ours_filled == theirs


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("optimiser: {}", "optimiser: unknown key; did you mean 'optimizer'?"),
        ("eval: {Evry: 1}", "eval.Evry: unknown key; did you mean 'every'?"),
        ("output: b", "output: is set twice"),
        ("optimizer: {min_lr: 0, minLr: 0}", "optimizer.minLr: is set twice"),
        ("name:", "name: has no value"),
        ("name: [a]", "name: expected a single value"),
        ("eval: 5", "eval: expected keys and values (key: value)"),
        ("init_from: a", "init_from: expected a list, with '- ' before each entry"),
        ("priority: 1.5", "priority: expected a whole number, not '1.5'"),
        ("priority: 1_0", "priority: expected a whole number, not '1_0'"),
        ("priority: 3e9", "priority: 3e9 is too large"),
        ("ema: {decay: nan}", "ema.decay: expected a number, not 'nan'"),
        ("ema: {decay: 1e999}", "ema.decay: expected a number, not '1e999'"),
        ("ema: {exported: unspecified}", "ema.exported: 'unspecified' is not one of: live, ema"),
        ("optimizer: {offload: on}", "optimizer.offload: expected true or false, not 'on'"),
        ("name: a: b", "not valid YAML"),
    ],
)
def test_refuses_what_vtctl_refuses_in_the_same_words(vtctl, file, line, message):
    assert f"{file}:9: {message}" in vtctl(f"{JOB}{line}\n", []).stderr
    with pytest.raises(vtrain.InvalidError) as error:
        vtrain.load_spec(file)
    assert str(error.value).startswith(f"{file}:9: {message}")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.steps", "expected KEY=VALUE"),
        ("train.step=1", "train.step: unknown key; did you mean 'steps'?"),
        ("train.steps.x=1", "train.steps: has no key 'x' to set"),
        ("data.train[2].path=a", "data.train: is a list of 1; name a key of one entry"),
        ("data.clip={frames: x}", "data.clip.frames: expected a whole number, not 'x'"),
        ("optimizer.freeze=[a", "not valid YAML"),
    ],
)
def test_refuses_the_overrides_that_vtctl_refuses(vtctl, file, override, message):
    assert message in vtctl(JOB, [override]).stderr
    with pytest.raises(vtrain.InvalidError, match=r"^override: ") as error:
        vtrain.load_spec(file, [override])
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"# é\r\n{JOB}".encode() + b"# \xe9\n", "10: the file mixes UTF-8 with another encoding"),
        (b"# \xe9\r" + f"{JOB}# é".encode(), "10: the file mixes UTF-8 with another encoding"),
        (f"{JOB}name: кошка".encode("cp1251"), "9: the text is neither UTF-8 nor Windows-1252"),
        (JOB.encode() + b"# \x81", "9: the text is neither UTF-8 nor Windows-1252"),
        (JOB.encode("utf-16") + b"#", "9: the text is not valid UTF-16"),
        (JOB.encode() + b"#\0", "9: the file is not text, since it holds a zero byte"),
    ],
    ids=range(6),
)
def test_refuses_the_encodings_that_vtctl_refuses(vtctl, file, text, message):
    assert f"{file}:{message}" in vtctl(text, []).stderr
    with pytest.raises(vtrain.InvalidError) as error:
        vtrain.load_spec(file)
    assert str(error.value) == f"{file}:{message}; save it as UTF-8"


BOMB = ", ".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(20))
CHAIN = ", ".join(f"a{n + 1}: &a{n + 1} [*a{n}]" for n in range(40))
UNREADABLE = {
    "is empty": "# Nothing\n",
    "a second document": f"{JOB}---\n{JOB}",
    "indent with spaces, not tabs": JOB.replace("  clip", "\tclip"),
    ":9: not valid YAML: control characters": JOB + "name: \x07",
    "is larger than 1 MiB": JOB + "#" * (1 << 20),
    "expands to more than 1 MiB": with_config(f"{{a0: &a0 x, {BOMB}}}"),
    ":1: .*nest": "[" * 1_000_000,
    ":7: the value is nested more than 32 levels": with_config(f"{{a0: &a0 x, {CHAIN}}}"),
    ":7: the value expands": with_config(f"{{{'k' * 1000}: {[1] * 2000}}}"),
    "no finished value has the anchor &a": with_config("&a {b: *a}"),
}


@pytest.mark.parametrize("message", UNREADABLE)
def test_names_why_a_file_cannot_be_read(file, message):
    text = UNREADABLE[message]
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(vtrain.InvalidError, match=message):
        vtrain.load_spec(file)


def test_names_a_missing_file():
    with pytest.raises(vtrain.InvalidError, match=r"^none\.yaml: No such file"):
        vtrain.load_spec("none.yaml")


def test_a_dict_or_message_means_what_a_file_in_the_current_folder_does():
    overrides = {
        "optimizer.lr": np.float64(1e-3),
        "optimizer.offload": True,
        "train.seed": np.int64(7),
        "train.parallel": "fsdp",
        "data.validation": [{"path": Path("held-out")}],
        "autoencoder.model.config": {"dim_mult": (1, 2), "text": "1", "none": None},
    }
    Path("job.yaml").write_text(JOB)
    expected = vtrain.load_spec(
        "job.yaml",
        [
            "optimizer={lr: 1e-3, offload: true}",
            "train={steps: 10, seed: 7, parallel: fsdp}",
            "data.validation[0].path=held-out",
            "autoencoder.model.config={dim_mult: [1, 2], text: '1', none: null}",
        ],
    )
    assert vtrain.load_spec(AS_DICT, overrides) == expected
    assert vtrain.load_spec(expected) == expected

    message = vtrain.JobSpec(output="run")
    assert vtrain.load_spec(message, "name=a").output == str(Path("run").absolute())
    assert message == vtrain.JobSpec(output="run")


def test_refuses_python_values_that_no_file_could_hold():
    with pytest.raises(vtrain.InvalidError, match=r"^optimizer\.freeze: .* cannot hold a set"):
        vtrain.load_spec({"optimizer": {"freeze": {"a"}}})
    endless = {}
    endless["data"] = endless
    with pytest.raises(vtrain.InvalidError, match="more than 32 levels"):
        vtrain.load_spec(endless)


@pytest.mark.parametrize(
    ("message", "origin"),
    [
        ("data.train[0].path: no videos", "specs/job.yaml:4"),
        ("train.micro_batches: is too small", "specs/job.yaml:8"),
        ("data.clip.frames: must be 1 + 4k", "override"),
        ("the job can never fit", "specs/job.yaml"),
    ],
)
def test_the_servers_complaint_gets_its_line(client, service, file, message, origin):
    service.SubmitJob = lambda _, context: context.abort(grpc.StatusCode.INVALID_ARGUMENT, message)
    file.write_text(JOB)
    with pytest.raises(vtrain.InvalidError) as error:
        client.submit(file, {"data.clip.frames": 2})
    assert str(error.value) == f"{origin}: {message}"
