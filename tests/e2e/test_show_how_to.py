"""ShowHowTo as its users meet it."""

import json
import math
import shutil

import pytest
import torch
import yaml
from diffusers import AutoencoderKL
from diffusers.loaders.single_file_utils import convert_ldm_vae_checkpoint
from PIL import Image
from recipe_checks import (
    LEARNS_FAST,
    assert_a_killed_run_ends_bit_identical,
    assert_presets_agree,
    assert_refused,
    said,
    sample,
    scores,
)
from tiny_unets import (
    RESAMPLER,
    SIDE,
    VIDEO_UNET,
    clip_tokenizer,
    decode,
    normalised,
    read_picture,
    save_show_how_to_parts,
    scheduler,
    under,
    unet_probe,
    write_strips,
)
from tiny_wan import distance
from transformers import CLIPTextModel, CLIPVisionModel

JOB = {
    "output": "run",
    "resources": {"workers": 2, "threads": 1},
    "data": {
        "train": [{"path": "strips"}],
        "validation": [{"path": "others"}],
        "clip": {"frames": 3, "height": SIDE, "width": SIDE},
        "min_frames": 2,
        "length_step": 1,
        "length_order": "rounds",
    },
    "diffusion": {
        "denoiser": {"architecture": "dynamicrafter", "config": VIDEO_UNET},
        "encoders": {
            "autoencoder": {"from": "vae"},
            "text": {"from": "text"},
            "image": {"from": "image"},
        },
        "show_how_to": {"resampler": {"from": "resampler.safetensors", "config": RESAMPLER}},
        "sampling": {"steps": 2},
    },
    "optimizer": {"lr": 1e-2, "eps": 1e-4},
    "train": {"steps": 4, "micro_batches": 4, "seed": 1},
    "eval": {"max_clips": 2},
}
UNET = "model.diffusion_model."


@pytest.fixture(scope="module")
def material(tmp_path_factory, build):
    folder = tmp_path_factory.mktemp("show-how-to")
    save_show_how_to_parts(folder, build)
    write_strips(folder / "strips", 48, seed=0)
    write_strips(folder / "others", 12, seed=1, lengths=[3])
    Image.open(folder / "others/imgseqs/s00.jpg").crop((16, 0, 32, 16)).save(folder / "scene.png")
    return folder


@pytest.fixture(autouse=True)
def job(workspace, material):
    shutil.copytree(material, workspace.folder, dirs_exist_ok=True)
    (workspace.folder / "job.yaml").write_text(yaml.safe_dump(JOB))


def exported(workspace, folder="run/final"):
    return torch.load(workspace.folder / folder / "showhowto.pt", weights_only=True)


def from_one_file(workspace, file, run="run"):
    """The override that takes all five networks from it, at that run's sizes."""
    used = yaml.safe_load((workspace.folder / run / "spec.yaml").read_text())["diffusion"]
    encoders = {
        name: {"config": used["encoders"][name]["config"]} for name in JOB["diffusion"]["encoders"]
    }
    return "diffusion=" + json.dumps(
        {
            "from": file,
            "denoiser": {"config": VIDEO_UNET},
            "encoders": encoders | {"tokenizer": "text"},
            "show_how_to": {"resampler": {"config": RESAMPLER}},
            "sampling": {"steps": 2},
        }
    )


