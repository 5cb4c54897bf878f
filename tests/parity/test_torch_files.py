"""Reading what torch.save writes, against torch.load, and refusing the rest."""

import argparse
import collections
import json
import os
import pickle
import random
import subprocess
import zipfile
from pathlib import Path

import lpips
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

FORMATS = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "stream"])


@pytest.fixture
def probe(build, tmp_path):
    def run(*sources):
        command = [build / "tests/weights_probe", tmp_path / "result", *sources]
        done = subprocess.run(
            command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, timeout=120
        )
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


@pytest.fixture
def assert_reads(probe, tmp_path):
    def check(source, expected):
        [report] = probe(source)
        assert report["error"] == ""
        wanted = {name: tensor.detach().double() for name, tensor in expected.items()}
        torch.testing.assert_close(load_file(tmp_path / "result"), wanted, rtol=0, atol=0)
        return report["types"]

    return check


@pytest.fixture
def save(tmp_path):
    def write(value, zipped=True, name="w.pt", **options):
        torch.save(value, tmp_path / name, _use_new_zipfile_serialization=zipped, **options)
        return tmp_path / name

    return write


class Tagged(torch.Tensor):
    pass


class Reduces:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


def every_kind():
    torch.manual_seed(0)
    base = torch.randn(4, 6)
    noted = torch.nn.Parameter(torch.randn(2))
    noted.note = "has state"
    types = (torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.int8, torch.bool)
    return {
        "base": base,
        "transposed": base.t(),
        "window": base[1:3, 2::2],
        "expanded": base[0].expand(3, 6),
        "scalar": torch.tensor(2.5),
        "empty": torch.zeros(0, 3),
        "parameter": torch.nn.Parameter(torch.randn(3)),
        "noted": noted,
        "subclass": torch.randn(2).as_subclass(Tagged),
        "größe": torch.randn(1, 2, 3, 4).contiguous(memory_format=torch.channels_last),
        **{str(dtype): (torch.randn(3) * 9).to(dtype) for dtype in types},
    }


def plain(tensors):
    return {name: tensor.as_subclass(torch.Tensor) for name, tensor in tensors.items()}


@FORMATS
@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_views_parameters_and_types(save, assert_reads, zipped, protocol):
    tensors = every_kind()
    types = assert_reads(save(tensors, zipped, pickle_protocol=protocol), plain(tensors))
    assert (types["torch.bfloat16"], types["torch.float16"]) == ("BFloat16", "Half")


def test_eight_bit_floats(save, assert_reads):
    tensors = {str(t): torch.randn(5).to(t)[1:] for t in (torch.float8_e4m3fn, torch.float8_e5m2)}
    assert_reads(save(tensors), tensors)


@FORMATS
def test_storages_saved_from_a_gpu(save, assert_reads, monkeypatch, zipped):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda _: "cuda:3")
    tensors = {"w": torch.randn(3)}
    path = save(tensors, zipped)
    assert b"cuda:3" in path.read_bytes()
    assert_reads(path, tensors)


@FORMATS
@pytest.mark.parametrize("protocol", [2, 5])
def test_clutter_is_passed_over_and_nothing_runs(save, assert_reads, tmp_path, zipped, protocol):
    w = torch.randn(3)
    checkpoint = {
        "args": argparse.Namespace(lr=1e-4, hidden=torch.ones(5, dtype=torch.float64)),
        "numpy": [np.float32(1), np.arange(4), np.random.get_state()],
        "payload": Reduces(os.system, (f"touch {tmp_path}/ran",)),
        "odd": [
            {1, 2},
            frozenset([3]),
            b"\xff",
            bytearray(2),
            2**80,
            -(2**40),
            None,
            Path("x"),
            1j,
        ],
        ("no", "name"): w,
        "sparse": torch.eye(2).to_sparse(),
        "state_dict": collections.OrderedDict(model=collections.defaultdict(list, w=w)),
        "optimizer": {"state": {0: {"exp_avg": w}}, "shadow": [w, (w,)]},
    }
    checkpoint["itself"] = checkpoint
    names = [
        "state_dict.model.w",
        "optimizer.state.0.exp_avg",
        "optimizer.shadow.0",
        "optimizer.shadow.1.0",
    ]
    assert_reads(save(checkpoint, zipped, pickle_protocol=protocol), dict.fromkeys(names, w))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["v0.1/vgg", "v0.1/alex", "v0.0/squeeze"])
def test_the_heads_of_lpips(assert_reads, name):
    path = Path(lpips.__file__).parent / f"weights/{name}.pth"
    assert_reads(path, torch.load(path, map_location="cpu"))


