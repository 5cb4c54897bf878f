"""The diffusion recipe as its users meet it."""

import json
import shutil

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL, WanPipeline, WanTransformer3DModel
from PIL import Image
from recipe_checks import assert_a_killed_run_ends_bit_identical, assert_presets_agree, said
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny_wan import DENOISER, distance, generate, save_pipeline
from torchcodec.decoders import VideoDecoder

JOB = """\
output: run
resources: {workers: 2, threads: 1}
data:
  train: [{path: clips}]
  validation: [{path: held-out}]
  clip: {frames: 5, height: 16, width: 32}
  starts: 2
diffusion:
  from: pipeline
  sampling:
    prompts: [{text: a fox, seed: 7}]
    steps: 4
optimizer: {lr: 1e-2, eps: 1e-4}
train: {steps: 6, micro_batches: 4, seed: 1}
eval: {max_clips: 3}
checkpoint: {every: 3}
"""
LORA = "diffusion.lora={rank: 4, alpha: 6}"
CACHE = "diffusion.encoders.cache=cache"


@pytest.fixture(scope="module")
def pipelines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipelines")
    for kind in ("text", "image", "experts"):
        save_pipeline(folder / kind, kind)
    return folder


@pytest.fixture(autouse=True)
def job(workspace, pipelines, videos):
    for name in ("clips", "held-out"):  # Other tests share the linked ones, and want no captions.
        (workspace.folder / name).unlink()
        shutil.copytree(videos / name, workspace.folder / name)
    shutil.copytree(pipelines / "text", workspace.folder / "pipeline")
    (workspace.folder / "job.yaml").write_text(JOB)
    for video in workspace.folder.glob("*/*.mp4"):
        video.with_suffix(".txt").write_text(f"the clip {video.stem * 3}")


def base_pipeline(workspace, **replaced):
    pipeline = WanPipeline.from_pretrained(workspace.folder / "pipeline", **replaced)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def sample_picture(workspace, source="run"):
    """A PNG, unlike a video, keeps every byte."""
    flags = ("--prompt=a hen", "--seed=3", "--frames=1", "--format=json")
    [written] = json.loads(workspace.vtctl("sample", source, *flags).stdout)["videos"]
    return torch.from_numpy(np.array(Image.open(written["path"])))[None]


def test_the_estimate_with_a_cache_has_room_for_the_largest_encoder(workspace):
    encoder = base_pipeline(workspace).text_encoder
    table = encoder.resize_token_embeddings(200_000, mean_resizing=False).weight
    encoder.save_pretrained(workspace.folder / "pipeline/text_encoder")

    def state_bytes(*overrides):
        result = workspace.vtctl("check", *workspace.job(*overrides), "--quick", "--format=json")
        return int(json.loads(result.stdout)["memory"]["state_bytes"])

    assert table.nbytes <= state_bytes(CACHE) < state_bytes()


def test_diffusers_loads_a_full_fine_tune_and_generates_the_same(workspace):
    workspace.train()
    tuned, problems = WanTransformer3DModel.from_pretrained(
        workspace.folder / "run/final", output_loading_info=True
    )
    assert not any(problems.values())
    ours = sample_picture(workspace)
    assert distance(ours, generate(base_pipeline(workspace, transformer=tuned), "a hen", 3, 1)) <= 1
    assert distance(ours, generate(base_pipeline(workspace), "a hen", 3, 1)) > 5
    assert distance(ours, sample_picture(workspace, "run/checkpoints/step-00000003")) > 1

    first, last = [line for line in workspace.metrics() if "val/loss" in line]
    assert (first["step"], last["step"]) == (0, 6)
    assert last["val/loss"] < first["val/loss"]
    by_time = [last[f"val/loss_t{time}"] for time in (10, 30, 50, 70, 90)]
    assert last["val/loss"] == pytest.approx(sum(by_time) / 5)
    board = EventAccumulator(str(workspace.folder / "run/tensorboard")).Reload()
    shown = [image for tag in board.Tags()["images"] for image in board.Images(tag)]
    assert [i.step for i in shown if i.encoded_image_string.startswith(b"GIF")] == [0, 6]

    # With no flags, it repeats the run's own sample.
    again = workspace.vtctl("sample", "run", "-o", "again").stdout.split()[0]
    [during] = (workspace.folder / "run/samples").glob("step-00000006*.mp4")
    difference = VideoDecoder(again)[:].float() - VideoDecoder(during)[:].float()
    assert difference.shape == (5, 3, 16, 32)
    assert difference.abs().mean() < 3


