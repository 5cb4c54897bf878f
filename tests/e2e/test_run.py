"""`vtctl run`, on its embedded coordinator."""

import json
import os
import signal

import pytest
import torch
import yaml
from diffusers import AutoencoderKLWan
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

LONG = ("train.steps=120", "eval.every=0", "checkpoint.every=25")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_run_folder_holds_what_other_tools_load(workspace):
    printed = workspace.train().stdout
    run = workspace.folder / "run"
    for text in ("PSNR", "SSIM", f"{run}/final", "step-00000010.mp4", "step-00000010.png"):
        assert text in printed

    lines = workspace.metrics()
    assert [line["step"] for line in lines if "loss" in line] == list(range(1, 11))
    assert [line["step"] for line in lines if "val/psnr" in line] == [0, 5, 10]
    assert names(run / "checkpoints") == ["step-00000008", "step-00000010"]
    assert names(run / "logs") == ["attempt-1-rank-0.log", "attempt-1-rank-1.log"]
    spec = yaml.safe_load((run / "spec.yaml").read_text())
    assert spec["optimizer"]["eps"] == 1e-8
    assert spec["autoencoder"]["model"]["config"]["z_dim"] == 16

    model, report = AutoencoderKLWan.from_pretrained(run / "final", output_loading_info=True)
    assert not any(report.values())
    saved = load_file(run / "checkpoints/step-00000010/autoencoder.weights.safetensors")
    torch.testing.assert_close(dict(model.state_dict()), saved, rtol=0, atol=0)

    board = EventAccumulator(str(run / "tensorboard")).Reload()
    assert [event.value for event in board.Scalars("train/loss")] == workspace.losses()
    logged = {f"train/{name}" for name in lines[1] if name not in ("step", "clips")}
    assert logged <= set(board.Tags()["scalars"])
    assert board.Images("val/samples")[-1].encoded_image_string.startswith(b"\x89PNG")


def test_one_worker_and_two_give_the_same_losses(workspace):
    workspace.train()
    workspace.train("resources.workers=1", "output=alone")
    assert len(workspace.losses()) == 10
    assert workspace.losses("alone") == pytest.approx(workspace.losses(), rel=1e-4)


def test_ctrl_c_and_a_killed_worker_cost_no_bit(workspace):
    workspace.train(*LONG, "output=unbroken")
    scores = [line["val/psnr"] for line in workspace.metrics("unbroken") if "val/psnr" in line]
    assert scores[1] > scores[0] + 1

    process = workspace.start("vtctl", "run", *workspace.job(*LONG), process_group=0)
    workspace.wait_until(workspace.losses)
    os.killpg(process.pid, signal.SIGINT)
    message = workspace.finish(process, code=130).stderr
    stopped_at = len(workspace.losses())
    assert message.endswith(f"run it again to resume from step {stopped_at}\n")

    process = workspace.start("vtctl", "run", *workspace.job(*LONG))
    workspace.wait_until(lambda: len(workspace.losses()) > stopped_at + 3)
    workspace.worker(1).kill()
    news = workspace.finish(process).stderr
    assert "worker 1 was killed by signal 9 (Killed); restart 1 of 5" in news
    assert news.count("Resuming from step") == 2
    assert workspace.losses() == workspace.losses("unbroken")
    assert workspace.weights() == workspace.weights("unbroken")
    board = EventAccumulator(str(workspace.folder / "run/tensorboard")).Reload()
    assert [event.step for event in board.Scalars("train/loss")] == list(range(1, 121))


def test_the_job_saves_when_vtctl_is_killed(workspace):
    endless = ("train.steps=1000000", "checkpoint.every=0")
    process = workspace.start("vtctl", "run", *workspace.job(*endless))
    workspace.wait_until(workspace.losses)
    assert "is in use by a running job" in workspace.train(*endless, code=1).stderr
    process.kill()
    [saved] = workspace.wait_until(lambda: list(workspace.folder.glob("run/checkpoints/step-*")))
    assert json.loads((saved / "manifest.json").read_text())["step"] == len(workspace.losses())


def test_a_run_can_be_extended_but_not_redefined(workspace):
    workspace.train()
    first = workspace.weights()
    assert "train.seed: differs from the run" in workspace.train("train.seed=2", code=1).stderr
    assert "already at step 10" in workspace.train("train.steps=5", code=1).stderr
    assert "has no steps left" in workspace.train("optimizer.lr=1", code=1).stderr
    workspace.train("train.steps=12", "resources.workers=1")
    assert len(workspace.losses()) == 12
    kept = workspace.folder / "run/final-step-10/diffusion_pytorch_model.safetensors"
    assert kept.read_bytes() == first != workspace.weights()


def test_divergence_rolls_back_a_bounded_number_of_times(workspace):
    job = ("optimizer.lr=1e30", "train.max_skipped_steps=2", "train.max_rollbacks=2")
    errors = workspace.train(*job, code=1).stderr
    assert "step 2 was skipped: its loss is not finite on " in errors
    assert errors.count("rolling back to the start") == 2
    assert "after 2 rollbacks" in errors.splitlines()[-1]
    assert not (workspace.folder / "run/checkpoints").exists()


def test_held_out_videos_and_samples_inside_the_training_folder_stay_out(workspace):
    workspace.train("train.steps=1")
    notes = workspace.train("train.steps=1", "output=second", "data.train[0].path=.").stderr
    assert "c.mp4: it is held out for validation" in notes
    index = json.loads((workspace.folder / "second/index.json").read_text())
    assert [video["path"][-11:] for video in index["videos"]] == ["clips/a.mp4", "clips/b.mp4"]
