"""DisCo as its users meet it."""

import base64
import json
import shutil

import numpy as np
import peft
import pytest
import torch
from diffusers import AutoencoderKL, ControlNetModel, UNet2DConditionModel
from PIL import Image
from plain_gan import seeded_lpips
from recipe_checks import (
    LEARNS_FAST,
    UNTRAINED,
    assert_a_killed_run_ends_bit_identical,
    assert_presets_agree,
    assert_refused,
    said,
    sample,
    scores,
)
from scipy import linalg
from skimage import metrics
from tiny_lance import write_manifest
from tiny_unets import (
    SIDE,
    decode,
    normalised,
    read_picture,
    save_disco_pipeline,
    scheduler,
    under,
    write_dancers,
)
from tiny_wan import distance
from torch.nn import functional
from torchcodec.decoders import VideoDecoder
from transformers import CLIPVisionModelWithProjection

JOB = """\
output: run
resources: {workers: 2, threads: 1}
data:
  train: [{path: dancers}]
  validation: [{path: others}]
  clip: {frames: 1, height: 16, width: 16}
diffusion:
  from: pipeline
  disco: {reference: random}
  sampling: {steps: 2}
optimizer: {lr: 3e-3, eps: 1e-4}
train: {steps: 4, micro_batches: 4, seed: 1}
eval: {max_clips: 2}
"""
STAGE_1 = "diffusion.disco={stage: 1, unfreeze: transformer_blocks}"
PROMPT = ("--image=others/path-00/0.png", "--mask=others/mask-00/0.png")


@pytest.fixture(scope="module")
def material(tmp_path_factory):
    folder = tmp_path_factory.mktemp("disco")
    save_disco_pipeline(folder / "pipeline")
    write_dancers(folder / "dancers", 24, seed=0)
    write_dancers(folder / "others", 8, seed=1)
    return folder


@pytest.fixture(autouse=True)
def job(workspace, material):
    shutil.copytree(material, workspace.folder, dirs_exist_ok=True)
    (workspace.folder / "job.yaml").write_text(JOB)


def exported(workspace, folder="run/final"):
    return torch.load(workspace.folder / folder / "disco.pt", weights_only=True)["module"]


def shown_at(workspace, step):
    """[4 panels, clips, H, W, 3], from a picture in which they are ten times as large."""
    rows = read_picture(workspace.folder / f"run/samples/step-{step:08}.png").unflatten(
        0, (-1, 164)
    )
    return rows[:, 2:-2:10, 2:-2:10].unflatten(2, (4, SIDE)).movedim(2, 0)


def rows_of(workspace, name):
    return [json.loads(line) for line in (workspace.folder / name / "metadata.jsonl").open()]


class Published(torch.nn.Module):
    """DisCo of diffusers' and transformers' parts, under its own names."""

    def __init__(self, pipeline, weights):
        super().__init__()
        self.vae = AutoencoderKL.from_pretrained(pipeline / "vae")
        self.unet = UNet2DConditionModel.from_pretrained(pipeline / "unet")
        self.clip_image_encoder = CLIPVisionModelWithProjection.from_pretrained(
            pipeline / "image_encoder"
        )
        self.refer_clip_proj = torch.nn.Linear(16, 12, bias=False)
        nets = [
            ControlNetModel.from_unet(self.unet, conditioning_embedding_out_channels=[16, 32])
            for _ in range(2)
        ]
        nets[1].controlnet_cond_embedding = torch.nn.Sequential()
        nets[1].controlnet_cond_embedding.conv_in = torch.nn.Conv2d(4, 16, 3, padding=1)
        self.controlnet = torch.nn.ModuleDict({"nets": torch.nn.ModuleList(nets)})
        # The versions that DisCo pins have these names.
        weights = dict(weights)
        del weights["clip_image_encoder.vision_model.embeddings.position_ids"]
        for then, now in {"query": "q", "key": "k", "value": "v", "proj_attn": "out.0"}.items():
            weights = {
                name.replace(f".0.{then}.", f".0.to_{now}."): w for name, w in weights.items()
            }
        self.load_state_dict(weights)

    def context(self, pixels):
        tower = self.clip_image_encoder.vision_model
        return self.refer_clip_proj(tower.post_layernorm(tower(pixels).last_hidden_state))

    @torch.no_grad()
    def draw(self, folder, seed, guidance):
        reference, mask, pose = (
            read_picture(folder / name).permute(2, 0, 1)[None] / 255
            for name in ("path-00/0.png", "mask-00/0.png", "pose-01/2.png")
        )
        small, small_mask = (
            functional.interpolate(x, 12, mode="bicubic", antialias=True).clamp(0, 1)
            for x in (reference, mask)
        )
        contexts = self.context(torch.cat([0 * small, normalised(small) * small_mask]))
        background = self.vae.encode((2 * reference - 1) * (1 - mask)).latent_dist.mean * 4
        x = torch.randn(1, 4, 8, 8, generator=torch.Generator().manual_seed(seed))
        steps = scheduler()
        steps.set_timesteps(2)
        for time in steps.timesteps:
            both = x.repeat(2, 1, 1, 1), time, contexts
            hints = zip(self.controlnet.nets, (pose, background), strict=True)
            one, other = (net(*both, hint, return_dict=False) for net, hint in hints)
            blank, given = self.unet(
                *both,
                down_block_additional_residuals=list(map(torch.add, one[0], other[0])),
                mid_block_additional_residual=one[1] + other[1],
            ).sample
            x = steps.step((blank + guidance * (given - blank))[None], time, x).prev_sample
        return decode(self.vae, x)


