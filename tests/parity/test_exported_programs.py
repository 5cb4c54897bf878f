"""Programs from plain torch.export.save, trained by vtrain and by eager PyTorch."""

import copy
import fnmatch
import functools
import itertools
import json
import subprocess
from typing import NamedTuple

import pytest
import torch
from exported_models import CASES, SPECIAL_CASES
from safetensors.torch import load_file, save_file

STEPS = 20
MICRO_BATCHES = 2
# With a smaller eps, Adam turns the rounding in a gradient that should be zero into whole steps.
OPTIMIZER = {"lr": 2e-3, "eps": 1e-4, "weight_decay": 0.01, "clip_norm": 0}
SHARDED = ("resources.workers=2", "train.parallel=fsdp", "train.recompute='*'")
DETERMINISTIC = [name for name in CASES if name != "noisy"]


class Run(NamedTuple):
    metrics: list
    gradients: dict
    weights: dict


def make_batch(clips, frames, names):
    fields = {
        "video": torch.randint(256, (clips, frames, 8, 8, 3), dtype=torch.uint8),
        "sigma": torch.rand(clips),
        "context": torch.randn(clips, 4, 8),
        "tokens": torch.randint(16, (clips, 6)),
        "label": torch.randint(2, (clips,)) * 3,
    }
    return {name: tensor for name, tensor in fields.items() if name in names}


def arguments(batch, step, names):
    given = {**batch, "step": torch.tensor(step)}
    if "video" in batch:
        given["video"] = (batch["video"].permute(0, 4, 1, 2, 3) / 127.5 - 1).contiguous()
    return {name: given[name] for name in names}


class Job:
    def __init__(self, name, folder, probe):
        self.case, self.folder, self.probe = (CASES | SPECIAL_CASES)[name], folder, probe
        torch.manual_seed(0)
        self.module = self.case.build()
        self.batches = [make_batch(*size, self.case.inputs) for size in self.case.sizes]
        example = tuple(arguments(self.batches[0], 1, self.case.inputs).values())
        shapes = self.case.dynamic_shapes()
        program = torch.export.export(copy.deepcopy(self.module), example, dynamic_shapes=shapes)
        torch.export.save(program, folder / "model.pt2")
        numbered = enumerate(self.batches)
        fields = {f"{i}/{key}": value for i, batch in numbered for key, value in batch.items()}
        save_file(fields, folder / "batches.safetensors")
        clips, frames = self.case.sizes[0]
        clip = {"frames": frames, "height": 8, "width": 8}
        parts = [{**part, "optimizer": OPTIMIZER} for part in self.case.parts]
        spec = {
            "output": "unused",
            "data": {"train": [{"path": "unused"}], "clip": clip, "batch_size": clips},
            "exported": {"program": "model.pt2", "blocks": self.case.blocks, "parts": parts},
            "optimizer": OPTIMIZER,
            "train": {"steps": STEPS, "micro_batches": MICRO_BATCHES},
        }
        (folder / "job.json").write_text(json.dumps(spec))
        self.runs = {}

    def train(self, *overrides, device="cpu"):
        if (key := (device, overrides)) not in self.runs:
            output = self.folder / str(len(self.runs))
            output.mkdir(exist_ok=True)
            files = (self.folder / "job.json", self.folder / "batches.safetensors", output)
            command = [self.probe, *files, device, *overrides]
            done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=300)
            if done.returncode != 0:
                pytest.fail(done.stderr[:1000] + done.stdout[:1000])
            self.runs[key] = Run(
                [json.loads(line) for line in done.stdout.splitlines()],
                load_file(output / "gradients.safetensors"),
                load_file(output / "model.safetensors"),
            )
        return self.runs[key]

    @functools.cached_property
    def eager(self):
        return self.train_eagerly(range(1, STEPS + 1))

    def train_eagerly(self, steps):
        module = copy.deepcopy(self.module)
        trained = {name: p for name, p in module.named_parameters() if p.requires_grad}
        by_loss = {
            part["loss"]: [trained[name] for name in fnmatch.filter(trained, part["parameters"])]
            for part in self.case.parts
        }
        taken = set(itertools.chain(*by_loss.values()))
        by_loss["loss"] = [p for p in trained.values() if p not in taken]
        options = {key: OPTIMIZER[key] for key in ("lr", "eps", "weight_decay")}
        optimizer = torch.optim.AdamW(trained.values(), **options)
        skipped = (steps[0] - 1) * MICRO_BATCHES
        batches, metrics = itertools.islice(itertools.cycle(self.batches), skipped, None), []
        for step in steps:
            for parameter in trained.values():
                parameter.grad = torch.zeros_like(parameter)
            own = list(itertools.islice(batches, MICRO_BATCHES))
            metrics.append(self.eager_step(module, by_loss, own, step))
            if step == steps[0]:
                gradients = {name: parameter.grad for name, parameter in trained.items()}
            optimizer.step()
        return Run(metrics, gradients, module.state_dict())

    def eager_step(self, module, by_loss, batches, step):
        """Each micro-batch starts from the same buffers, and the step leaves their mean."""
        before = {name: buffer.clone() for name, buffer in module.named_buffers()}
        clips = [len(next(iter(batch.values()))) for batch in batches]
        metrics, left = {}, []
        for batch, count in zip(batches, clips, strict=True):
            for name, buffer in module.named_buffers():
                buffer.copy_(before[name])
            results = module(**arguments(batch, step, self.case.inputs))
            for key, parameters in by_loss.items():
                (results[key] * count / sum(clips)).backward(inputs=parameters, retain_graph=True)
            for key, value in results.items():
                if (value := torch.as_tensor(value)).numel() == 1:
                    metrics[key] = metrics.get(key, 0) + value.item() * count / sum(clips)
            left.append({name: buffer.clone() for name, buffer in module.named_buffers()})
        for name, buffer in module.named_buffers():
            values = torch.stack([one[name] for one in left])
            buffer.copy_(values.mean(0) if buffer.is_floating_point() else values[0])
        return metrics


