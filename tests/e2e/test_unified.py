"""The unified recipe as its users meet it."""

import itertools
import json
import shutil

import pytest
import tokenizers
import torch
from diffusers import AutoencoderKLWan
from PIL import Image
from plain_lance import Kind, Piece, PlainLance
from recipe_checks import (
    UNTRAINED,
    assert_a_killed_run_ends_bit_identical,
    assert_presets_agree,
    assert_refused,
    said,
    sample,
    scores,
)
from safetensors.torch import load_file, save_file
from tiny_lance import (
    COLOURS,
    ROPE,
    SIDES,
    qwen_vl,
    save_networks,
    tower_tokens,
    write_bars,
    write_manifest,
)
from tiny_unets import read_picture
from tiny_wan import distance
from torchcodec.decoders import VideoDecoder

JOB = """\
output: run
resources: {workers: 2, threads: 1}
data:
  train: [{path: bars}, {path: bars/edits.jsonl}]
  validation: [{path: others}]
  fps: 24
unified:
  model: {from: qwen}
  encoders: {autoencoder: {from: vae}}
  tasks:
    - {kind: text_to_image, size: 32, system: Make}
    - {kind: text_to_video, size: 32}
    - {kind: first_frame_to_video, size: 32}
    - {kind: first_and_last_frame_to_video, size: 32}
    - {kind: image_edit, size: 32, vision_size: 32, system: Change}
    - {kind: video_edit, size: 32, vision_size: 16}
    - {kind: image_to_text, vision_size: 32, system: Tell}
    - {kind: video_to_text, vision_size: 32}
  packing: {max_tokens: 256, buffer: 6}
  sampling: {steps: 3}
  max_caption_tokens: 5
optimizer: {lr: 1e-2, eps: 1e-4}
train: {steps: 4, micro_batches: 4, seed: 1}
eval: {max_clips: 6}
"""
CODEC = """\
output: codec
data: {train: [{path: bars}], clip: {frames: 1, height: 32, width: 32}, batch_size: 8}
autoencoder:
  model:
    architecture: sd_vae
    config: {block_out_channels: [8, 8, 8], norm_num_groups: 1, layers_per_block: 1}
  loss: {pixel_error: l2}
optimizer: {lr: 3e-3, schedule: cosine, warmup_steps: 10, beta2: 0.95}
train: {steps: 200}
"""
LEARNER = """\
output: run
data: {train: [{path: bars}], fps: 24}
unified:
  model:
    architecture: lance
    config: {hidden_size: 64, intermediate_size: 128, num_hidden_layers: 2, num_attention_heads: 4,
             num_key_value_heads: 2, vocab_size: 400, multimodal_rope: true, rope_theta: 100,
             latent_patch_size: [1, 2, 2]}
  encoders: {autoencoder: {from: codec/final}, image: {from: qwen}, tokenizer: qwen, cache: cache}
  tasks:
    - {kind: text_to_image, size: 32, system: Make}
    - {kind: video_to_text, vision_size: 32, system: Tell, max_seconds: 0.2}
  packing: {max_tokens: 768}
optimizer: {lr: 4e-3, schedule: cosine, warmup_steps: 20}
train: {steps: 500}
"""
CACHE = "unified.encoders.cache=cache"


