"""Sharding, precision, averages, and the ways into and out of a checkpoint."""

import json
import random
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from diffusers import AutoencoderKLWan
from safetensors.torch import load_file

FIXTURE = Path(__file__).parent / "checkpoint-v1"


def tensors(folder):
    return load_file(folder / "diffusion_pytorch_model.safetensors")


def checkpoints(workspace, run="run"):
    return sorted(int(p.name[5:]) for p in workspace.folder.glob(f"{run}/checkpoints/step-*"))


def test_a_run_moves_between_presets_and_worker_counts(workspace):
    smooth = ("train.micro_batches=4", "autoencoder.loss.pixel_error=l2", "ema.decay=0.5")
    workspace.train(*smooth, "resources.workers=1", "output=plain")
    legs = [("hsdp", 4, 2), ("zero1", 2, 4), ("ddp", 1, 6), ("zero2", 2, 8), ("fsdp", 4, 10)]
    for preset, workers, steps in legs:
        leg = (f"train.parallel={preset}", f"resources.workers={workers}", f"train.steps={steps}")
        workspace.train(
            *smooth, *leg, "train.recompute=[decoder.*]", "train.check_replicas_every=1"
        )
    assert workspace.losses() == pytest.approx(workspace.losses("plain"), rel=1e-4)
    scores, plain = workspace.metrics()[-1], workspace.metrics("plain")[-1]
    assert scores == pytest.approx(plain, rel=1e-3)
    assert scores["val/clips"] == 3


def test_kill_9_at_random_moments_costs_no_bit(workspace):
    job = (
        *("train.epochs=160", "checkpoint.every=3", "eval.every=20"),
        *("train.precision=fp16", "train.parallel=fsdp", "ema.decay=0.9"),
    )
    spec = workspace.folder / "job.yaml"
    spec.write_text(spec.read_text().replace("steps: 10, ", ""))
    workspace.train(*job, "output=unbroken")
    assert len(workspace.losses("unbroken")) == 80
    assert workspace.metrics("unbroken")[-2]["loss_scale"] < 65536
    chance = random.Random(1)
    process = workspace.start("vtctl", "run", *workspace.job(*job))
    for step in sorted(chance.sample(range(1, 60), 4)):
        while not process.stderr.readline().startswith(("Training", "Resuming")):
            assert process.poll() is None
        workspace.wait_until(lambda step=step: len(workspace.losses()) >= step)
        workspace.worker(chance.randrange(2)).kill()
    workspace.finish(process)
    assert workspace.losses() == workspace.losses("unbroken")
    assert workspace.weights() == workspace.weights("unbroken")


def test_any_checkpoint_exports_either_set_of_weights(workspace):
    workspace.train("train.parallel=fsdp", "ema.decay=0.9")
    folder = workspace.folder
    workspace.vtctl("export", "run", "average")
    workspace.vtctl("export", "run/checkpoints/step-00000010", "live", "--weights=live")
    _, report = AutoencoderKLWan.from_pretrained(folder / "live", output_loading_info=True)
    assert not any(report.values())
    torch.testing.assert_close(tensors(folder / "average"), tensors(folder / "run/final"))
    name = "decoder.conv_out.bias"
    assert not torch.equal(tensors(folder / "live")[name], tensors(folder / "average")[name])
    assert "already exists" in workspace.vtctl("export", "run", "live", code=1).stderr
    assert "neither a checkpoint" in workspace.vtctl("export", "clips", "new", code=1).stderr

    for model, weights in (("average", "ema"), ("live", "live")):
        source = f"init_from=[{{checkpoint: run, weights: {weights}}}]"
        workspace.train("train.steps=0", f"output=eval-{model}", source)
    [average], [live] = workspace.metrics("eval-average"), workspace.metrics("eval-live")
    assert average["val/psnr"] == workspace.metrics()[-1]["val/psnr"] != live["val/psnr"]
    assert not (folder / "eval-live/final").exists()


