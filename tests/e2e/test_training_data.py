"""Datasets, buckets and bad files, from the spec to the steps."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

UNCACHED = "data.cache_megabytes=0"


@pytest.fixture
def dataset(workspace):
    """A folder of one's own, with three videos and two images."""
    folder = workspace.folder / "data"
    shutil.copytree(workspace.folder / "clips", folder)
    shutil.copy(workspace.folder / "held-out/c.mp4", folder / "slow.mp4")
    ffmpeg = Path(os.environ["VT_TOOLCHAIN"]) / "bin/ffmpeg"
    for name in ("a", "b"):
        options = f"-v error -i {name}.mp4 -frames:v 1 {name}-still.png"
        subprocess.run([ffmpeg, *options.split()], cwd=folder, check=True)
    spec = workspace.folder / "job.yaml"
    spec.write_text(spec.read_text().replace("path: clips", "path: data"))
    return folder


@pytest.mark.parametrize(
    "batching",
    [
        ["data.clip={}", "data.batch_size=1", "data.bucket_config={32px: {1: [1, 3], 5: [1, 2]}}"],
        ["data.image_ratio=0.4", "data.clip.frames=9", "data.min_frames=1", "data.crop=random"],
    ],
    ids=["buckets", "images-and-lengths"],
)
def test_mixed_shapes_train_alike_on_any_worker_count_and_after_a_resume(
    workspace, dataset, batching
):
    job = (
        *batching,
        "autoencoder.loss.pixel_error=l2",
        "data.validation=[]",
        "train.parallel=fsdp",
    )
    workspace.train(*job, "resources.workers=1", "output=alone")
    workspace.train(*job, "train.steps=3")
    (dataset / "later.mp4").hardlink_to(dataset / "a.mp4")
    workspace.train(*job)
    assert workspace.losses() == pytest.approx(workspace.losses("alone"), rel=1e-3)
    assert len({line["clips"] for line in workspace.metrics()}) > 1


def test_a_manifest_with_a_split_keeps_its_fields_and_its_held_out_files(workspace, dataset):
    rows = ["Video;Prompt;Score"]
    for number in range(12):
        (dataset / f"{number}.mp4").hardlink_to(dataset / "a.mp4")
        rows.append(f"{number}.mp4;take {number};0,5")
    (dataset / "metadata.csv").write_text("\r\n".join(rows), encoding="utf-16")
    job = ("data.validation=[]", "data.validation_split=0.3")
    workspace.train(*job, "train.steps=1")
    train, held_out = (
        json.loads((workspace.folder / "run" / name).read_text())["videos"]
        for name in ("index.json", "validation-index.json")
    )
    assert sorted(Path(video["path"]).stem for video in train + held_out) == sorted(
        map(str, range(12))
    )
    assert "0.5" in json.dumps(train[0])
    (dataset / "metadata.csv").unlink()
    workspace.train(*job, "train.steps=2")
    assert {line["val/clips"] for line in workspace.metrics() if "loss" not in line} == {
        3 * len(held_out)
    }


def test_a_held_out_file_is_not_trained_on_under_another_name(workspace, dataset):
    for number in range(12):
        shutil.copy(dataset / "a.mp4", dataset / f"{number}.mp4")
        (dataset / f"link-{number}.mp4").symlink_to(f"{number}.mp4")
    (dataset / "a.txt").write_bytes(b"\xff\xfe\x00")
    (dataset / "backup.tar").write_bytes(b"half a download" * 100)
    workspace.train("data.validation=[]", "data.validation_split=0.3", "train.steps=1")
    train, held_out = (
        {Path(video["path"]).resolve() for video in json.loads(index.read_text())["videos"]}
        for index in sorted(workspace.folder.glob("run/*index.json"))
    )
    assert not train & held_out
    assert train | held_out == {path.resolve() for path in dataset.glob("*.mp4")}


def test_a_resumed_run_says_when_its_new_validation_was_trained_on(workspace):
    workspace.train("train.steps=1")
    news = workspace.train("train.steps=2", "data.validation[0].path=clips").stderr
    assert "its scores are not held out" in news


@pytest.mark.parametrize(("fault", "cause"), [("hang", "no progress"), ("crash", "signal 11")])
def test_a_file_that_takes_a_decoder_down_is_named_and_replaced_alike_on_all_ranks(
    workspace, dataset, fault, cause
):
    workspace.fault(f"{fault} slow.mp4 --rank=")
    job = (UNCACHED, "data.decode_seconds=2", "data.validation=[]")
    news = workspace.train(*job).stderr
    notes = [line for line in news.splitlines() if "quarantined" in line]
    assert 1 <= len(notes) <= 2
    assert "slow.mp4 from frame" in notes[0]
    assert cause in notes[0]
    workspace.train(*job, "resources.workers=1", "output=alone")
    assert workspace.losses() == pytest.approx(workspace.losses("alone"), rel=1e-3)
    assert not workspace.running("vt-decoder")
    if fault == "crash":
        strict = ("output=strict", "data.max_bad_share=0.2", "recovery.max_restarts=0")
        refusal = workspace.train(*job, *strict, code=1).stderr
        assert "data.max_bad_share: 1 of 3 files cannot be read" in refusal


def test_slow_data_is_indexed_before_its_job_takes_slots(workspace, dataset, start_server):
    workspace.fault("hang slow.mp4")
    server = start_server()
    job = server.submit()
    waiting = server.await_job(job, lambda now: "#" in now["waiting_reason"])
    assert waiting["waiting_reason"].startswith("its data is being indexed [")
    cancelled = server.submit("output=cancelled")
    server.vtctl("cancel", cancelled)
    server.vtctl("wait", server.submit("output=other", "data.train[0].path=clips"))
    server.kill()
    server.start()
    assert server.get(job)["attempt"] == 0
    workspace.fault("")
    events = server.events(job)
    assert any("index_progress" in event for event in events)
    assert not workspace.running("vt-data")


def test_check_reports_data_and_memory_and_refuses_what_would_fail(workspace, dataset):
    def check(*overrides, code=0, more=()):
        return workspace.vtctl("check", *workspace.job(*overrides), *more, code=code)

    text = check().stdout
    for part in ("steps", "Model state", "Activations", "2 x 5 frames of 16x16"):
        assert part in text

    def memory(*overrides, more=()):
        return json.loads(check(*overrides, more=["--format=json", *more]).stdout)["memory"]

    plain, sharded = memory(more=["--quick"]), memory("train.parallel=fsdp", more=["--quick"])
    assert int(plain["state_bytes"]) == 16 * int(plain["parameters"])
    assert int(sharded["state_bytes"]) == 8 * int(plain["parameters"])

    large = ("data.clip={frames: 9, height: 128, width: 128}", "data.validation=[]")
    estimate = memory(*large)
    workspace.train(*large, "train.steps=1")
    workspace.train("train.steps=1", "output=small", "data.validation=[]")
    growth = workspace.metrics()[0]["peak_memory_bytes"]
    growth -= workspace.metrics("small")[0]["peak_memory_bytes"]
    assert int(estimate["activation_bytes"]) == pytest.approx(growth, rel=0.35)

    buckets = ("output=new", "data.batch_size=1", "data.bucket_config={32px: {6: [1, 1]}}")
    assert "data.bucket_config: 32px" in check(*buckets, code=1).stderr
    huge = (
        "output=new",
        "data.batch_size=65536",
        "data.clip={frames: 5, height: 8192, width: 8192}",
    )
    assert "out of memory; lower data.batch_size" in check(*huge, code=1).stderr
    assert not (workspace.folder / "new").exists()
