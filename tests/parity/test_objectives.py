"""Noising and sampling against diffusers' schedulers, and the times against SciPy."""

import json
import subprocess

import numpy as np
import pytest
import torch
from diffusers import DDIMScheduler, DDPMScheduler, FlowMatchEulerDiscreteScheduler
from model_checks import assert_agree, noise
from safetensors.torch import load_file, save_file
from scipy import special, stats

SHAPE = (3, 2, 4, 4, 2)


@pytest.fixture
def probe(build, tmp_path):
    def run(options, **inputs):
        save_file(inputs, tmp_path / "inputs")
        command = [build / "tests/objective_probe", json.dumps(options)]
        subprocess.run(command, cwd=tmp_path, check=True)
        return {name: tensor.clone() for name, tensor in load_file(tmp_path / "result").items()}

    return run


def normal(name, *shape):
    return noise(name, shape).float()


def ddpm(prediction, schedule):
    """Our options, and diffusers'."""
    betas = {"beta_start": 0.00085, "beta_end": 0.012}
    if schedule == "linear":
        betas = {"beta_start": 0.0001, "beta_end": 0.02}
    ours = {"predicts_v": prediction == "v_prediction", "scaled_linear": schedule != "linear"}
    return betas | ours, betas | {"prediction_type": prediction, "beta_schedule": schedule}


def check_trajectory(probe, options, scheduler, step_arguments):
    x, fresh = normal("x", *SHAPE), normal("fresh", options["steps"], *SHAPE)
    ours = probe(options, latent=x, noise=fresh)
    scheduler.set_timesteps(options["steps"])
    torch.testing.assert_close(ours["timesteps"].float(), scheduler.timesteps.float())
    for i, timestep in enumerate(scheduler.timesteps):
        prediction = torch.tanh(x + timestep / 1000)
        x = scheduler.step(prediction, timestep, x, **step_arguments(fresh[i])).prev_sample
        assert_agree({f"step {i}": ours["trajectory"][i]}, {f"step {i}": x})


@pytest.mark.parametrize(("steps", "shift"), [(1, 1), (2, 0.5), (30, 3), (50, 12), (1000, 5)])
def test_euler_trajectory(probe, steps, shift):
    options = {"steps": steps, "shift": shift, "min_time": 0.875}
    check_trajectory(probe, options, FlowMatchEulerDiscreteScheduler(shift=shift), lambda _: {})


@pytest.mark.parametrize("prediction", ["epsilon", "v_prediction"])
@pytest.mark.parametrize(
    ("steps", "eta", "schedule", "spacing"),
    [
        (50, 0, "scaled_linear", "leading"),
        (7, 0.5, "linear", "leading"),
        (500, 1, "scaled_linear", "leading"),
        (1, 0, "scaled_linear", "trailing"),
        (1000, 1, "linear", "trailing"),
    ],
)
def test_ddim_trajectory(probe, prediction, steps, eta, schedule, spacing):
    ours, theirs = ddpm(prediction, schedule)
    scheduler = DDIMScheduler(
        **theirs,
        steps_offset=1,
        set_alpha_to_one=False,
        clip_sample=False,
        timestep_spacing=spacing,
    )
    options = ours | {"steps": steps, "eta": eta}
    check_trajectory(probe, options, scheduler, lambda fresh: {"eta": eta, "variance_noise": fresh})


@pytest.mark.parametrize("prediction", ["epsilon", "v_prediction"])
@pytest.mark.parametrize("schedule", ["linear", "scaled_linear"])
def test_ddpm_noising(probe, prediction, schedule):
    options, theirs = ddpm(prediction, schedule)
    scheduler, timesteps = DDPMScheduler(**theirs), torch.arange(1000)
    latent, added = normal("latent", 1000, 2, 3), normal("noise", 1000, 2, 3)
    ours = probe(options, latent=latent, noise=added, quantiles=(timesteps + 0.5) / 1000)
    assert torch.equal(ours.pop("timesteps"), timesteps.float())
    target = scheduler.get_velocity(latent, added, timesteps) if options["predicts_v"] else added
    assert_agree(ours, {"input": scheduler.add_noise(latent, added, timesteps), "target": target})


def test_flow_noising(probe):
    scheduler, chosen = FlowMatchEulerDiscreteScheduler(shift=3), torch.tensor([1, 400, 999])
    latent, added = normal("latent", *SHAPE), normal("noise", *SHAPE)
    ours = probe({"shift": 3}, latent=latent, noise=added, quantiles=1 - chosen / 1000)
    timesteps = scheduler.timesteps[chosen]
    noised = scheduler.scale_noise(latent, timesteps, added)
    assert_agree(ours, {"input": noised, "target": added - latent, "timesteps": timesteps})


@pytest.mark.parametrize(
    ("mean", "deviation"), [(None, None), (0, 1), (0.5, 2), (-6, 0.4), (6, 0.4)]
)
@pytest.mark.parametrize(("shift", "low", "high"), [(1, 0, 1), (5, 0.875, 1), (3, 0, 0.9)])
def test_flow_times(probe, mean, deviation, shift, low, high):
    quantiles = torch.cat([torch.arange(200) / 200, torch.tensor([1 - 2**-24])])
    options = {"shift": shift, "min_time": low, "max_time": high}
    ends = np.array([t / (shift - (shift - 1) * t) for t in (low, high)])
    if mean is None:
        u = stats.uniform(ends[0], ends[1] - ends[0]).ppf(quantiles.double())
    else:
        options |= {"logit_normal": True, "logit_mean": mean, "logit_std": deviation}
        scores = (special.logit(ends) - mean) / deviation
        u = special.expit(stats.truncnorm(*scores, mean, deviation).ppf(quantiles.double()))
    zeros = torch.zeros(len(quantiles), 1)
    ours = probe(options, latent=zeros, noise=zeros + 1, quantiles=quantiles)
    expected = torch.from_numpy(shift * u / (1 + (shift - 1) * u)).float()
    torch.testing.assert_close(ours["timesteps"] / 1000, expected)
    torch.testing.assert_close(ours["input"][:, 0], expected)