def test_a_new_run_continues_a_chosen_checkpoint(workspace):
    workspace.train()
    source = "resume_from.checkpoint=run/checkpoints/step-00000008"
    workspace.train(source, "output=same")
    assert workspace.losses("same") == workspace.losses()[8:]
    assert workspace.weights("same") == workspace.weights()
    thawed = workspace.train(source, "optimizer.freeze=[encoder.*]", "output=other", code=1)
    assert "optimizer.freeze differs" in thawed.stderr
    warm = ("resume_from.fresh_optimizers=[autoencoder]", "optimizer.warmup_ratio=1")
    workspace.train(source, *warm, "output=warm")
    assert workspace.losses("warm")[0] == workspace.losses()[8]
    assert [line["lr"] for line in workspace.metrics("warm") if "lr" in line] == [5e-4, 1e-3]
    workspace.train(source, "resume_from.fresh_parts=[autoencoder]", "output=fresh")
    assert workspace.metrics("fresh")[0] == {**workspace.metrics()[0], "step": 8}


def test_init_from_renames_and_drops_tensors(workspace):
    workspace.train("train.steps=1")
    one, two = "decoder.mid_block.resnets.0.", "decoder.mid_block.resnets.1."
    rename = [{"prefix": one, "to": two}, {"prefix": two, "drop": True}]
    job = ("output=new", "train.steps=1", "optimizer.lr=1e-20")
    source = {"checkpoint": "run", "rename": rename}
    assert "6 missing" in workspace.train(*job, f"init_from=[{json.dumps(source)}]", code=1).stderr
    source["allow_missing"] = [one + "*"]
    workspace.train(*job, f"init_from=[{json.dumps(source)}]")
    old, new = (tensors(workspace.folder / run / "final") for run in ("run", "new"))
    assert torch.equal(new[two + "conv1.weight"], old[one + "conv1.weight"])


@pytest.mark.parametrize("best", ["max", "min"])
def test_the_best_checkpoint_is_kept_beside_the_newest(workspace, best):
    job = ("eval.every=2", "checkpoint.keep=1", "checkpoint.best_metric=val/psnr")
    workspace.train(*job, f"checkpoint.best={best}", "train.steps=6")
    workspace.train(*job, f"checkpoint.best={best}")
    scores = {
        line["step"]: line["val/psnr"] for line in workspace.metrics()[1:] if "loss" not in line
    }
    chosen = {"max": max, "min": min}[best](scores, key=scores.get)
    assert checkpoints(workspace) == sorted({chosen, 10})


def test_steps_are_timed_and_chosen_ones_traced(workspace):
    workspace.train("profile.first_step=3", "profile.steps=2", "train.precision=bf16")
    trace = json.loads((workspace.folder / "run/profile/step-00000003-rank-1.json").read_text())
    assert [event["name"] for event in trace["traceEvents"]].count("vtrain::AdamWStep") == 2
    line = workspace.metrics()[1]
    parts = ("data_wait", "forward", "backward", "communication", "update")
    assert 0 < sum(line[f"{part}_seconds"] for part in parts) <= line["step_seconds"]
    assert line["peak_memory_bytes"] > 0


def test_a_running_job_saves_on_request(workspace, server):
    job = server.submit("train.steps=1000000", "checkpoint.every=0")
    workspace.wait_until(workspace.losses)
    server.vtctl("save", job)
    [step] = workspace.wait_until(lambda: checkpoints(workspace))
    workspace.wait_until(lambda: len(workspace.losses()) > step + 1)
    server.vtctl("cancel", job)
    server.vtctl("wait", job, code=1)
    assert "not running" in server.vtctl("save", job, code=1).stderr


def test_a_version_1_checkpoint_still_exports_and_resumes(workspace):
    shutil.copytree(FIXTURE, workspace.folder / "old")
    workspace.vtctl("export", "old", "model", "--weights=live")
    exported = tensors(workspace.folder / "model")
    assert sum(tensor.double().sum() for tensor in exported.values()).item() == pytest.approx(
        31.316696
    )
    config = yaml.safe_load((FIXTURE / "spec.yaml").read_text())["autoencoder"]["model"]["config"]
    model = f"autoencoder.model.config={json.dumps(config)}"
    workspace.train(model, "resume_from.checkpoint=old", "ema.decay=0.5")
    assert len(workspace.losses()) == 8
