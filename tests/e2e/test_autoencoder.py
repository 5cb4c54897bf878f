"""The autoencoder recipe beyond the pixel loss, as a user runs it."""

import json
import shutil

import pytest
import torch
from diffusers import AutoencoderKLWan
from PIL import Image
from plain_gan import patch_gan, seeded_lpips
from safetensors.torch import load_file

GAN = "autoencoder.discriminator={layers: 2, width: 4, dropout: 0.3}"


def tensors(folder):
    return load_file(folder / "diffusion_pytorch_model.safetensors")


def config(folder):
    return json.loads((folder / "config.json").read_text())


def part(workspace, name, step, run="run"):
    return load_file(
        workspace.folder / f"{run}/checkpoints/step-{step:08}/{name}.weights.safetensors"
    )


def steps(workspace, run="run"):
    """Each step's line, without what depends on the clock."""
    timed = ("_seconds", "_second", "_bytes")
    lines = [line for line in workspace.metrics(run) if "loss" in line]
    return [{k: v for k, v in line.items() if not k.endswith(timed)} for line in lines]


@pytest.fixture(scope="module")
def lpips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lpips")
    return {name: seeded_lpips(name, folder)[1] for name in ("vgg", "alex")}


@pytest.mark.parametrize(
    "mode",
    [
        ("autoencoder.discriminator.updates=alternating", "train.parallel=zero1"),
        ("train.precision=fp16", "train.parallel=fsdp", "train.recompute=['*']"),
    ],
    ids=["alternating", "simultaneous-fp16"],
)
def test_a_killed_run_with_a_discriminator_resumes_to_the_bit(workspace, mode):
    job = (
        *(GAN, *mode, "train.steps=60", "eval.every=0", "ema.decay=0.9"),
        *("autoencoder.discriminator.start_step=3", "autoencoder.discriminator.loss=wgan_gp"),
        *("autoencoder.discriminator.lecam_weight=1", "autoencoder.discriminator.lecam_decay=0.9"),
        *(
            "autoencoder.discriminator.optimizer.schedule=cosine",
            "autoencoder.loss.learn_logvar=true",
        ),
    )
    workspace.train(*job, "output=unbroken")
    last = steps(workspace, "unbroken")[-1]
    assert last["discriminator/penalty"] > 0
    assert last["discriminator/lr"] < 5e-5  # Steps that fp16 skips leave it short of its floor.
    process = workspace.start("vtctl", "run", *workspace.job(*job))
    workspace.wait_until(lambda: len(workspace.losses()) >= 25)
    workspace.worker(1).kill()
    assert "Resuming" in workspace.finish(process).stderr
    assert steps(workspace) == steps(workspace, "unbroken")
    assert workspace.weights() == workspace.weights("unbroken")
    assert "logvar" not in tensors(workspace.folder / "run/final")


def test_a_run_goes_on_with_a_fresh_discriminator_or_a_trainers_own(workspace):
    workspace.train("output=first", "train.steps=4")
    error = workspace.train("output=first", "train.steps=8", GAN, code=1).stderr
    assert "autoencoder.discriminator: differs from the run" in error

    trained = patch_gan(layers=2, width=4, dropout=0.3)
    loss_module = {f"discriminator.{name}": t for name, t in trained.state_dict().items()}
    torch.save({"state_dict": {"dics_model": loss_module}}, workspace.folder / "trainer.ckpt")
    second = ("resume_from={checkpoint: first, fresh_parts: [discriminator]}", "train.steps=8", GAN)
    second += ("autoencoder.discriminator.from=trainer.ckpt", "checkpoint.every=1")
    error = workspace.train(*second, "autoencoder.discriminator.layers=3", code=1).stderr
    assert "autoencoder.discriminator.from: the tensors do not match" in error
    workspace.train(*second, "autoencoder.discriminator.start_step=8")
    assert [line["step"] for line in steps(workspace)] == [5, 6, 7, 8]
    assert ["discriminator/loss" in line for line in steps(workspace)] == [False] * 3 + [True]
    head = trained.main[-1].weight
    assert torch.equal(part(workspace, "discriminator", 7)["main.8.weight"], head)
    assert not torch.equal(part(workspace, "discriminator", 8)["main.8.weight"], head)


def test_the_exported_statistics_are_those_of_the_exported_encoders_latents(workspace, tmp_path):
    # One clip, so that the test knows what training saw. Its pixels are whole, and not scaled.
    pixels = torch.randint(0, 256, (5, 32, 32, 3), dtype=torch.uint8)
    (tmp_path / "frames/a").mkdir(parents=True)
    for i, frame in enumerate(pixels):
        Image.fromarray(frame.numpy()).save(tmp_path / f"frames/a/{i}.png")
    data = (
        "data={train: [{path: frames, layout: frames}], clip: {frames: 5, height: 32, width: 32}}"
    )
    workspace.train(data, "ema.decay=0.8", "autoencoder.latent_clips=3")
    workspace.vtctl("export", "run", "live", "--weights=live")
    for folder in (tmp_path / "run/final", tmp_path / "live"):
        model = AutoencoderKLWan.from_pretrained(folder)
        latent = model.encode(pixels.permute(3, 0, 1, 2)[None] / 127.5 - 1).latent_dist.mean
        deviation, mean = torch.std_mean(latent[0].flatten(1), dim=1, correction=0)
        assert model.config.latents_mean == pytest.approx(mean.tolist(), abs=1e-5)
        assert model.config.latents_std == pytest.approx(deviation.tolist(), abs=1e-5)

    shutil.rmtree(tmp_path / "frames")
    assert workspace.vtctl("export", "run", "quick", "--latent-clips=0").stderr == ""
    assert "were not measured" in workspace.vtctl("export", "run", "without-data").stderr
    assert config(tmp_path / "without-data") == config(tmp_path / "quick")
    assert tensors(tmp_path / "without-data").keys() == tensors(tmp_path / "live").keys()