@pytest.fixture(scope="module")
def jobs(tmp_path_factory, build):
    probe = build / "tests/exported_probe"
    return functools.cache(lambda name: Job(name, tmp_path_factory.mktemp(name), probe))


def assert_like_eager(run, job):
    eager = job.eager
    for key, value in eager.metrics[0].items():
        assert run.metrics[0][key] == pytest.approx(value, rel=1e-5, abs=1e-7), key
    largest = max(gradient.abs().max() for gradient in eager.gradients.values())
    for name, gradient in eager.gradients.items():
        assert (run.gradients[name] - gradient).abs().max() <= 1e-5 * largest, name
    for ours, theirs in zip(run.metrics, eager.metrics, strict=False):
        assert {key: ours[key] for key in theirs} == pytest.approx(theirs, rel=1e-3, abs=1e-5)
    if len(run.metrics) == STEPS:
        torch.testing.assert_close(run.weights, dict(eager.weights), rtol=1e-3, atol=1e-4)


def assert_identical(one, other):
    assert one.metrics == other.metrics
    torch.testing.assert_close(one.weights, other.weights, rtol=0, atol=0)


@pytest.mark.parametrize("name", DETERMINISTIC)
def test_one_worker_trains_as_pytorch_does(jobs, name):
    job = jobs(name)
    run = job.train("exported.blocks=[]")
    assert len(run.metrics) == STEPS
    assert_like_eager(run, job)
    copy.deepcopy(job.module).load_state_dict(run.weights, strict=True)


@pytest.mark.parametrize("name", DETERMINISTIC)
def test_two_sharded_workers_that_recompute_do_too_and_resume_exactly(jobs, name):
    job = jobs(name)
    assert_like_eager(job.train(*SHARDED), job)
    assert_identical(job.train(*SHARDED, "checkpoint.every=7"), job.train(*SHARDED))


@pytest.mark.parametrize("preset", ["ddp", "zero1", "zero2", "fsdp", "hsdp"])
@pytest.mark.parametrize("name", ["gan", "tied"])
def test_every_preset(jobs, name, preset):
    shards = ["train.shard_workers=1"] if preset == "hsdp" else []
    run = jobs(name).train("resources.workers=2", f"train.parallel={preset}", *shards)
    assert_like_eager(run, jobs(name))