def drawn(workspace, source="run"):
    flags = (*PROMPT, "--pose=others/pose-01/2.png", "--seed=3", "--guidance=20")
    return read_picture(sample(workspace, *flags, source=source)["videos"][0]["path"])


def test_the_export_loads_under_the_published_names_and_draws_the_same(workspace):
    workspace.train("optimizer.lr=2e-2", "eval.train_clips=1")
    model = Published(workspace.folder / "pipeline", exported(workspace))
    ours = drawn(workspace)
    assert distance(ours, model.draw(workspace.folder / "others", 3, 20)) <= 1
    assert distance(ours, model.draw(workspace.folder / "others", 3, 1)) > 3

    # Reference, pose, target and prediction.
    shown = shown_at(workspace, 4)
    first = [
        read_picture(workspace.folder / f"others/{name}")
        for name in ("path-00/0.png", "pose-00/2.png", "path-00/2.png")
    ]
    assert shown[:3, 0].equal(torch.stack(first))
    assert (workspace.folder / "run/samples/step-00000004-train.png").exists()
    assert scores(workspace)["train/psnr"] > 0

    [video] = sample(workspace, *PROMPT, "--pose=others/pose-01")["videos"]
    assert VideoDecoder(video["path"])[:].shape == (4, 3, SIDE, SIDE)
    assert "--pose: is required" in workspace.vtctl("sample", "run", *PROMPT, code=1).stderr

    workspace.train("diffusion.disco.checkpoint=run/final/disco.pt", *UNTRAINED, "output=again")
    assert scores(workspace, "again")["val/loss"] == scores(workspace)["val/loss"]
    torch.testing.assert_close(
        exported(workspace, "again/final"), exported(workspace), rtol=0, atol=0
    )


def test_stage_2_starts_from_stage_1_and_then_gains_temporal_layers(workspace):
    workspace.train(STAGE_1, "output=first")
    first, base = (
        exported(workspace, "first/final"),
        UNet2DConditionModel.from_pretrained(workspace.folder / "pipeline/unet").state_dict(),
    )
    for name, tensor in under(first, "unet.").items():
        assert tensor.equal(base[name]) == ("transformer_blocks" not in name), name

    workspace.train("diffusion.disco.checkpoint=first/final/disco.pt", *UNTRAINED)
    second = exported(workspace)
    exactly = {"rtol": 0, "atol": 0}
    torch.testing.assert_close(
        under(second, "controlnet.nets.1."), under(first, "controlnet."), **exactly
    )
    torch.testing.assert_close(under(second, "unet."), under(first, "unet."), **exactly)
    torch.testing.assert_close(
        under(second, "controlnet.nets.0.down_blocks."), under(base, "down_blocks."), **exactly
    )

    temporal = "diffusion.disco={temporal: true, unfreeze: none, checkpoint: run/final/disco.pt}"
    workspace.train(temporal, "data.clip.frames=3", "output=third")
    third = exported(workspace, "third/final")
    assert all(
        third[name].equal(one)
        for name, one in second.items()
        if "controlnet" not in name and "_proj" not in name
    )
    assert any(
        one.any()
        for name, one in third.items()
        if name.startswith("controlnet") and "tem_conv" in name
    )
    assert VideoDecoder(workspace.folder / "third/samples/step-00000004.mp4")[:].shape[0] == 3

    del second["unet.conv_in.bias"]
    torch.save({"module": second}, workspace.folder / "short.pt")
    for checkpoint, message in {
        "short.pt": "1 missing (unet.conv_in.bias)",
        "third/final/disco.pt": "set diffusion.disco.temporal",
    }.items():
        assert (
            message
            in workspace.train(
                f"diffusion.disco.checkpoint={checkpoint}", "output=no", code=1
            ).stderr
        )