@torch.no_grad()
def draw(workspace, weights, steps, seed):
    """The UNet and the Resampler are those that parity tests hold to the published ones."""
    folder = workspace.folder

    def run(name, config, prefix, **inputs):
        own = {f"{name}.{key}": one for key, one in under(weights, prefix).items()}
        return unet_probe(
            workspace.build, folder, "run", {name: config}, weights=own, inputs=inputs
        )["prediction"]

    text = CLIPTextModel.from_pretrained(folder / "text")
    ids = torch.tensor(
        [(one + [0] * 8)[:8] for one in clip_tokenizer()([""] * len(steps) + steps).input_ids]
    )
    tokens = getattr(text, "text_model", text).final_layer_norm(
        text(ids, output_hidden_states=True).hidden_states[-2]
    )
    scene = read_picture(folder / "scene.png").permute(2, 0, 1) / 255
    seen = CLIPVisionModel.from_pretrained(folder / "image")(
        torch.stack([normalised(0 * scene + 0.5), normalised(scene)])
    )
    image = run("resampler", RESAMPLER, "image_proj_model.", image=seen.last_hidden_state)
    vae = AutoencoderKL.from_pretrained(folder / "vae")
    start = vae.encode(2 * scene[None] - 1).latent_dist.mean[:, :, None] * 4

    generator, ddim = torch.Generator().manual_seed(seed), scheduler()
    x = torch.randn(1, 4, len(steps), 4, 4, generator=generator)
    ddim.set_timesteps(2)
    for time in ddim.timesteps:
        blank, given = run(
            "video",
            VIDEO_UNET,
            UNET,
            latent=torch.cat([x, start.expand_as(x)], 1).movedim(1, -1).repeat(2, 1, 1, 1, 1),
            timesteps=time.float().repeat(2),
            frame_strides=torch.ones(2),
            text=tokens.unflatten(0, (2, -1)),
            image=image[:, None],
        ).movedim(-1, 1)
        x = ddim.step(
            (blank + 7.5 * (given - blank))[None], time, x, 1, generator=generator
        ).prev_sample
    return decode(vae, x[0].transpose(0, 1))


def test_a_strip_is_drawn_as_the_script_draws_it(workspace):
    workspace.train("diffusion.sampling.prompts=[{image: scene.png, steps: [red, blue]}]")
    weights, steps = exported(workspace), ["red", "Green", "blue", "red"]
    flags = ("--image=scene.png", *(f"--step={step}" for step in steps), "--seed=3")
    ours = read_picture(sample(workspace, *flags)["videos"][0]["path"])
    assert distance(ours, draw(workspace, weights, steps, 3)) <= 1
    assert read_picture(workspace.folder / "run/samples/step-00000004-video-00.png").shape == (
        SIDE,
        2 * SIDE,
        3,
    )

    (workspace.folder / "jobs.txt").write_text(
        f'# image|steps\nscene.png|{"|".join(steps)}\n\nscene.png| "red"\n'
    )
    same, short = sample(workspace, "--prompt-file=jobs.txt", "--seed=3")["videos"]
    assert read_picture(same["path"]).equal(ours)
    assert short["prompt"]["steps"] == ["red"]
    for flags, message in {
        ("--image=scene.png",): "--step: is required",
        ("--prompt=red",): "--prompt: has no effect on ShowHowTo",
        ("--prompt-file=jobs.txt", "--delimiter=;"): "jobs.txt:2: needs an image and its steps",
    }.items():
        assert message in workspace.vtctl("sample", "run", *flags, code=1).stderr


def test_one_file_goes_out_and_comes_in_and_only_its_unet_changes(workspace):
    workspace.train()
    first = exported(workspace)
    vae = AutoencoderKL.from_pretrained(workspace.folder / "vae")
    torch.testing.assert_close(
        convert_ldm_vae_checkpoint(first, vae.config), dict(vae.state_dict()), rtol=0, atol=0
    )
    torch.testing.assert_close(first["alphas_cumprod"], scheduler().alphas_cumprod)
    assert "cond_stage_model.model.transformer.resblocks.1.attn.in_proj_weight" in first
    assert "embedder.model.visual.conv1.weight" in first
    assert f"{UNET}input_blocks.1.0.temopral_conv.conv1.2.weight" in first

    # As DynamiCrafter's own release has it.
    older = {name.replace("fps_embedding", "framestride_embed"): one for name, one in first.items()}
    torch.save({"state_dict": older}, workspace.folder / "model.ckpt")
    workspace.train(from_one_file(workspace, "model.ckpt"), "output=tuned")
    assert workspace.metrics("tuned")[0]["val/loss"] == scores(workspace)["val/loss"]
    tuned = exported(workspace, "tuned/final")
    assert tuned.keys() == first.keys()
    assert {name.startswith(UNET) for name in tuned if not tuned[name].equal(first[name])} == {True}

    lora = "diffusion.lora={rank: 2, formats: [peft, merged]}"
    workspace.train(from_one_file(workspace, "model.ckpt"), lora, "output=lora")
    merged = exported(workspace, "lora/final/merged")
    changed = [name for name in first if not merged[name].equal(first[name])]
    assert {(name.startswith(UNET), first[name].dim()) for name in changed} == {(True, 2)}
    workspace.train(
        from_one_file(workspace, "lora/final/merged/showhowto.pt"), "train.steps=0", "output=merged"
    )
    assert scores(workspace, "merged")["val/loss"] == pytest.approx(
        scores(workspace, "lora")["val/loss"], rel=1e-4
    )

    torch.save(first | {"stray": torch.zeros(1)}, workspace.folder / "stray.pt")
    assert (
        "has 'stray'"
        in workspace.train(from_one_file(workspace, "stray.pt"), "output=no", code=1).stderr
    )


