"""The `exported` recipe and the frozen runner, through the real programs."""

import functools
import json
import zipfile

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from tiny_wan import save_pipeline
from torch import nn
from torch.export import Dim

import vtrain
from vtrain.exporting import export

JOB = """\
output: run
resources: {workers: 2, threads: 1}
data:
  train: [{path: clips}]
  clip: {frames: 5, height: 16, width: 16}
  batch_size: 2
exported:
  program: model.pt2
optimizer: {lr: 1e-2}
train: {steps: 6, micro_batches: 2, seed: 1}
"""
VIDEO = torch.linspace(-1, 1, 2 * 3 * 5 * 16 * 16).view(2, 3, 5, 16, 16)
CRITIC = "exported.parts=[{name: critic, parameters: critic.*, loss: critic_loss, start_step: 2}]"
VALIDATED = ("exported.eval_program=eval.pt2", "data.validation=[{path: held-out}]")


class Gan(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        layers = (nn.Conv3d(3, 3, 1, bias=False), nn.BatchNorm3d(3), nn.Dropout(0.1))
        self.blocks = nn.Sequential(nn.Sequential(*layers), nn.Conv3d(3, 3, 1))
        self.critic = nn.Conv3d(3, 1, 1)
        self.scale = nn.Parameter(torch.tensor(1.001), requires_grad=False)

    def forward(self, video, step):
        fake = self.blocks(video + 0.1 * torch.randn_like(video)) * self.scale
        return {
            "loss": (fake - video).square().mean() - 0.01 * self.critic(fake).tanh().mean(),
            "critic_loss": (self.critic(fake.detach()) - self.critic(video)).tanh().mean(),
            "seen_step": step,
            "sample": fake,
        }


class Wrapped(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.weight = nn.Parameter(torch.ones(()))

    def forward(self, video):
        return self.function(self.weight, video)


class Labelled(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(8, 2)

    def forward(self, label, motion):
        loss = (self.table(label) - motion).square().mean()
        return {"loss": loss, "total": (label + motion.sum(1)).mean()}


def save(path, module, *example, **options):
    torch.export.save(torch.export.export(module, example or (VIDEO,), **options), path)


def edit(path, change):
    """Lets `change` alter the archive's JSON files, which it gets by their base names."""
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    parsed = {name: json.loads(text) for name, text in files.items() if name.endswith(".json")}
    change({name.rpartition("/")[2]: content for name, content in parsed.items()})
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, json.dumps(parsed[name]) if name in parsed else content)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    example = {"video": VIDEO, "step": torch.tensor(1)}
    export(Gan(), example, folder / "model.pt2", eval_path=folder / "eval.pt2")
    return folder


@pytest.fixture
def workspace(workspace, programs):
    for name in ("model.pt2", "eval.pt2"):
        (workspace.folder / name).write_bytes((programs / name).read_bytes())
    (workspace.folder / "job.yaml").write_text(JOB)
    return workspace


def weights(workspace, run="run"):
    return load_file(workspace.folder / run / "final/model.safetensors")


def refusal(workspace, *overrides):
    return workspace.vtctl("check", *workspace.job(*overrides), "--quick", code=1).stderr


def test_a_run_is_validated_resumes_exactly_and_loads_into_its_module(workspace):
    sharded = ("exported.blocks=blocks.*", "train.parallel=fsdp", "train.recompute='*'")
    job = (CRITIC, *VALIDATED, "eval.samples=1", "ema.decay=0.5")
    workspace.train(*job, *sharded)
    workspace.train(*job, *sharded, "output=resumed", "train.steps=3")
    workspace.train(*job, *sharded, "output=resumed")
    assert workspace.losses("resumed") == workspace.losses()
    torch.testing.assert_close(weights(workspace, "resumed"), weights(workspace), rtol=0, atol=0)
    workspace.train(*job, "output=alone", "resources.workers=1")
    torch.testing.assert_close(weights(workspace, "alone"), weights(workspace))

    first, *steps, last = workspace.metrics()
    assert [line["seen_step"] for line in steps] == [1, 2, 3, 4, 5, 6]
    assert ["critic_loss" in line for line in steps] == [False] + [True] * 5
    assert (first["val/seen_step"], last["val/seen_step"]) == (0, 6)
    assert last["val/loss"] < first["val/loss"]
    assert (workspace.folder / "run/samples/step-00000006.mp4").exists()
    module = Gan()
    module.load_state_dict(weights(workspace), strict=True)
    assert weights(workspace)["blocks.0.1.num_batches_tracked"].dtype == torch.int64
    assert module.blocks[0][1].num_batches_tracked == 6


def test_other_runs_start_from_a_checkpoints_buffers_and_parts(workspace):
    job = (CRITIC, "resources.workers=1", "train.steps=2", "train.precision=bf16")
    workspace.train(*job)
    workspace.train(*job, "output=new", "init_from=[{checkpoint: run}]")
    workspace.train(*job, "output=on", "resume_from.checkpoint=run", "train.steps=3")
    workspace.train(*job, "train.steps=5", "exported.parts[0].optimizer.lr=0.5")
    counts = [weights(workspace, run)["blocks.0.1.num_batches_tracked"] for run in ("new", "on")]
    assert counts == [4, 3]
    assert workspace.metrics()[-1]["critic/lr"] == 0.5
    assert weights(workspace)["scale"].equal(Gan().scale)
    changed = refusal(workspace, *job, "exported.parts[0].start_step=3")
    assert "exported.parts[0].start_step: differs" in changed


def test_a_part_reuses_the_generators_output_and_exports_on_request(workspace):
    workspace.train(CRITIC, "train.steps=2", "profile.steps=2")
    trace = json.loads((workspace.folder / "run/profile/step-00000001-rank-0.json").read_text())
    convolutions = [event["name"] for event in trace["traceEvents"]].count("aten::conv3d")
    assert convolutions == 3 + 5  # The module has five, of which two serve the critic alone.
    workspace.vtctl("export", "run", "again")
    again = load_file(workspace.folder / "again/model.safetensors")
    torch.testing.assert_close(again, weights(workspace), rtol=0, atol=0)


def test_a_change_in_place_that_a_block_cannot_repeat_is_refused(workspace):
    class Aliased(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.block = nn.Linear(16, 16), nn.ReLU(inplace=True)

        def forward(self, video):
            x = self.first(video)
            row = x[0]
            return {"loss": self.block(x).mean() + row.mean()}

    save(workspace.folder / "model.pt2", Aliased())
    workspace.vtctl("check", "job.yaml", "--quick")
    assert "cross the edge of the block block" in refusal(workspace, "exported.blocks=block")


def test_columns_are_inputs_and_a_missing_one_is_refused_at_submit(workspace, server):
    example = (torch.zeros(2, dtype=torch.long), torch.zeros(2, 2))
    save(workspace.folder / "model.pt2", Labelled(), *example)
    for refused in (refusal(workspace), server.vtctl("submit", "job.yaml", code=1).stderr):
        assert "has no column for the program's input label" in refused
        assert "self.table(label)" in refused
    rows = 'path,label,motion\nclips/a.mp4,3,"[0.5, 1]"\nclips/b.mp4,5,"[2, 4]"\n'
    (workspace.folder / "train.csv").write_text(rows)
    workspace.train("data.train=[{path: train.csv}]", "train.steps=1")
    assert workspace.metrics()[0]["total"] == pytest.approx((4.5 + 11) / 2)


class Conditioned(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(()))

    def forward(self, latents, text_embeddings):
        return {
            "loss": (self.weight * latents).square().mean(),
            "latent": latents[:, 1, -1, 0, 1].mean(),
            "text": text_embeddings[:, 0, 2].mean(),
        }


def test_latents_and_text_embeddings_are_inputs(workspace):
    pipeline = save_pipeline(workspace.folder / "base")
    tokens = pipeline.tokenizer("red", return_tensors="pt").input_ids
    text = pipeline.text_encoder(tokens).last_hidden_state
    example = {
        "latents": torch.zeros(2, 4, 2, 2, 2),
        "text_embeddings": torch.zeros(2, 8, text.shape[2]),
    }
    folder = workspace.folder
    export(Conditioned(), example, folder / "model.pt2", eval_path=folder / "eval.pt2")
    assert "its input latents needs exported.encoders.autoencoder" in refusal(workspace)
    encoders = (
        "exported.encoders={autoencoder: {from: base/vae}, text: {from: base/text_encoder}, "
        "tokenizer: base/tokenizer, text_tokens: 8, default_caption: red, cache: cache}"
    )
    assert "it needs 1 more than" in refusal(workspace, encoders, "data.clip.frames=6")
    Image.new("RGB", (16, 16), (255, 0, 255)).save(folder / "still.png")
    still = ("data.validation=[{path: still.png}]", "data.clip.frames=1")
    workspace.train(encoders, VALIDATED[0], *still, "train.steps=2", "resources.workers=1")
    pixels = torch.tensor([1.0, -1, 1]).view(1, 3, 1, 1, 1).expand(-1, -1, 1, 16, 16)
    latent = pipeline.vae.encode(pixels).latent_dist.mean[0, 1, -1, 0, 1].item()
    mean, deviation = pipeline.vae.config.latents_mean[1], pipeline.vae.config.latents_std[1]
    scores, first, *_ = workspace.metrics()
    assert scores["val/latent"] == pytest.approx((latent - mean) / deviation, abs=1e-4)
    assert first["text"] == pytest.approx(text[0, 0, 2].item(), abs=1e-4)
    save(folder / "model.pt2", Wrapped(lambda w, v: {"loss": w * v.sum()}))
    assert "autoencoder: has no effect" in refusal(workspace, encoders, "output=other")


def test_a_check_tries_a_step(workspace):
    report = json.loads(workspace.vtctl("check", *workspace.job(CRITIC), "--format=json").stdout)
    trained = [p for p in Gan().parameters() if p.requires_grad]
    assert int(report["memory"]["parameters"]) == sum(p.numel() for p in trained)
    assert report["memory"]["step_seconds"] > 0


class Indexing(nn.Module):
    """It fails on a label of 0, on buffers of zeros, and on a step beyond the job's."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(2, 2)
        self.register_buffer("odds", torch.ones(7))

    def forward(self, label, step):
        scale = self.odds[step.view(1)] + self.odds[torch.multinomial(self.odds, 1)]
        return {"loss": (self.table(label - 1) * scale).square().mean()}


def test_a_trial_step_and_an_idle_rank_get_values_that_a_program_can_take(workspace):
    folder = workspace.folder
    example = {"label": torch.tensor([1, 2]), "step": torch.tensor(1)}
    export(Indexing(), example, folder / "model.pt2", eval_path=folder / "eval.pt2")
    (folder / "train.csv").write_text("path,label\nclips/a.mp4,1\nclips/b.mp4,2\n")
    Image.new("RGB", (16, 16)).save(folder / "still.png")
    (folder / "one.csv").write_text("path,label\nstill.png,2\n")
    labelled = "data.train=[{path: train.csv}]"
    workspace.vtctl("check", *workspace.job(labelled))
    workspace.vtctl("check", *workspace.job(labelled, "train={epochs: 2, micro_batches: 2}"))
    workspace.train(
        labelled, VALIDATED[0], "data.validation=[{path: one.csv}]", "data.clip.frames=1"
    )
    assert workspace.metrics()[-1]["val/clips"] == 1


def printing(weight, video):
    torch.ops.aten._print("hello")
    return {"loss": (weight * video).mean()}


def branching(weight, video):
    return {"loss": weight * torch.cond(video.sum() > 0, torch.sin, torch.cos, (video,)).mean()}


def clipping(weight, video):
    with torch.no_grad():
        weight.clamp_(0, 1)
    return {"loss": (weight * video).mean()}


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (printing, ["aten._print.default is not among", "self.function(self.weight, video)"]),
        (branching, ["node getitem", "higher_order.cond is not supported", "test_exported.py:"]),
        (clipping, ["changes the parameter weight in place", "node clamp_ ("]),
        (lambda w, v: {"loss": w * v}, ["must be a real scalar", "node mul", "test_exported.py:"]),
        (lambda w, v: {"total": (w * v).sum()}, ["returns no 'loss'; its keys are: total"]),
        (
            lambda w, v: {"loss": torch.native_layer_norm(w * v, [16], None, None, 0.1)[0].sum()},
            ["native_layer_norm.default is not among"],
        ),
        (lambda w, v: (w * v).sum(), ["must return a dict"]),
        (lambda w, v: {"loss": w.detach() * v.sum()}, ["no gradient flows from 'loss'"]),
        (lambda w, v: {"loss": w * v.sum(), "lr": w}, ["'lr', which is one of vtrain's own"]),
    ],
)
def test_a_bad_program_is_refused(workspace, function, expected):
    save(workspace.folder / "model.pt2", Wrapped(function))
    refused = refusal(workspace)
    for piece in ("job.yaml:8: exported.program: ", *expected):
        assert piece in refused


def test_a_bad_archive_is_refused_at_submit(workspace, server, programs):
    def nodes(files):
        return files["model.json"]["graph_module"]["graph"]["nodes"]

    def node(files):
        return nodes(files)[-1]

    def nested(depth):
        body = {"inputs": [], "outputs": [], "nodes": [nested(depth - 1)] if depth else []}
        inputs = [{"arg": {"as_bool": False}}, {"arg": {"as_graph": {"graph": body}}}]
        target = "torch.ops.higher_order.wrap_with_set_grad_enabled"
        return {"target": target, "inputs": inputs, "outputs": [], "metadata": {}}

    idle = {"target": "", "inputs": [], "outputs": [], "metadata": {}}

    def weight(files):
        return files["model_weights_config.json"]["config"]["critic.bias"]

    def expand(files):
        for entry in files["model_weights_config.json"]["config"].values():
            entry["tensor_meta"].update(sizes=[{"as_int": 2**25}], strides=[{"as_int": 0}])

    changes = {
        "256 MB larger than the file": expand,
        "schema version 9.15": lambda f: f["model.json"]["schema_version"].update(major=9),
        "from_file.default is not among": lambda f: node(f).update(
            target="torch.ops.aten.from_file.default"
        ),
        "regions nest more than 16 deep": lambda f: nodes(f).append(nested(16)),
        "has more than 200000 nodes": lambda f: nodes(f).extend([idle] * 200_000),
        "run_decompositions": lambda f: f["model.json"].update(verifiers=["ATEN"]),
        "os.system is not among": lambda f: node(f).update(target="os.system"),
        "self: is not a supported value": lambda f: node(f)["inputs"][0].update(
            arg={"as_string": "x"}
        ),
        "critic.bias: is pickled": lambda f: weight(f).update(use_pickle=True),
        "critic.bias: is cut short": lambda f: weight(f)["tensor_meta"].update(
            storage_offset={"as_int": 1}
        ),
    }
    path = workspace.folder / "model.pt2"
    for expected, change in changes.items():
        path.write_bytes((programs / "model.pt2").read_bytes())
        edit(path, change)
        assert expected in server.vtctl("submit", "job.yaml", code=1).stderr


def test_shapes_outside_the_export_are_refused(workspace):
    def halving(weight, video):
        if video.shape[0] % 2:
            video = video[1:]
        return {"loss": (weight * video).mean()}

    frames = 4 * Dim("groups", min=2, max=3) + 1
    shapes = {"video": {0: Dim.AUTO, 2: frames}}
    save(
        workspace.folder / "model.pt2",
        Wrapped(halving),
        torch.zeros(2, 3, 9, 16, 16),
        dynamic_shapes=shapes,
    )
    workspace.vtctl("check", *workspace.job("data.clip.frames=13", "data.batch_size=4"), "--quick")
    for override, expected in {
        "data.clip.frames=17": "2: was exported for sizes of at most 13; its first use is node",
        "data.clip.frames=5": "sizes of at least 9",
        "data.clip.frames=7": "sizes of the form 4k + 1",
        "data.clip.width=32": "video of [2, 3, 9, 16, 32]: axis 4 was exported with the fixed size",
        "data.batch_size=3": "the export assumed that",
    }.items():
        assert expected in refusal(workspace, "data.clip.frames=9", override)


@pytest.mark.parametrize("strict", [False, True])
def test_guards_on_scaled_sizes_are_checked_and_unknown_ones_refused(workspace, strict):
    def shrinking(weight, video):
        half = nn.functional.interpolate(video, scale_factor=(1, 0.5, 0.5))
        return {"loss": weight * nn.functional.pixel_unshuffle(half, 2).mean()}

    path = workspace.folder / "model.pt2"
    save(path, Wrapped(shrinking), dynamic_shapes=({3: Dim.AUTO},), strict=strict)
    workspace.vtctl("check", *workspace.job("data.clip.height=24"), "--quick")
    refused = refusal(workspace, "data.clip.height=22")
    assert "math.trunc(0.5*torch.sym_float(" in refused
    assert "cannot work out" not in refused
    guards = ["abs(-L['kwargs']['Video'].size()[3]) > 1e-5", "math.tan(L['video'].size()[3]) > 0"]
    edit(path, lambda files: files["model.json"]["guards_code"].extend(guards))
    assert "math.tan(video.shape[3]) > 0, which vtrain cannot work out" in refusal(workspace)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (VALIDATED[1:], "exported.eval_program: is required with data.validation"),
        (VALIDATED[:1], "exported.eval_program: has no effect without data.validation"),
        (["eval.samples=2"], "eval.samples: has no effect"),
        (["exported.blocks=block.*"], "'block.*' matches no submodule"),
        (["train.recompute='*'"], "train.recompute: '*' matches no block"),
        ([CRITIC, "exported.parts[0].parameters=critik.*"], "matches no trained parameter"),
        ([CRITIC, "exported.parts[0].parameters='*'"], "leave no parameter to the part 'model'"),
        ([CRITIC, "exported.parts[0].name=../x"], "exported.parts[0].name: may hold"),
        ([CRITIC, "exported.parts[0].loss=seen_step"], "no gradient flows from 'seen_step'"),
        ([*VALIDATED, "checkpoint.best_metric=val/loss"], "checkpoint.best: must be min"),
        (["exported.program=job.yaml"], "is not a file from torch.export.save"),
    ],
)
def test_keys_without_effect_are_refused(workspace, overrides, expected):
    assert expected in refusal(workspace, *overrides)


def test_the_helper_checks_a_module_and_leaves_it_as_it_was(tmp_path):
    module = Gan().eval()
    export(module, {"video": VIDEO, "step": torch.tensor(1)}, tmp_path / "model.pt2")
    assert not any(inner.training for inner in module.modules())
    torch.testing.assert_close(module.state_dict(), Gan().state_dict(), rtol=0, atol=0)
    calls = iter(range(1, 9))

    def stopping(weight, video):
        with torch.autocast("cpu"), torch.no_grad():
            target = weight * video.max()
        return {"loss": weight * target}

    for expected, (function, video) in {
        "gradient of weight differs": (stopping, VIDEO),
        "and the module's 1.0": (lambda w, v: {"loss": w * v.max() * next(calls)}, VIDEO),
        "one element as 'loss'": (lambda w, v: {"loss": w * v}, VIDEO),
        "needs a batch of 2 or more": (None, VIDEO[:1]),
    }.items():
        with pytest.raises(vtrain.InvalidError, match=expected):
            export(Wrapped(function), {"video": video}, tmp_path / "bad.pt2")
    assert [path.name for path in tmp_path.iterdir()] == ["model.pt2"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="PyTorch keeps the region on")
def test_the_helper_refuses_an_autocast_region_that_is_turned_off(tmp_path):
    def casting(weight, video):
        with torch.autocast("cuda"):
            return {"loss": (weight * video @ video).mean()}

    with pytest.raises(vtrain.InvalidError, match="would train in fp32"):
        export(Wrapped(casting), {"video": VIDEO}, tmp_path / "model.pt2")


class Distance(nn.Module):
    """The mean squared error, by way of a network."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 3, 1, bias=False), nn.BatchNorm2d(3))
        nn.init.dirac_(self.features[0].weight).data *= 2
        self.features[1].running_var.fill_(4 - self.features[1].eps)

    def forward(self, first, second):
        return (self.features(first) - self.features(second)).square().mean((1, 2, 3))


def test_a_frozen_program_is_a_perceptual_loss(workspace):
    frames = VIDEO[0].transpose(0, 1)
    free = ({0: Dim.AUTO}, {0: Dim.AUTO})
    write = functools.partial(save, workspace.folder / "distance.pt2", dynamic_shapes=free)
    model = "model: {architecture: wan, config: {base_dim: 4, num_res_blocks: 1}}"
    (workspace.folder / "job.yaml").write_text(
        JOB.replace("exported:\n  program: model.pt2", f"autoencoder:\n  {model}")
    )
    job = ("resources.workers=1", "train.steps=3", "autoencoder.loss.pixel_error=l2")
    program = "autoencoder.loss.perceptual_program=distance.pt2"
    perceptual = (program, "autoencoder.loss.perceptual_weight=1")
    write(Distance(), frames, frames.clone())
    assert "export the module in eval mode" in refusal(workspace, *perceptual)
    write(Distance().eval(), frames, frames.clone())
    assert "has no effect without perceptual_weight" in refusal(workspace, program)
    assert "fixed size 16" in refusal(workspace, *perceptual, "data.clip.width=32")

    workspace.train(*job, *perceptual, "autoencoder.loss.kl_weight=0")
    workspace.train(*job, "output=plain", "autoencoder.loss.kl_weight=0")
    ours, plain = workspace.metrics()[0], workspace.metrics("plain")[0]
    assert ours["perceptual"] * 3 * 16 * 16 == pytest.approx(plain["nll"], rel=1e-5)
    assert ours["grad_norm"] == pytest.approx(2 * plain["grad_norm"], rel=1e-5)