@pytest.mark.parametrize(
    ("name", "precision"),
    [*((name, "bf16") for name in DETERMINISTIC), ("classifier", "fp16"), ("wan", "fp16")],
)
def test_16_bits_stay_near_fp32(jobs, name, precision):
    job = jobs(name)
    steps = STEPS if precision == "fp16" else 1  # Its loss scale starts too high.
    run = job.train(*SHARDED, f"train.precision={precision}", f"train.steps={steps}")
    skipped = ["skipped" in line for line in run.metrics].index(False)
    eager = job.train_eagerly([skipped + 1])
    loss = eager.metrics[0]["loss"]
    assert run.metrics[skipped]["loss"] == pytest.approx(loss, rel=0.02)
    assert run.metrics[skipped]["loss"] != pytest.approx(loss, rel=1e-7)
    if skipped:
        idle = job.train(*SHARDED, f"train.precision={precision}", f"train.steps={skipped}")
        torch.testing.assert_close(idle.weights, dict(job.module.state_dict()), rtol=0, atol=0)
    ours, theirs = (
        torch.cat([gradients[key].flatten() for key in eager.gradients])
        for gradients in (run.gradients, eager.gradients)
    )
    assert (ours - theirs).norm() < 0.1 * theirs.norm()


@pytest.mark.parametrize("name", ["wan", "llama", "classifier"])
def test_devices_are_rewritten_and_the_host_waits_once(jobs, name):
    run = jobs(name).train("train.steps=2", "train.recompute='*'", device="fake")
    assert_like_eager(run, jobs(name))
    assert [line["host_reads"] for line in run.metrics] == [1, 1]


def test_a_part_waits_for_its_start_step(jobs):
    job = jobs("gan")
    run = job.train("exported.parts[0].start_step=3", "train.steps=3")
    for key in ("critic_loss", "real_logit", "critic/lr"):
        assert [key in line for line in run.metrics] == [False, False, True]
    counts = [run.weights[f"{part}.0.1.num_batches_tracked"] for part in ("generator", "critic")]
    assert counts == [3, 3]  # The critic is called three times a step.


def test_a_generators_buffers_do_not_wait_for_the_critic(jobs):
    job = jobs("redrawing")
    assert_like_eager(job.train("train.steps=3"), job)
    run = job.train("exported.parts[0].start_step=3", "train.steps=3")
    assert run.weights["generator.0.1.num_batches_tracked"] == 2 * 3


@pytest.mark.parametrize("overrides", [("train.recompute='*'",), SHARDED])
def test_recomputation_sends_nothing_back_through_a_metric(jobs, overrides):
    assert_like_eager(jobs("measured").train(*overrides), jobs("measured"))


def test_a_conversion_copies_though_the_job_has_its_type_already(jobs):
    job = jobs("converting")
    run = job.train("train.precision=bf16", "train.steps=1")
    assert run.metrics[0]["loss"] == pytest.approx(job.eager.metrics[0]["loss"], rel=0.02)


def test_rarer_operators(jobs):
    assert_like_eager(jobs("assorted").train("train.steps=2"), jobs("assorted"))


def test_random_nodes_follow_the_seed(jobs):
    job = jobs("noisy")
    run = job.train()
    mean = {key: sum(line[key] for line in run.metrics) / STEPS for key in run.metrics[0]}
    assert mean["kept"] == pytest.approx(0.75, abs=0.01)
    assert mean["agreement"] == pytest.approx(0.75**2 + 0.25**2, abs=0.01)
    assert mean["deviation"] == pytest.approx(1, abs=0.02)
    assert len({line["deviation"] for line in run.metrics}) == STEPS
    assert run.gradients["blocks.0.0.weight"] == pytest.approx(-run.metrics[0]["kept"] / 0.75)
    assert_identical(job.train("train.recompute='*'", "checkpoint.every=7"), run)
    assert job.train("train.seed=1").metrics != run.metrics