def test_the_rate_changes_once_a_round(workspace):
    workspace.train(
        "optimizer={lr: 1e-2, schedule: cosine, warmup_steps: 4, round_steps: 2}", "train.steps=10"
    )
    rates = [line["lr"] for line in workspace.metrics() if "loss" in line]
    assert rates[::2] == rates[1::2]
    assert rates[::2] == pytest.approx(
        [5e-3, 1e-2, *(5e-3 * (1 + math.cos(math.pi * i / 3)) for i in range(3))]
    )


def test_every_preset_agrees_with_one_worker(workspace):
    assert_presets_agree(workspace, "train.steps=3")


def test_a_killed_run_ends_bit_identical(workspace):
    long = ("train.parallel=fsdp", "train.recompute=['*']", "train.steps=16", "checkpoint.every=3")
    assert_a_killed_run_ends_bit_identical(workspace, "showhowto.pt", *long)


def test_each_frames_own_prompt_is_used(workspace):
    fast = (*LEARNS_FAST, "diffusion.denoiser.config.dropout=0", "eval.max_clips=12")
    workspace.train(*fast, "train={steps: 350, micro_batches: 1}", "data.batch_size=6")
    # Each sequence keeps its prompts, in another order.
    file = workspace.folder / "others/prompts.json"
    file.write_text(
        json.dumps(
            {key: steps[1:] + steps[:1] for key, steps in json.loads(file.read_text()).items()}
        )
    )
    workspace.train(*fast, "init_from=[{checkpoint: run}]", "train.steps=0", "output=shuffled")
    assert scores(workspace)["val/loss"] < 0.8 * scores(workspace, "shuffled")["val/loss"]


def test_messy_strips_are_handled_or_named(workspace):
    folder = workspace.folder / "messy"
    prompts = write_strips(folder, 4, seed=2, lengths=[2])
    Image.open(folder / "imgseqs/s00.jpg").convert("L").save(folder / "imgseqs/s00.jpg")
    shutil.copy(folder / "imgseqs/s01.jpg", folder / "imgseqs/stranger.jpg")
    prompts |= {"s02": ["red"] * 4, "s03": ["red"], "absent": ["red", "blue"]}
    (folder / "prompts.json").write_text(json.dumps(prompts))
    told = said(workspace.train("data.train=[{path: messy}]"))
    for message in (
        "too many prompts",
        "too few prompts",
        "stranger.jpg",
        "absent",
        "no video fills 3 frames",
    ):
        assert message in told
    assert len(workspace.losses()) == 4

    (folder / "prompts.json").write_text(json.dumps({"s02": ["red"] * 4}))
    assert "portrait" in said(workspace.train("data.train=[{path: messy}]", "output=none", code=1))


def test_bad_jobs_are_refused_by_their_cause(workspace):
    assert_refused(
        workspace,
        {
            "diffusion.denoiser.config.context_dim=8": "context_dim: must be 16",
            "diffusion.sampling.prompts=[{steps: [red]}]": "prompts[0].image: is required",
            "diffusion.flow.shift=2": "ShowHowTo's objective is diffusion.ddpm",
            "diffusion.disco={}": "not both",
            "data.clip.width=20": "it needs a multiple of 8",
        },
    )
