"""What every recipe must do, whatever it trains."""

import json
import signal

import pytest

# A run that exports the weights that it starts with.
UNTRAINED = ("train.steps=1", "optimizer.groups=[{match: '*', lr_multiplier: 0}]")
# Predicting the noise hardly rewards knowing the picture, so it learns conditions far later.
LEARNS_FAST = (
    "diffusion.ddpm.prediction=v",
    "optimizer={lr: 2.5e-3, schedule: cosine, warmup_steps: 10, beta2: 0.95}",
    "resources={workers: 1, threads: 2}",
    "diffusion.encoders.cache=cache",
)


def said(result):
    return result.stdout + result.stderr


def scores(workspace, run="run"):
    """Of the last evaluation."""
    return [line for line in workspace.metrics(run) if "val/loss" in line][-1]


def sample(workspace, *flags, source="run"):
    return json.loads(workspace.vtctl("sample", source, *flags, "--format=json").stdout)


def assert_presets_agree(workspace, *common, presets=("ddp", "zero1", "zero2", "fsdp", "hsdp")):
    workspace.train(*common, "resources.workers=1", "output=alone")
    for preset in presets:
        spread = (f"train.parallel={preset}", "train.recompute=['*1']", f"output={preset}")
        workspace.train(*common, *spread, f"resources.workers={4 if preset == 'hsdp' else 2}")
        for ours, alone in zip(workspace.metrics(preset), workspace.metrics("alone"), strict=True):
            for name in alone.keys() & {"loss", "grad_norm", "val/loss"}:
                assert ours[name] == pytest.approx(alone[name], rel=1e-4)
            assert alone.get("grad_norm", 1) > 0


def assert_a_killed_run_ends_bit_identical(workspace, result, *common, killed_after=4):
    workspace.train(*common, "output=unbroken")
    process = workspace.start("vtctl", "run", *workspace.job(*common))
    workspace.wait_until(lambda: len(workspace.losses()) > killed_after)
    workspace.worker(1).send_signal(signal.SIGKILL)
    workspace.finish(process)
    assert (workspace.folder / "run/attempts/2").exists()
    assert workspace.losses() == workspace.losses("unbroken")
    ends = [(workspace.folder / run / "final" / result).read_bytes() for run in ("run", "unbroken")]
    assert ends[0] == ends[1]


def assert_refused(workspace, messages):
    for override, message in messages.items():
        told = workspace.train(override, code=1).stderr
        assert message in told, (override, told)
    assert not (workspace.folder / "run").exists()