@pytest.fixture(scope="module")
def material(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unified")
    save_networks(folder)
    rows = write_bars(folder / "bars", 4)
    write_manifest(
        folder / "bars/edits.jsonl",
        [row | {"source": rows[i + 2]["path"]} for i, row in enumerate(rows[:4])],
    )
    write_bars(folder / "others", 1, seed=1)
    return folder


@pytest.fixture(autouse=True)
def job(workspace, material):
    shutil.copytree(material, workspace.folder, dirs_exist_ok=True)
    (workspace.folder / "job.yaml").write_text(JOB)


def exported(workspace, folder="run/final"):
    return load_file(workspace.folder / folder / "model.safetensors")


class Published:
    """Answers prompts from an export, with nothing of vtrain's and nothing remembered."""

    def __init__(self, folder):
        final = folder / "run/final"
        config = json.loads((final / "llm_config.json").read_text())
        assert config["rope_scaling"]["mrope_section"] == ROPE["mrope_section"]
        self.model = PlainLance(
            config | config["rope_scaling"], load_file(final / "model.safetensors")
        )
        self.tokenizer = tokenizers.Tokenizer.from_file(str(final / "tokenizer.json"))
        self.tokenizer.add_special_tokens(
            ["<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>"]
        )
        self.markers = [config["vision_start_token_id"], config["vision_end_token_id"]]
        self.qwen = qwen_vl()
        self.qwen.model.visual.load_state_dict(load_file(final / "vit/vit.safetensors"))
        self.vae = AutoencoderKLWan.from_pretrained(folder / "vae")
        self.mean, self.deviation = (
            torch.tensor(self.vae.config[f"latents_{key}"]) for key in ("mean", "std")
        )

    def turns(self, system, pictures, text):
        before, after = (
            f"<|im_start|>system\n{system}<|im_end|>\n<|im_start|>user\n",
            f"{text}<|im_end|>\n<|im_start|>assistant\n",
        )
        if not pictures:
            return [Piece(Kind.TEXT, self.tokenizer.encode(before + after).ids)]
        first, last = (Piece(Kind.TEXT, self.tokenizer.encode(one).ids) for one in (before, after))
        return [first, *(Piece(kind, self.markers, [1, 4, 4]) for kind in pictures), last]

    def encode(self, frames):
        moments = self.vae.encode(frames.permute(3, 0, 1, 2)[None] / 127.5 - 1).latent_dist
        return (moments.mean[0].flatten(1).T - self.mean) / self.deviation

    @torch.no_grad()
    def draw(self, system, text, seed, source=None, first=None, last=None):
        frames = 1 if first is None else 3
        pictures, vision, clean = [], torch.zeros(0, 32), torch.zeros(0, 4)
        if source is not None:
            pictures, vision, clean = (
                [Kind.VISION, Kind.SOURCE],
                tower_tokens(self.qwen, source[None]),
                self.encode(source[None]),
            )
        x, new = (
            torch.randn(16 * frames, 4, generator=torch.Generator().manual_seed(seed)),
            slice(None),
        )
        if first is not None:
            x[:16], x[32:], new = (
                self.encode(first[None]),
                self.encode(last.expand(5, -1, -1, -1))[16:],
                slice(16, 32),
            )

        def velocity(text, time):
            pieces = [
                *self.turns(system, pictures, text),
                Piece(Kind.TARGET, self.markers, [frames, 4, 4]),
            ]
            times = torch.zeros(len(clean) + len(x))
            times[len(clean) :][new] = time
            hidden = self.model.hidden(
                pieces, self.model.embed(pieces, vision, torch.cat([clean, x]), times)
            )
            return self.model.velocity(pieces, hidden)[len(clean) :][new]

        even = torch.linspace(1, 0, 9)
        times = 3.5 * even / (1 + 2.5 * even)
        for time, following in itertools.pairwise(times):
            wanted = guided = velocity(text, time)
            if time > 0.4:
                guided = torch.lerp(velocity("", time), wanted, 4)
                guided *= (wanted.norm() / guided.norm()).clamp(max=1)
            x[new] -= (time - following) * guided
        video = self.vae.decode(
            (x * self.deviation + self.mean).T.reshape(1, 4, frames, 4, 4)
        ).sample[0]
        return ((video.permute(1, 2, 3, 0) + 1) * 127.5).round().to(torch.uint8)

    @torch.no_grad()
    def answer(self, picture, question):
        pieces, vision, ids = (
            self.turns("Tell", [Kind.VISION], question),
            tower_tokens(self.qwen, picture[None]),
            [],
        )
        while len(ids) < 5:
            hidden = self.model.hidden(
                pieces, self.model.embed(pieces, vision, torch.zeros(0, 4), torch.zeros(0))
            )
            token = int(
                self.model.linear("language_model.lm_head", hidden[-1])[
                    : self.tokenizer.get_vocab_size()
                ].argmax()
            )
            if token == self.tokenizer.token_to_id("<|im_end|>"):
                break
            ids.append(token)
            pieces[-1].ids.append(token)
        return self.tokenizer.decode(ids)


def test_every_task_trains_and_the_export_answers_as_vtctl_does(workspace):
    one, other = "others/000/0.png", "others/006/0.png"
    prompts = [
        {"text": "red top", "seed": 3, "image": one, "last_image": other},
        {"source": "others/000"},
    ]
    sampling = json.dumps({"prompts": prompts, "steps": 8, "frames": 9})
    workspace.train(f"unified.sampling={sampling}", "train.parallel=fsdp")
    step = workspace.metrics()[1]
    assert step["loss"] == pytest.approx(step["text_loss"] + step["flow_loss"])
    assert step["pack_fill"] == pytest.approx(step["tokens"] / (4 * 256))
    assert step["tokens_per_second"] > 0
    assert {
        "val/text_loss",
        "val/flow_loss",
        "val/loss_text_to_video",
        "val/loss_image_to_text",
    } <= scores(workspace).keys()
    assert VideoDecoder(workspace.folder / "run/samples/step-00000004-video-00.mp4")[:].shape == (
        9,
        3,
        32,
        32,
    )
    assert (workspace.folder / "run/samples/step-00000004-caption-00.txt").exists()

    def made(*flags):
        return sample(workspace, "--prompt=red top", "--seed=3", *flags)["videos"][0]["path"]

    published = Published(workspace.folder)
    first, last = (read_picture(workspace.folder / name) for name in (one, other))
    assert (
        distance(read_picture(made("--frames=1"))[None], published.draw("Make", "red top", 3)) <= 1
    )
    edit = published.draw("Change", "red top", 3, source=first)
    assert distance(read_picture(made(f"--source={one}"))[None], edit) <= 1
    assert distance(edit, published.draw("Change", "red top", 3, source=last)) > 2
    # This picture has the first, middle and last frame, five times as large, and loses nothing.
    shown = read_picture(workspace.folder / "run/samples/step-00000004-videos.png").unflatten(
        1, (3, -1)
    )
    system = "Make the video that is described."
    right, wrong = (
        published.draw(system, "red top", 3, first=first, last=end)[::4] for end in (last, first)
    )
    assert distance(shown[2:-2:5, :, 2:-2:5].transpose(0, 1), right) <= 1 < distance(right, wrong)
    [caption] = sample(workspace, f"--source={one}", "--prompt=red?", "--task=image_to_text")[
        "captions"
    ]
    assert caption["text"] == published.answer(first, "red?")


def test_it_starts_from_qwen_with_equal_experts_and_from_its_own_layout(workspace):
    workspace.train(*UNTRAINED, "output=start")
    start, qwen = exported(workspace, "start/final"), qwen_vl().model.language_model.state_dict()
    for name, tensor in start.items():
        own = name.replace("_moe_gen", "").removeprefix("language_model.model.")
        if own in qwen:
            assert tensor.equal(qwen[own]), name

    workspace.train("ema={decay: 0.5, start_step: 2, exported: live}")
    workspace.vtctl("export", "run", "average", "--weights=ema")
    # As Lance's checkpoints have them, with what it rebuilds.
    average = exported(workspace, "average") | {"latent_pos_embed.pos_embed": torch.zeros(4, 32)}
    save_file(average, workspace.folder / "run/final/ema.safetensors")
    again = ("unified.model={from: run/final}", *UNTRAINED)
    workspace.train(*again, "output=live")
    workspace.train(*again, "unified.from_ema=true", "output=ema")
    torch.testing.assert_close(
        exported(workspace, "live/final"), exported(workspace), rtol=0, atol=0
    )
    assert (
        scores(workspace, "ema")["val/loss"]
        == scores(workspace)["val/loss"]
        != scores(workspace, "live")["val/loss"]
    )


@pytest.mark.parametrize(
    ("setting", "trains"),
    [
        ("freeze=[embeddings]", lambda name: "embed_tokens" not in name and "lm_head" not in name),
        ("freeze=[language_model]", lambda name: "language_model" not in name),
        ("freeze=[understanding]", lambda name: "language_model" not in name or "_moe_gen" in name),
        (
            "detach_understanding=true",
            lambda name: "language_model" not in name or "_moe_gen" in name,
        ),
    ],
)
def test_what_is_frozen_stays_bit_identical(workspace, setting, trains):
    decay = "optimizer.weight_decay=0.1"
    workspace.train(*UNTRAINED, "output=start")
    workspace.train(f"unified.{setting}", decay, "train.steps=2", "train.parallel=fsdp")
    start = exported(workspace, "start/final")
    for name, tensor in exported(workspace).items():
        assert tensor.equal(start[name]) != trains(name), name


def test_every_preset_agrees_with_one_worker(workspace):
    # Packs of one or two samples, so that many have only text to predict, or none.
    assert_presets_agree(
        workspace,
        CACHE,
        "unified.packing.enough_tokens=40",
        "train.steps=3",
        presets=("ddp", "fsdp", "hsdp"),
    )


def test_a_killed_run_ends_bit_identical_from_the_middle_of_the_buffer(workspace):
    spread = (
        "train.parallel=fsdp",
        "train.precision=bf16",
        "train.recompute=['*']",
        "ema.decay=0.9",
    )
    long = ("train.steps=40", "checkpoint={every: 11, keep: 0}")
    assert_a_killed_run_ends_bit_identical(
        workspace, "model.safetensors", *spread, *long, killed_after=13
    )
    manifest = json.loads(
        (workspace.folder / "run/checkpoints/step-00000011/manifest.json").read_text()
    )
    assert manifest["cursor"]["packing"]["buffer"]


def test_a_tiny_model_learns_both_directions(workspace):
    for name, spec in {"codec.yaml": CODEC, "job.yaml": LEARNER}.items():
        (workspace.folder / name).write_text(spec)
        workspace.vtctl("run", name)
    captions = [(colour, side) for colour in COLOURS for side in SIDES]
    for number, words in enumerate(captions):
        [caption] = sample(workspace, f"--source=others/{2 * number:03}")["captions"]
        assert caption["text"] == " ".join(words)
    pictures = sample(
        workspace, *(f"--prompt={' '.join(words)}" for words in captions), "--steps=10"
    )
    for words, picture in zip(captions, pictures["videos"], strict=True):
        halves = read_picture(picture["path"]).float().view(2, -1, 3).mean(1)
        side, colour = divmod(int(halves.argmax()), 3)
        assert (list(COLOURS)[colour], SIDES[side]) == words


def test_what_is_too_long_or_broken_is_reported_and_training_goes_on(workspace):
    rows = [json.loads(line) for line in (workspace.folder / "bars/metadata.jsonl").open()]
    rows[1]["text"] = "very long " * 200
    rows[3] |= {"instruction": "Answer.", "question": "哪个颜色?"}
    write_manifest(workspace.folder / "bars/metadata.jsonl", rows[:8])
    Image.new("RGBA", (40, 30)).save(workspace.folder / "bars/004/0.png")
    (workspace.folder / "bars/006/3.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    told = said(workspace.train("train.steps=6"))
    assert "000/0.png" in told
    assert "006" in told
    assert workspace.metrics()[-2]["oversize_samples"] > 0


def test_check_tries_the_fullest_pack(workspace):
    report = json.loads(workspace.vtctl("check", *workspace.job(), "--format=json").stdout)
    assert report["memory"]["step_seconds"] > 0
    workspace.vtctl("data", "check", "job.yaml")


def test_bad_jobs_are_refused_by_their_cause(workspace):
    assert_refused(
        workspace,
        {
            "unified.model.from=vae": "its config's model_type",
            "unified.model.config.num_hidden_layers=3": "missing (language_model.model.layers.2.",
            "unified.model.config.latent_channels=8": "unified.encoders.autoencoder gives 4",
            "unified.model.config.vocab_size=300": "vocab_size: must be at least",
            "unified.model.config.latent_patch_size=[1, 4, 4]": "bucket_grid: must be a multiple",
            "unified.from_ema=true": "has no ema.safetensors",
            "unified.encoders.image.from=vae": "no vision tower's config",
            "unified.freeze=[tower]": "'tower' is none of",
            "unified.packing.mandatory=[edits]": "no task belongs to 'edits'",
            "unified.sampling.frames=4": "unified.sampling.frames: the model cannot take 4",
            "unified.sampling.prompts=[{last_image: a.png}]": "needs 'image'",
            "data.batch_size=2": "has no effect on packs",
        },
    )
    assert "no sample of unified.tasks[" in said(
        workspace.train("unified.packing.max_tokens=40", code=1)
    )