def test_peft_loads_a_lora_and_draws_the_same(workspace):
    workspace.train("output=base", "optimizer.lr=2e-2")
    lora = "diffusion.lora={rank: 2, alpha: 3, formats: [peft, merged]}"
    workspace.train(lora, "diffusion.disco.checkpoint=base/final/disco.pt", "optimizer.lr=5e-2")
    ours, pipeline = drawn(workspace), workspace.folder / "pipeline"
    base, merged = exported(workspace, "base/final"), exported(workspace, "run/final/merged")
    adapted = peft.PeftModel.from_pretrained(
        Published(pipeline, base), workspace.folder / "run/final"
    )
    for model in (adapted, Published(pipeline, merged)):
        assert distance(ours, model.draw(workspace.folder / "others", 3, 20)) <= 1
    assert distance(ours, drawn(workspace, "base")) > 1
    assert all(one.equal(base[name]) for name, one in merged.items() if one.dim() != 2)


def test_every_preset_agrees_with_one_worker(workspace):
    assert_presets_agree(workspace, "diffusion.disco.unfreeze=cross_attention", "train.steps=3")


def test_a_killed_run_ends_bit_identical(workspace):
    varied = ("data.crop=random", "data.min_crop_area=0.5", "diffusion.image_dropout=0.3")
    long = ("train.parallel=fsdp", "train.steps=24", "checkpoint.every=3")
    assert_a_killed_run_ends_bit_identical(workspace, "disco.pt", *varied, *long)


def test_the_pose_and_the_reference_are_used(workspace):
    fast = (*LEARNS_FAST, "eval.max_clips=16")
    workspace.train(*fast, "train={steps: 400, micro_batches: 1}", "data.batch_size=8")
    rows = rows_of(workspace, "others")
    pairs = list(zip(rows, rows[1:] + rows[:1], strict=True))
    for name, shuffled in {
        "pose": [row | {"pose": other["pose"]} for row, other in pairs],
        "reference": [
            row | {"reference": other["path"], "reference_mask": other["mask"]}
            for row, other in pairs
        ],
    }.items():
        write_manifest(workspace.folder / f"others/{name}.jsonl", shuffled)
        data = f"data.validation=[{{path: others/{name}.jsonl}}]"
        workspace.train(
            *fast, data, "init_from=[{checkpoint: run}]", "train.steps=0", f"output={name}"
        )
        assert scores(workspace)["val/loss"] < 0.8 * scores(workspace, name)["val/loss"], name


class Features(torch.nn.Module):
    def forward(self, pixels):
        return pixels.flatten(2)[:, :, ::37].mean(2)


def export_features(path, *shape):
    batch = ({0: torch.export.Dim.AUTO},) if shape[0] > 1 else None
    torch.export.save(
        torch.export.export(Features(), (torch.rand(shape),), dynamic_shapes=batch), path
    )


def frechet(real, generated):
    one, other = (np.cov(features, rowvar=False) for features in (real, generated))
    gap = np.square(real.mean(0) - generated.mean(0)).sum()
    return gap + np.trace(one + other - 2 * linalg.sqrtm(one @ other).real)


def test_the_scores_are_the_standard_ones_over_all_workers(workspace):
    lpips, files = seeded_lpips("vgg", workspace.folder)
    export_features(workspace.folder / "frames.pt2", 2, 3, SIDE, SIDE)
    networks = json.dumps({"fid": "frames.pt2", "lpips": {"vgg": files}})
    workspace.train(
        f"diffusion.disco.scores={networks}", "train.steps=0", "eval={max_clips: 7, samples: 7}"
    )
    _, _, real, generated = shown_at(workspace, 0).movedim(-1, 2) / 255
    pairs = list(zip(real.double().numpy(), generated.double().numpy(), strict=True))
    ssim = {
        "data_range": 1,
        "channel_axis": 0,
        "gaussian_weights": True,
        "use_sample_covariance": False,
    }
    expected = {
        "val/l1": (real - generated).abs().mean().item(),
        "val/psnr": np.mean(
            [metrics.peak_signal_noise_ratio(*pair, data_range=1) for pair in pairs]
        ),
        "val/ssim": np.mean([metrics.structural_similarity(*pair, **ssim) for pair in pairs]),
        "val/lpips_vgg": lpips(real, generated, normalize=True).mean().item(),
        "val/fid": frechet(*(Features()(frames).double().numpy() for frames in (real, generated))),
    }
    assert {name: scores(workspace)[name] for name in expected} == pytest.approx(
        expected, rel=1e-3, abs=1e-5
    )
    assert scores(workspace)["val/autoencoder_fid"] > 0 < scores(workspace)["val/autoencoder_psnr"]

    export_features(workspace.folder / "clips.pt2", 1, 3, 4, SIDE, SIDE)
    videos = (
        "diffusion.disco.scores={fvd: clips.pt2, fid_vid: clips.pt2}",
        "train.steps=0",
        "output=videos",
    )
    assert "set eval.frames" in workspace.train(*videos, code=1).stderr
    workspace.train(*videos, "eval={max_clips: 5, frames: 4}")
    assert scores(workspace, "videos")["val/fvd"] == scores(workspace, "videos")["val/fid_vid"] > 0