def test_diffusers_loads_each_lora_export_and_generates_the_same(workspace):
    workspace.train(LORA)
    assert sorted(path.name for path in (workspace.folder / "run/final").glob("*.safetensors")) == [
        "lora.safetensors"
    ]
    formats = [f"--lora-format={name}" for name in ("diffusers", "kohya", "merged")]
    workspace.vtctl("export", "run", "more", *formats)
    ours = sample_picture(workspace)
    assert distance(ours, generate(base_pipeline(workspace), "a hen", 3, 1)) > 5
    for name in ("run/final/lora", "more/lora-diffusers", "more/lora-kohya"):
        pipeline = base_pipeline(workspace)
        pipeline.load_lora_weights(load_file(workspace.folder / f"{name}.safetensors"))
        assert distance(ours, generate(pipeline, "a hen", 3, 1)) <= 1
    merged = WanTransformer3DModel.from_pretrained(workspace.folder / "more/merged")
    assert (
        distance(ours, generate(base_pipeline(workspace, transformer=merged), "a hen", 3, 1)) <= 1
    )


def test_the_cache_changes_nothing_and_is_never_stale(workspace):
    workspace.train("output=plain")
    workspace.train(CACHE, "output=filling")
    entries = {path: path.stat().st_mtime_ns for path in workspace.folder.glob("cache/**/*")}
    workspace.train(CACHE, "output=full")
    assert workspace.weights("plain") == workspace.weights("filling") == workspace.weights("full")
    assert entries == {p: p.stat().st_mtime_ns for p in workspace.folder.glob("cache/**/*")}

    encoder = base_pipeline(workspace).text_encoder
    encoder.shared.weight.data.neg_()
    encoder.save_pretrained(workspace.folder / "pipeline/text_encoder")
    assert "model.safetensors" in said(workspace.train(CACHE, "output=stale"))
    workspace.train("output=fresh")
    assert workspace.weights("stale") == workspace.weights("fresh") != workspace.weights("plain")


@pytest.mark.parametrize("lora", [(), (LORA,)], ids=["full", "lora"])
def test_every_preset_agrees_with_one_worker(workspace, lora):
    assert_presets_agree(workspace, *lora, CACHE, "train.steps=3")


@pytest.mark.parametrize("lora", [(), (LORA, "train.precision=bf16")], ids=["full", "lora"])
def test_a_killed_run_ends_bit_identical(workspace, lora):
    common = (*lora, CACHE, "train.parallel=fsdp", "ema.decay=0.9", "train.steps=90")
    result = "lora" if lora else "diffusion_pytorch_model"
    assert_a_killed_run_ends_bit_identical(workspace, f"{result}.safetensors", *common)


def test_a_lora_resumes_on_its_own_base_alone(workspace):
    workspace.train(LORA, "train.steps=2")
    other = WanTransformer3DModel(**DENOISER)
    other.save_pretrained(workspace.folder / "pipeline/transformer")
    assert "put those back" in said(workspace.train(LORA, code=1))
    for command in (("sample", "run"), ("export", "run", "merged", "--lora-format=merged")):
        assert "put those back" in workspace.vtctl(*command, code=1).stderr
    move = (LORA, "init_from=[{checkpoint: run}]", "output=moved", "train.steps=1")
    assert "alpha to 6" in workspace.train(*move, "diffusion.lora.alpha=1", code=1).stderr
    workspace.train(*move)
    assert workspace.metrics("moved")[0]["val/loss"] != workspace.metrics()[-1]["val/loss"]


def test_a_failed_sample_does_not_end_an_image_to_video_run(workspace, pipelines):
    (workspace.folder / "broken.png").write_text("no picture")
    prompts = "[{text: one, image: broken.png}, {text: two, image: clips/a.mp4}]"
    result = workspace.train(
        f"diffusion.from={pipelines / 'image'}",
        f"diffusion.sampling.prompts={prompts}",
        *(LORA, CACHE, "train.parallel=fsdp", "train.recompute=['*']"),
    )
    assert "broken.png" in said(result)
    assert len(list((workspace.folder / "run/samples").glob("step-00000006*.mp4"))) == 1
    assert "--image: is required" in workspace.vtctl("sample", "run", "--prompt=x", code=1).stderr


def test_an_expert_keeps_to_its_times_and_exports_without_its_pipeline(workspace, pipelines):
    shutil.copytree(pipelines / "experts", workspace.folder / "experts")
    workspace.train("diffusion.from=experts", "diffusion.expert=low_noise", "train.parallel=fsdp")
    resolved = (workspace.folder / "run/spec.yaml").read_text()
    assert "max_time: 0.8" in resolved
    assert "experts/transformer_2" in resolved
    assert list((workspace.folder / "run/samples").glob("step-00000006*.mp4"))
    shutil.rmtree(workspace.folder / "experts")
    workspace.vtctl("export", "run", "model")
    exported = workspace.folder / "model/diffusion_pytorch_model.safetensors"
    assert exported.read_bytes() == workspace.weights()


