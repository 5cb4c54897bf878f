"""Drives unet_probe. `configs` has a config under the name of each network to build."""

import json
import subprocess

import torch
from model_checks import noise
from safetensors.torch import load_file, save_file

# Of each ControlNet's residuals, in the probe.
SCALES = {"background": 1.5, "pose": 0.75}


class Probe:
    def __init__(self, build, folder):
        self.program, self.folder = build / "tests/unet_probe", folder

    def start(self, verb, configs, **files):
        (self.folder / "config").write_text(json.dumps(configs))
        for name, tensors in files.items():
            save_file({k: v.contiguous() for k, v in tensors.items()}, self.folder / name)
        return subprocess.run(
            [self.program, verb], cwd=self.folder, capture_output=True, text=True, check=False
        )

    def tensors(self, verb, configs, **files):
        done = self.start(verb, configs, **files)
        assert done.returncode == 0, done.stderr
        return {name: tensor.clone() for name, tensor in load_file(self.folder / "result").items()}

    def describe(self, configs):
        done = self.start("describe", configs)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


def seeded_inputs(shapes):
    """Noise, but for a list, which gives the values themselves."""
    return {
        name: torch.tensor(shape) if isinstance(shape, list) else noise(name, shape).float()
        for name, shape in shapes.items()
    }