def write_tables(folder, rows, relative):
    tables = {"img": [], "poses": [], "masks": [], "vid2line": []}
    for row in rows:
        for frame in range(4):
            key, number = f"{row['path']}_{frame}", len(tables["img"])
            for table, name in zip(tables, row.values(), strict=False):
                encoded = base64.b64encode((folder / name / f"{frame}.png").read_bytes()).decode()
                tables[table].append(f"{key}\t{encoded}" + ("\tTrue" if table == "masks" else ""))
            first = (0 if relative else number) - frame
            tables["vid2line"].append(f"{key}\t{[first, first + 3]}")
    for table, lines in tables.items():
        (folder / f"{table}.tsv").write_text("".join(f"{line}\n" for line in lines))
        if relative:
            starts = np.cumsum([0] + [len(line) + 1 for line in lines[:-1]])
            (folder / f"{table}.lineidx").write_text("".join(f"{start}\n" for start in starts))
    (folder / "train.yaml").write_text("".join(f"{table}: {table}.tsv\n" for table in tables))


def test_tsv_files_train_as_their_manifest_does(workspace):
    short = ("train.steps=2", "data.crop=random", "data.min_crop_area=0.6")
    workspace.train(*short)
    for relative in (False, True):
        write_tables(workspace.folder / "dancers", rows_of(workspace, "dancers"), relative)
        workspace.train(
            *short, "data.train=[{path: dancers/train.yaml}]", f"output=tables-{relative}"
        )
        assert workspace.losses(f"tables-{relative}") == workspace.losses()
    assert "24 usable" in workspace.vtctl("data", "check", "dancers/train.yaml").stdout
    workspace.vtctl("data", "preview", "job.yaml", "--clips=1")
    assert read_picture(workspace.folder / "preview/clip-000.png").shape == (SIDE, 3 * SIDE, 3)
    poses = workspace.folder / "dancers/poses.tsv"
    poses.write_text("".join(poses.read_text().splitlines(keepends=True)[:-1]))
    assert "has 95 rows" in said(
        workspace.train("data.train=[{path: dancers/train.yaml}]", "output=no", code=1)
    )


def test_raw_folders_train_and_what_they_lack_is_named(workspace):
    person = [{"keypoints": [[20 + i, 10 + 2 * i, 0.9] for i in range(17)]}]
    labels = np.full((64, 48, 3), (68, 0, 83), np.uint8)
    labels[16:48, 16:32] = (253, 231, 36)
    for video in ("whole", "grey", "no-pose", "no-mask"):
        folder = workspace.folder / "raw" / video
        for name in ("openpose_json", "groundsam"):
            (folder / name).mkdir(parents=True)
        for frame in ("0001.jpg", "0002.jpg"):
            Image.new("L" if video == "grey" else "RGB", (48, 64), "orange").save(folder / frame)
            (folder / f"openpose_json/{frame}.json").write_text(json.dumps(person))
            Image.fromarray(labels).save(folder / f"groundsam/{frame}.mask.jpg")
    (workspace.folder / "raw/no-pose/openpose_json/0002.jpg.json").unlink()
    shutil.rmtree(workspace.folder / "raw/no-mask/groundsam")

    report = json.loads(workspace.vtctl("data", "check", "raw", "--format=json").stdout)
    problems = {file["path"].rpartition("/")[2]: file["problem"] for file in report["files"]}
    assert problems["whole"] == problems["grey"] == ""
    assert "0002.jpg.json" in problems["no-pose"]
    told = said(workspace.train("data.train=[{path: raw}]", "train.steps=2"))
    assert "no-pose" in told
    assert "no-mask" in told
    assert len(workspace.losses()) == 2


def test_bad_jobs_are_refused_by_their_cause(workspace):
    write_manifest(
        workspace.folder / "dancers/bare.jsonl", [{"path": "path-00", "mask": "mask-00"}]
    )
    assert_refused(
        workspace,
        {
            "diffusion.disco.stage=1": "diffusion.disco.reference: has no effect in stage 1",
            "diffusion.caption_dropout=0.2": "DisCo reads no text",
            "diffusion.lora.rank=2": "needs diffusion.disco.checkpoint",
            "diffusion.sampling.prompts=[{image: a.png}]": "prompts[0].mask: is required",
            "diffusion.disco.checkpoint=pipeline/unet": "is not DisCo's",
            "diffusion.denoiser.from=pipeline/vae": "not Stable Diffusion's UNet",
            "data.clip.height=15": "it needs a multiple of 2",
        },
    )
    assert "it has no pose" in said(
        workspace.train("data.train=[{path: dancers/bare.jsonl}]", code=1)
    )
