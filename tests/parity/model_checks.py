"""Compares model_probe with another implementation, live or through the files in recorded/."""

import json
import subprocess
import zlib
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

TOLERANCE = 1e-4
PROJECTIONS = 6


def noise(name, shape):
    """NumPy keeps this generator's stream the same in every release."""
    generator = np.random.RandomState(zlib.crc32(name.encode()))
    return torch.from_numpy(generator.standard_normal(shape))


def seeded_weight(name, shape):
    values = noise(name, shape).float()
    if len(shape) > 1:
        return values / values[0].numel() ** 0.5
    return 0.2 * values + (1 if name.endswith("weight") else 0)


def seeded_video(shape):
    return noise("video", (*shape, 3)).float().tanh()


def summary(name, tensor):
    """The largest magnitude, then random projections, which any wrong element changes."""
    values = tensor.detach().double().flatten()
    directions = noise(name, (PROJECTIONS, len(values))) / len(values) ** 0.5
    return torch.cat([values.abs().max()[None], directions @ values])


def moments(tensor):
    return torch.stack([tensor.mean(), tensor.std(correction=0)]).detach()


def probe(build, folder, architecture, config, weights=None, video=None):
    """Outputs and gradients. Without weights: the initial ones, as they are published."""
    (folder / "config").write_text(json.dumps(config))
    if weights:
        save_file(
            {name: tensor.contiguous() for name, tensor in weights.items()}, folder / "weights"
        )
        save_file({"video": video}, folder / "inputs")
    command = [build / "tests/model_probe", architecture, "run" if weights else "initial"]
    subprocess.run(command, cwd=folder, check=True)
    return {name: tensor.clone() for name, tensor in load_file(folder / "result").items()}


def assert_agree(actual, expected):
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        # Softmax cancels a key's bias, whose gradient is therefore only rounding error.
        measure = name.replace("k.bias", "q.bias").replace("k.conv.bias", "q.conv.bias")
        assert actual[name].shape == wanted.shape, name
        error = (actual[name] - wanted).abs().max()
        assert error <= TOLERANCE * expected.get(measure, wanted).abs().max(), name


def assert_same_distribution(name, tensor, expected):
    """Allows five standard errors of the difference between two samples."""
    allowed = 5 * expected[1] * (2 / tensor.numel()) ** 0.5
    if tensor.numel() >= 16:
        assert (moments(tensor) - expected).abs().max() <= allowed, name


class Record:
    def __init__(self, case):
        with np.load(Path(__file__).parent / "recorded" / f"{case}.npz") as arrays:
            index = json.loads(arrays["index"].tobytes())
            self.shapes = index["parameters"]
            self.constants = {name: torch.tensor(v) for name, v in index["constants"].items()}
            self.initial = dict(zip(self.shapes, torch.tensor(arrays["initial"]), strict=True))
            names = [*index["outputs"], *(f"gradient/{name}" for name in self.shapes)]
            self.results = dict(zip(names, torch.tensor(arrays["results"]), strict=True))

    def check_run(self, build, folder, architecture, config, clip):
        weights = {name: seeded_weight(name, shape) for name, shape in self.shapes.items()}
        ours = probe(
            build, folder, architecture, config, weights | self.constants, seeded_video(clip)
        )
        assert_agree({name: summary(name, tensor) for name, tensor in ours.items()}, self.results)

    def check_new_model(self, build, folder, architecture, config):
        ours = probe(build, folder, architecture, config)
        torch.testing.assert_close(
            {name: ours.pop(name) for name in self.constants}, self.constants
        )
        assert {name: list(tensor.shape) for name, tensor in ours.items()} == self.shapes
        for name, tensor in ours.items():
            assert_same_distribution(name, tensor, self.initial[name])