def test_a_denoiser_comes_from_a_single_file_or_from_scratch(workspace):
    weights = base_pipeline(workspace).transformer.state_dict()
    save_file(weights, workspace.folder / "single.safetensors")
    scratch = json.dumps({"architecture": "wan_transformer", "config": DENOISER})
    scores = []
    for override in (
        "diffusion.flow.shift=9",  # It moves no score.
        "diffusion.denoiser.from=single.safetensors",
        f"diffusion.denoiser={scratch}",
    ):
        workspace.train(override, "train.steps=0", f"output=run{len(scores)}")
        scores.append(workspace.metrics(f"run{len(scores)}")[0]["val/loss"])
    assert scores[0] == scores[1] != scores[2]


def test_a_scale_and_shift_act_as_a_mean_and_deviation(workspace):
    blocks = {
        "down_block_types": ["DownEncoderBlock2D"] * 3,
        "up_block_types": ["UpDecoderBlock2D"] * 3,
    }
    vae = AutoencoderKL(block_out_channels=[4] * 3, norm_num_groups=2, **blocks)
    vae.save_pretrained(workspace.folder / "vae")
    scores = []
    for config in (
        {"scaling_factor": 4, "shift_factor": 0.5},
        {"latents_mean": [0.5] * 4, "latents_std": [0.25] * 4},
        {"scaling_factor": 4},
    ):
        model = json.dumps({"from": "vae", "config": config})
        run = f"run{len(scores)}"
        workspace.train(f"diffusion.encoders.autoencoder={model}", "train.steps=0", f"output={run}")
        scores.append(workspace.metrics(run)[0]["val/loss"])
    assert scores[0] == scores[1] != scores[2]


def test_missing_captions_are_counted(workspace):
    (workspace.folder / "clips/a.txt").unlink()
    assert "1 of 3" in said(workspace.train("train.steps=1"))
    for caption in workspace.folder.glob("clips/*.txt"):
        caption.unlink()
    assert "default_caption" in said(workspace.train("output=none", code=1))
    workspace.train("output=none", "train.steps=1", "diffusion.encoders.default_caption=a toy")


def test_check_tries_a_step(workspace):
    report = json.loads(workspace.vtctl("check", *workspace.job(LORA), "--format=json").stdout)
    assert int(report["memory"]["parameters"]) == 2 * 4 * (8 * (24 + 24) + 2 * (24 + 20))
    assert report["memory"]["step_seconds"] > 0


def test_bad_jobs_are_refused_by_their_cause(workspace, pipelines):
    config = workspace.folder / "pipeline/vae/config.json"
    shutil.copytree(config.parent, workspace.folder / "unscaled")
    unscaled = {k: v for k, v in json.loads(config.read_text()).items() if "latents" not in k}
    (workspace.folder / "unscaled/config.json").write_text(json.dumps(unscaled))
    WanTransformer3DModel(**DENOISER | {"text_dim": 9}).save_pretrained(workspace.folder / "narrow")
    for override, message in {
        "diffusion.denoiser.from=narrow": "are 16 wide, but the denoiser's text_dim is 9",
        "diffusion.denoiser.from=pipeline/vae": "'AutoencoderKLWan' is not a denoiser",
        "diffusion.lora.layers=['*.attn1.q']": "'*.attn1.q' matches no linear layer",
        "diffusion.lora.formats=[peft]": "'peft' is none of comfyui",
        "diffusion.encoders.autoencoder.from=unscaled": "states no latents_mean and latents_std",
        "diffusion.encoders.text.from=pipeline/vae": "does not name its model",
        "diffusion.encoders.tokenizer=clips": "has no tokenizer.json, spiece.model or vocab.json",
        "diffusion.from=pipeline/transformer": "has no model_index.json",
        "diffusion.from=hf://nobody/nothing": "HF_HUB_OFFLINE",
        f"diffusion.from={pipelines / 'experts'}": "set it to high_noise or low_noise",
        f"diffusion.from={pipelines / 'image'}": "prompts[0].image: is required",
        "diffusion.expert=low_noise": "the pipeline has only one denoiser",
        "diffusion.image_dropout=0.1": "has no effect on a text-to-video model",
        "diffusion.sampling.eta=1": "has no effect on a flow model",
        "diffusion.sampling.frames=4": "diffusion.sampling.frames: the model cannot take 4",
        "data.clip.height=24": "it needs a multiple of 16",
        "data.clip.width=272": "more than the 16 patches",
        "eval.samples=2": "diffusion.sampling.prompts",
    }.items():
        assert message in workspace.train(override, code=1).stderr
    assert not (workspace.folder / "run").exists()