def test_a_decoder_fine_tune_keeps_the_encoder_and_its_statistics(workspace):
    workspace.train("output=base", "train.steps=2")
    tuning = ("autoencoder.model={from: base/final}", "autoencoder.freeze_encoder=true", GAN)
    workspace.train(*tuning, "optimizer.weight_decay=0.1", "ema.decay=0.5", "train.parallel=fsdp")
    base, tuned = workspace.folder / "base/final", workspace.folder / "run/final"
    before = tensors(base)
    for name, tensor in tensors(tuned).items():
        frozen = name.startswith(("encoder.", "quant_conv."))
        assert torch.equal(tensor, before[name]) == frozen, name
    assert config(tuned) == config(base)
    assert config(base)["latents_std"] != [1] * 16

    workspace.vtctl("export", "run", "measured", "--latent-clips=1")
    assert config(workspace.folder / "measured") != config(base)

    workspace.train(*tuning, "init_from=[{checkpoint: run}]", "output=again", "train.steps=1")
    assert config(workspace.folder / "again/final") == config(base)
    workspace.train("output=other", "train.steps=3")
    workspace.train(*tuning, "init_from=[{checkpoint: other}]", "output=moved", "train.steps=1")
    assert config(workspace.folder / "moved/final") == config(workspace.folder / "other/final")

    thawed = ("autoencoder.model={from: base/final}", GAN, "output=thawed", "train.steps=12")
    error = workspace.train(*thawed, "resume_from.checkpoint=run", code=1).stderr
    assert "list autoencoder in fresh_optimizers" in error


def test_lpips_scores_are_recorded_with_their_settings_and_choose_the_best(workspace, lpips):
    job = (f"autoencoder.lpips={json.dumps(lpips)}", "data.clip={frames: 5, height: 32, width: 32}")
    job += ("checkpoint={keep: 1, best_metric: val/lpips_alex}", "eval.every=2", "train.steps=4")
    assert "checkpoint.best: must be min" in workspace.train(*job, code=1).stderr
    workspace.train(*job, "checkpoint.best=min", "optimizer.lr=0.03")
    lines = {line["step"]: line for line in workspace.metrics() if "loss" not in line}
    report = json.loads((workspace.folder / "run/evaluations/step-00000004.json").read_text())
    assert report["clip"] == {"frames": 5, "height": 32, "width": 32}
    scores = report["scores"]
    assert list(scores) == ["val/lpips_alex", "val/lpips_vgg", "val/psnr", "val/ssim"]
    assert all(score["value"] == lines[4][name] for name, score in scores.items())
    assert scores["val/lpips_alex"]["settings"]["heads"] == lpips["alex"]["heads"]
    assert scores["val/ssim"]["settings"]["gaussian_sigma"] == 1.5
    best = min((2, 4), key=lambda step: lines[step]["val/lpips_alex"])
    kept = {int(path.name[5:]) for path in workspace.folder.glob("run/checkpoints/step-*")}
    assert kept == {best, 4}


def test_what_cannot_work_is_refused_by_name(workspace, lpips):
    vgg, alex = lpips["vgg"], lpips["alex"]

    def network(name, **section):
        return f"autoencoder.lpips.{name}={json.dumps(section)}"

    cases = {
        "vgg.heads: is needed": [network("vgg", **{"from": vgg["from"]})],
        "vgg.heads: the tensors do not match": [network("vgg", **vgg | {"heads": alex["heads"]})],
        "vgg.from: the tensors do not match": [network("vgg", **vgg | {"from": alex["from"]})],
        "absent.pth does not exist": [network("vgg", **vgg | {"from": "absent.pth"})],
        "alex: needs frames of at least 31": [network("alex", **alex)],
        "wan predicts no wavelet bands": ["autoencoder.loss.wavelet_weight=0.1"],
        "decoder.conv_out.weight, which is frozen": [GAN, "optimizer.freeze=[decoder.conv_out.*]"],
        "holds no discriminator": [GAN, f"autoencoder.discriminator.from={vgg['heads']}"],
        "discriminator.optimizer.freeze: 'x' matches no": [
            "autoencoder.discriminator.optimizer.freeze=[x]"
        ],
        "to one value": ["autoencoder.discriminator={}", "data.clip.frames=1", "data.batch_size=1"],
    }
    for message, overrides in cases.items():
        assert message in workspace.train(*overrides, code=1).stderr
    assert not (workspace.folder / "run").exists()
