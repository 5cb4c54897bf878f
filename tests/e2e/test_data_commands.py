"""vtctl data check, vtctl data preview and vt-data index, on real files."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import json_format
from test_vtctl import Terminal

from vtrain.v1 import job_spec_pb2


def ffmpeg(options, *paths):
    command = [Path(os.environ["VT_TOOLCHAIN"]) / "bin/ffmpeg", "-v", "error"]
    remaining = iter(paths)
    command += [next(remaining) if word == "%" else word for word in options.split()]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def pixels(path, height, width):
    frames = ffmpeg("-i % -f rawvideo -pix_fmt rgb24 -", path)
    return np.frombuffer(frames, np.uint8).reshape(-1, height, width, 3)


def check(workspace, *arguments, code=0):
    return json.loads(
        workspace.vtctl("data", "check", *arguments, "--format=json", code=code).stdout
    )


def problems(report):
    return {file["name"]: file["problem"] for file in report["files"] if file["problem"]}


@pytest.fixture
def own(workspace):
    """The folder `own`, with a.mp4 and b.mp4, which a test may change."""
    workspace.environment["VT_INDEX_CACHE"] = str(workspace.folder / "cache")
    return shutil.copytree(workspace.folder / "clips", workspace.folder / "own")


@pytest.fixture
def stuck(own):
    """A lease on own/b.mp4, which blocks whoever opens it until the lease is closed."""
    previous = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with (own / "b.mp4").open("r+b") as lease:
        fcntl.fcntl(lease, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield lease
    signal.signal(signal.SIGIO, previous)


def await_opening(workspace, lease):
    workspace.wait_until(lambda: fcntl.fcntl(lease, fcntl.F_GETLEASE) != fcntl.F_WRLCK)


def remove_the_decoder(workspace):
    workspace.programs = workspace.folder / "bin"
    workspace.programs.mkdir()
    for name in ("vtctl", "vt-data"):
        shutil.copy(workspace.build / "bin" / name, workspace.programs)


def start_index(workspace, *flags, train="own", validation=None):
    data = {"clip": {"frames": 5, "height": 16, "width": 16}}
    for key, path in (("train", train), ("validation", validation)):
        data[key] = [{"path": str(workspace.folder / path)}] if path else []
    spec = {"data": data, "train": {"steps": 1}, "output": str(workspace.folder / "run")}
    spec["autoencoder"] = {"model": {"architecture": "wan"}}
    path = workspace.folder / "spec.binpb"
    path.write_bytes(json_format.ParseDict(spec, job_spec_pb2.JobSpec()).SerializeToString())
    with path.open() as stdin:
        return workspace.start("vt-data", "index", *flags, stdin=stdin)


def index(workspace, *flags, code=0, **sources):
    return workspace.finish(start_index(workspace, *flags, **sources), code)


def test_a_dataset_with_problems(workspace, own):
    (own / "a.txt").write_text("a cat\n")
    (own / "empty.mp4").touch()
    report = check(workspace, "own")
    keys = ("path", "frames", "width", "height", "fps", "caption", "problem")
    assert [[file[key] for key in keys] for file in report["files"]] == [
        [str(own / "a.mp4"), 16, 64, 48, 25, "a cat", ""],
        [str(own / "b.mp4"), 16, 64, 48, 25, "", ""],
        [str(own / "empty.mp4"), 0, 0, 0, 0, "", "the file is empty"],
    ]
    assert "plan" not in report
    text = workspace.vtctl("data", "check", "own", "--strict", code=1)
    assert text.stdout.startswith("3 files: 2 usable, 1 with a problem\n")
    assert "empty.mp4: the file is empty\n" in text.stdout
    assert "no caption" in text.stdout
    assert text.stderr == "vtctl: --strict allows no problem, and there is one in 1 file\n"


def test_nothing_usable_still_gets_its_whole_report(workspace, own):
    (own / "list.csv").write_text("path\n" + "".join(f"{i}.mp4\n" for i in range(600)))
    assert len(problems(check(workspace, "own/list.csv", code=1))) == 600
    text = workspace.vtctl("data", "check", "own/list.csv", code=1)
    assert "and 580 more" in text.stdout
    assert text.stderr.startswith("vtctl: no usable video among 600 files; ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check nowhere", "nowhere does not exist"),
        ("check own --set layout=trees", "--set layout=trees: "),
        ("check own --set data.fps=8", "a dataset takes KEY=VALUE for layout, "),
        ("check own --set frames_fps=0", "vtctl: frames_fps: must be above 0"),
        ("check own --server 127.0.0.1:1", "works on local files"),
        ("check job.yaml --set data.train[0].path=nowhere", "data.train[0].path: "),
        ("preview job.yaml --set data.clip.frames=33", "job.yaml:4: data.train[0].path: no usable"),
    ],
)
def test_mistakes_get_one_line(workspace, own, arguments, message):
    result = workspace.vtctl("data", *arguments.split(), code=1)
    [line] = result.stderr.splitlines()
    assert message in line
    assert not result.stdout
    assert not (workspace.folder / "preview").exists()


def test_layouts_and_their_settings(workspace, own):
    with tarfile.open(workspace.folder / "0.tar", "w") as tar:
        tar.add(own / "a.mp4", "x.mp4")
    [member] = check(workspace, "0.tar")["files"]
    assert (member["name"], member["frames"]) == ("0.tar/x.mp4", 16)

    (workspace.folder / "frames/take").mkdir(parents=True)
    ffmpeg("-i % -frames:v 3 %", own / "a.mp4", workspace.folder / "frames/take/%d.png")
    assert check(workspace, "frames")["summary"]["images"] == 3
    [take] = check(workspace, "frames", "--set=layout=frames", "--set=frames_fps=8")["files"]
    assert (take["frames"], take["fps"]) == (3, 8)


def test_a_json_spec_is_told_from_a_json_manifest(workspace, own):
    rows = [{"path": "a.mp4", "cap": "one", "score": 7}]
    (own / "data.json").write_text(json.dumps(rows))
    [file] = check(workspace, "own/data.json")["files"]
    assert (file["caption"], file["fields"]) == ("one", {"score": "7"})
    (own / "captions.json").write_text(json.dumps({"a.mp4": ["one", "two"]}))
    assert check(workspace, "own/captions.json")["files"][0]["other_captions"] == ["two"]

    spec = {
        "output": "run",
        "data": {"train": [{"path": "clips"}], "clip": {"frames": 5, "height": 8, "width": 8}},
        "autoencoder": {"model": {"architecture": "wan"}},
        "train": {"steps": 1},
    }
    (workspace.folder / "job.json").write_text(json.dumps(spec))
    assert check(workspace, "job.json")["plan"]["steps_per_epoch"] == 2


def test_a_spec_gets_buckets_reasons_and_steps(workspace, own):
    ffmpeg("-i % -frames:v 3 %", own / "a.mp4", own / "short.mp4")
    ffmpeg("-i % -frames:v 7 %", own / "a.mp4", own / "medium.mp4")
    (own / "empty.mp4").touch()
    buckets = "data.bucket_config={32px: {5: [1.0, 1], 9: [1.0, 2]}}"
    job = workspace.job("data.train[0].path=own", buckets)
    spec = workspace.folder / "job.yaml"
    spec.write_text(spec.read_text().replace("  batch_size: 2\n", ""))
    report = check(workspace, *job)
    plan = report["plan"]
    kept = sorted((b["frames"], b["batch_size"], b["clips"]) for b in plan["buckets"])
    assert kept == [(5, 1, 1), (9, 2, 2)]
    assert {group["reason"]: group["examples"] for group in plan["dropped"]} == {
        "it has 3 frames, and a clip needs 5": [str(own / "short.mp4")],
        "it cannot be read": [str(own / "empty.mp4")],
    }
    assert [file["name"] for file in report["files"] if file["validation"]] == ["c.mp4"]
    text = workspace.vtctl("data", "check", *job).stdout
    assert f"An epoch has 3 clips in {plan['steps_per_epoch']:g} step" in text


def test_only_new_and_changed_files_are_opened(workspace, own):
    (own / "empty.mp4").touch()
    first = check(workspace, "own")
    remove_the_decoder(workspace)
    assert check(workspace, "own") == first
    (own / "list.csv").write_text("path\nb.mp4\n")
    assert check(workspace, "own/list.csv")["summary"]["videos"] == 1
    os.utime(own / "b.mp4", (0, 0))
    assert "cannot start" in workspace.vtctl("data", "check", "own/list.csv", code=1).stderr


def test_a_cache_that_cannot_be_written_is_a_note(workspace, own):
    (workspace.folder / "cache").touch()
    [note] = check(workspace, "own")["notes"]
    assert note.startswith("the index is not cached: cannot create ")


def test_a_file_that_hangs_its_decoder_is_named_and_tried_again(workspace, stuck):
    job = workspace.job("data.train[0].path=own", "data.decode_seconds=1")
    assert "hung" in problems(check(workspace, *job))["b.mp4"]
    stuck.close()
    assert not problems(check(workspace, *job))


def test_a_file_that_crashes_its_decoder_is_named(workspace, own, stuck):
    check(workspace, "own/a.mp4")
    process = workspace.start("vtctl", "data", "check", "own", "--format=json")
    await_opening(workspace, stuck)
    [decoder] = workspace.running("vt-decoder")
    decoder.kill()
    assert "crashed" in problems(json.loads(workspace.finish(process).stdout))["b.mp4"]


def test_a_terminal_gets_a_bar_and_ctrl_c_keeps_the_work(workspace, stuck):
    terminal = Terminal(workspace, "vtctl", "data", "check", "own")
    terminal.read_until("[##########----------] 1/2")
    terminal.process.send_signal(signal.SIGINT)
    terminal.read_until("vtctl: interrupted")
    assert terminal.process.wait() == 130
    workspace.wait_until(lambda: not workspace.running("vt-data") + workspace.running("vt-decoder"))
    remove_the_decoder(workspace)
    assert check(workspace, "own/a.mp4")["summary"]["videos"] == 1


def test_names_and_captions_cannot_drive_a_terminal(workspace, own):
    (own / "\x1b[2J\x9b.mp4").touch()
    (own / "a.mp4").rename(own / os.fsdecode(b"\x1b]0;\xff.mp4"))
    (own / "b.txt").write_text("so \x9b31m red")
    job = workspace.job("data.train[0].path=own")
    for command in (["check", *job], ["preview", *job]):
        for form in ("text", "json"):
            shutil.rmtree(workspace.folder / "preview", ignore_errors=True)
            output = workspace.vtctl("data", *command, "--format", form).stdout
            assert "x1b" in output or "u001b" in output
            assert not {"\x1b", "\x9b"} & set(output)


def test_a_preview_has_the_exact_pixels_of_an_odd_size(workspace, own):
    source = workspace.folder / "exact.mkv"
    ffmpeg("-i % -vf scale=33:17,setsar=1,format=rgb24 -c:v png %", own / "b.mp4", source)
    source.with_suffix(".txt").write_text("a fractal")
    shape = ("data.clip.height=17", "data.clip.width=33", "data.frame_stride=2")
    job = workspace.job("data.train[0].path=exact.mkv", *shape)
    printed = workspace.vtctl("data", "preview", *job, "--clips=5", "--format=json").stdout
    folder = workspace.folder / "preview"
    assert (folder / "clips.json").read_text() == printed
    clips = json.loads(printed)["clips"]
    places = [(clip["step"], clip["micro_batch"]) for clip in clips]
    assert places == [(1, 0), (1, 0), (1, 1), (1, 1), (2, 0)]
    frames = pixels(source, 17, 33)
    for clip in clips:
        assert (clip["path"], clip["captions"]) == (str(source), ["a fractal"])
        wanted = frames[clip["first_frame"] :: 2][:5]
        sheet = pixels(folder / clip["sheet"], 2 * 17, 3 * 33)
        cells = sheet.reshape(2, 17, 3, 33, 3).swapaxes(1, 2).reshape(6, 17, 33, 3)
        np.testing.assert_array_equal(cells[:5], wanted)
    video = pixels(folder / clips[-1]["video"], 18, 34)[:, :17, :33]
    assert np.abs(video.mean(axis=-1) - wanted.mean(axis=-1)).mean() < 10

    assert "already exists" in workspace.vtctl("data", "preview", *job, code=1).stderr
    assert (folder / "clips.json").read_text() == printed


def test_a_preview_substitutes_as_training_does(workspace, own):
    job = workspace.job("data.train[0].path=own")
    check(workspace, *job)
    # The cache cannot see this change, so the file fails only when it is decoded.
    before = (own / "b.mp4").stat()
    (own / "b.mp4").write_bytes(bytes(before.st_size))
    os.utime(own / "b.mp4", ns=(before.st_atime_ns, before.st_mtime_ns))
    text = workspace.vtctl("data", "preview", *job, "--clips=2").stdout
    assert f"stands in for {own}/b.mp4: " in text
    clips = json.loads((workspace.folder / "preview/clips.json").read_text())["clips"]
    assert [clip["path"] for clip in clips] == [str(own / "a.mp4")] * 2


def test_an_interrupted_preview_leaves_nothing(workspace, own):
    process = workspace.start("vtctl", "data", "preview", "job.yaml", "--clips=10000")
    workspace.wait_until((workspace.folder / "preview/clip-001.mp4").exists)
    process.send_signal(signal.SIGINT)
    workspace.finish(process, 130)
    assert not (workspace.folder / "preview").exists()


def test_the_index_is_written_for_a_run(workspace, own):
    (own / "empty.mp4").touch()
    assert not index(workspace, "--into=new", validation="held-out").stdout
    frozen = json.loads((workspace.folder / "new/index.json").read_text())
    assert [(video["name"], video["frames"]) for video in frozen["videos"]] == [
        ("a.mp4", 16),
        ("b.mp4", 16),
    ]
    assert frozen["left_out"] == [f"{own}/empty.mp4: the file is empty"]
    index(workspace, "--into=resumed", "--only-validation", train="gone", validation="held-out")
    [record] = (workspace.folder / "resumed").iterdir()
    assert record.read_text() == (workspace.folder / "new/validation-index.json").read_text()


def test_the_index_stays_within_its_roots(workspace, own):
    index(workspace, f"--read-root={own}")
    assert any((workspace.folder / "cache").iterdir())
    refusal = index(workspace, f"--read-root={own}", train="clips", code=2).stdout
    assert refusal.startswith(f"data.train[0].path: {workspace.folder}/clips leads outside")


def test_a_slow_index_reports_and_gives_way(workspace, stuck):
    assert not index(workspace, "--patience-seconds=0.1", "--into=run", code=75).stdout
    mistake = index(workspace, "--patience-seconds=60", validation="nowhere", code=2).stdout
    assert mistake == f"data.validation[0].path: {workspace.folder}/nowhere does not exist"
    process = start_index(workspace, "--into=run")
    assert "progress 1 2\n" in process.stderr
    process.terminate()
    workspace.finish(process, 75)
    assert not (workspace.folder / "run").exists()