def repack(path, change=lambda _name, data: data, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        records = {name: change(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in records.items():
            with archive.open(name, "w", force_zip64=True) as record:
                record.write(data)
    return path


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_an_archive_that_another_tool_packed_again(save, assert_reads, method):
    assert_reads(repack(save(every_kind()), method=method), plain(every_kind()))


def test_an_archive_over_four_gigabytes(save, assert_reads, tmp_path):
    with torch.serialization.skip_data():  # Leaves holes in the file.
        path = save(
            {"big": torch.empty(2**32 + 64, dtype=torch.uint8), "end": {"w": torch.empty(3)}}
        )
    w = torch.tensor([1.0, 2, 3])
    offset = torch._C.PyTorchFileReader(str(path)).get_record_offset("data/1")
    assert offset > 2**32
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(w.numpy().tobytes())
    assert_reads(f"{path}#end", {"w": w})
    path.unlink()


def test_entries_and_wrappers(save, assert_reads, probe):
    w = torch.randn(2)
    path = save(
        {
            "state_dict": {"ae": {"_orig_mod.module.a.w": w}, "ae2": {"b": w}},
            "ema": {"module.a.w": -w},
        }
    )
    assert_reads(f"{path}#state_dict.ae", {"a.w": w})
    assert_reads(f"{path}#ema", {"a.w": -w})
    [report] = probe(f"{path}#model")
    assert report["error"].endswith("the entries are ema, state_dict.ae, state_dict.ae2")


def test_folders(save, assert_reads, probe, tmp_path):
    a, b = {"a": torch.randn(2)}, {"b": torch.randn(2)}
    (tmp_path / "m").mkdir()
    assert probe("m")[0]["error"] == "m has no file of weights"
    save(a, name="m/one.ckpt")
    assert_reads("m", a)
    save(b, name="m/two.bin")
    assert "m has 2 files of weights; name one" in probe("m")[0]["error"]
    index = {"weight_map": {"a": "one.ckpt", "b": "two.bin"}}
    (tmp_path / "m/pytorch_model.bin.index.json").write_text(json.dumps(index))
    assert_reads("m", a | b)
    save_file(b, tmp_path / "m/model.safetensors")
    assert_reads("m", b)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_what_is_no_file_of_weights_is_named(save, probe, tmp_path):
    layer = torch.nn.Linear(2, 2)
    torch.jit.save(torch.jit.trace(layer, torch.ones(2)), tmp_path / "script")
    with zipfile.ZipFile(tmp_path / "photos", "w") as archive:
        archive.writestr("a/b.jpg", "")
    files = {
        "lfs": b"version https://git-lfs.github.com/spec/v1\n",
        "page": b"\n<!DOCTYPE html><html>",
        "nothing": b"",
        "plain": pickle.dumps({"a": 1}),
        "text": b"some notes on the model",
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    os.mkfifo(tmp_path / "pipe")
    expected = {
        "pipe": "is a pipe",
        "lfs": "git lfs pull",
        "page": "is a web page",
        "nothing": "is empty",
        "plain": "a pickle that torch.save did not write",
        "text": "is neither",
        "script": "is a TorchScript archive",
        "photos": "torch.save did not write",
        "absent.pt": "absent.pt does not exist",
        save(layer, name="module"): "whole pickled module",
        save({"model": layer}, zipped=False, name="old-module"): "whole pickled module",
        save({"step": 3}, name="no-tensors"): "holds no tensors",
    }
    for (name, text), report in zip(expected.items(), probe(*expected), strict=True):
        assert text in report["error"], name


@pytest.mark.filterwarnings("ignore:TypedStorage")
def test_sizes_and_nesting_are_bounded(save, probe):
    storage = torch.ones(4).storage()

    def view(offset, sizes, strides):
        fields = (storage, offset, sizes, strides, False, {})
        return {"w": Reduces(torch._utils._rebuild_tensor_v2, fields)}

    deep, wide = [1], [1]
    for _ in range(100):
        deep = [deep]
    for _ in range(40):
        wide = [wide, wide]
    cases = [
        (view(1, (4,), (1,)), "outside its storage"),
        (view(0, (2, 2), (3, 1)), "outside its storage"),
        (view(-1, (1,), (1,)), "record is damaged"),
        (view(3, (2,), (-1,)), "shape is impossible"),
        (view(0, (5,), (2**62,)), "shape is impossible"),
        (view(0, (2**40,), (0,)), "shape is impossible"),
        (view(0, (2, 2), (1,)), "shape is impossible"),
        (deep, "nested too deeply"),
        (wide, "millions of entries"),
        ({"a.b": torch.ones(1), "a": {"b": torch.ones(1)}}, "two tensors are named a.b"),
    ]
    paths = [save(value, name=f"{i}.pt") for i, (value, _) in enumerate(cases)]
    for (_, text), report in zip(cases, probe(*paths), strict=True):
        assert text in report["error"]


@FORMATS
def test_every_truncation_is_an_error(save, probe, tmp_path, zipped):
    data = save({"w": torch.ones(3)}, zipped).read_bytes()
    for size in range(4, len(data)):
        (tmp_path / str(size)).write_bytes(data[:size])
    errors = [report["error"] for report in probe(*map(str, range(4, len(data))))]
    assert all(errors)
    assert all("cut short" in error for error in errors[:-22])  # A zip's last record is that long.


@FORMATS
def test_mutated_files_never_crash(save, probe, tmp_path, zipped):
    draw = random.Random(0)
    seeds = [save(every_kind(), zipped, pickle_protocol=p).read_bytes() for p in (2, 4)]
    names = [str(i) for i in range(2000)]
    for name in names:
        data = bytearray(draw.choice(seeds))
        for _ in range(draw.randint(1, 3)):
            data[draw.randrange(len(data))] = draw.choice(
                [0, 255, draw.randrange(256), draw.choice(data)]
            )
        (tmp_path / name).write_bytes(data)
    read = [not report["error"] for report in probe(*names)]
    assert len(read) == len(names)
    assert 0 < sum(read) < len(names)
