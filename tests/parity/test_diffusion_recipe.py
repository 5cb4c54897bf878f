"""The whole recipe, from pixels and captions to steps and videos, against diffusers' pipelines."""

import subprocess

import pytest
import torch
import yaml
from diffusers import DDIMScheduler
from PIL import Image
from safetensors.torch import load_file, save_file
from tiny_wan import distance, generate, save_pipeline

CAPTIONS = ["a man talks", "  a car&amp;a   road", "a “quiet” ride"]
STEPS, DROPOUT = 5, 0.4
OPTIMIZER = {"lr": 1e-2, "eps": 1e-3, "weight_decay": 0}
DDIM = {
    "beta_start": 0.001,
    "beta_end": 0.01,
    "beta_schedule": "scaled_linear",
    "clip_sample": False,
    "set_alpha_to_one": False,
    "steps_offset": 1,
}
# The pipeline, what a DDPM one predicts, and the job's own keys.
CASES = {
    "text to video": ("text", None, {"flow": {"time": "uniform"}}),
    "image to video": ("image", None, {"flow": {"time": "uniform"}, "image_dropout": DROPOUT}),
    "high noise": ("experts", None, {"flow": {"time": "uniform"}, "expert": "high_noise"}),
    "low noise": ("experts", None, {"flow": {"time": "uniform"}, "expert": "low_noise"}),
    "noise prediction": ("text", "epsilon", {}),
    "v prediction": ("text", "v_prediction", {}),
}


def per_clip(values, like):
    return values.view(-1, *[1] * (like.dim() - 1))


def add_noise(scheduler, expert, latent, noise, quantiles):
    if isinstance(scheduler, DDIMScheduler):
        steps = (quantiles * 1000).long()
        velocity = scheduler.get_velocity(latent, noise, steps)
        target = noise if scheduler.config.prediction_type == "epsilon" else velocity
        return scheduler.add_noise(latent, noise, steps), target, steps
    boundary = 0.8 / (3 - 2 * 0.8)  # Before the shift of 3.
    least, most = {"high_noise": (boundary, 1), "low_noise": (0, boundary), None: (0, 1)}[expert]
    unshifted = least + quantiles * (most - least)
    time = 3 * unshifted / (1 + 2 * unshifted)
    return torch.lerp(latent, noise, per_clip(time, latent)), noise - latent, 1000 * time


def training_loss(pipeline, model, expert, video, draws):
    def channels_first(tensor):
        return tensor.permute(0, 4, 1, 2, 3)

    def statistic(name):
        return torch.tensor(pipeline.vae.config[name]).view(1, -1, 1, 1, 1)

    with torch.no_grad():
        pixels = channels_first(video) / 127.5 - 1
        posterior = pipeline.vae.encode(pixels).latent_dist
        latent = posterior.mean + posterior.std * channels_first(draws["posterior"])
        latent = (latent - statistic("latents_mean")) / statistic("latents_std")
        dropped = draws["caption dropout"] < DROPOUT
        captions = ["" if drop else text for text, drop in zip(CAPTIONS, dropped, strict=True)]
        text, _ = pipeline.encode_prompt(captions, None, False, max_sequence_length=512)
        noise = channels_first(draws["noise"])
        noisy, target, times = add_noise(pipeline.scheduler, expert, latent, noise, draws["time"])
        image = None
        if model.config.image_dim:
            kept = draws["image dropout"] >= DROPOUT
            image = pipeline.encode_image([Image.fromarray(c[0].numpy()) for c in video], "cpu")
            image = image * per_clip(kept, image)
            sizes = (1, 4, 16, 32, 5, torch.float32, torch.device("cpu"))
            first = [pipeline.prepare_latents(clip[None, :, 0], *sizes)[1] for clip in pixels]
            noisy = torch.cat([noisy, torch.cat(first) * per_clip(kept, noisy)], 1)
    return (model(noisy, times, text, image).sample - target).square().mean()


@pytest.mark.parametrize("case", CASES)
def test_samples_and_steps_are_those_of_diffusers(case, build, real_clips, tmp_path):
    kind, prediction, keys = CASES[case]
    scheduler = DDIMScheduler(prediction_type=prediction, **DDIM) if prediction else None
    pipeline = save_pipeline(tmp_path / "pipeline", kind, scheduler)
    if prediction:
        scheduler.set_begin_index = lambda _: None  # Wan's pipeline calls it, and DDIM needs none.
    video = real_clips(len(CAPTIONS), 5, 16, 32)
    first = {"image": Image.fromarray(video[0, 0].numpy())} if kind == "image" else {}
    prompt = {"text": "a fox", "seed": 7}
    if first:
        first["image"].save(tmp_path / "first.png")
        prompt["image"] = "first.png"
    sampling = {"prompts": [prompt], "negative_prompt": "dull", "steps": 4}
    job = {
        "output": "run",
        "data": {"train": [{"path": "none"}], "clip": {"frames": 5, "height": 16, "width": 32}},
        "diffusion": {"from": "pipeline", "caption_dropout": DROPOUT, "sampling": sampling, **keys},
        "optimizer": OPTIMIZER,
        "train": {"steps": STEPS},
    }
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
    save_file({"video": video}, tmp_path / "input")
    probe = [build / "tests/diffusion_probe", build / "bin", *CAPTIONS]
    subprocess.run(probe, cwd=tmp_path, check=True)
    result = load_file(tmp_path / "result")

    def named(prefix):
        return {n.removeprefix(prefix): t for n, t in result.items() if n.startswith(prefix)}

    expected = generate(pipeline, "a fox", 7, 5, negative_prompt="dull", **first)
    assert distance(result["video/0"], expected) <= 1
    assert distance(result["video/0"], generate(pipeline, "a hen", 7, 5, **first)) > 3

    expert = keys.get("expert")
    model = pipeline.transformer_2 if expert == "low_noise" else pipeline.transformer
    optimizer = torch.optim.AdamW(model.parameters(), **OPTIMIZER)
    for step in range(1, STEPS + 1):
        loss = training_loss(pipeline, model, expert, video, named(f"{step}/"))
        assert result[f"{step}/loss"].item() == pytest.approx(loss.item(), rel=1e-4)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.testing.assert_close(named("weights/"), dict(model.state_dict()), rtol=0, atol=1e-4)
