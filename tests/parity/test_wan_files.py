"""The configs that Wan's own files get, at their published sizes."""

import json
import os
import subprocess

import pytest
import torch
from diffusers import AutoencoderKLWan
from wan_files import WAN_22, vendor_tensors

CONFIGS = {"2.1": {}, "2.2": {"base_dim": 160, "decoder_base_dim": 256, "z_dim": 48, **WAN_22}}


@pytest.mark.parametrize("version", CONFIGS)
@pytest.mark.parametrize("on_hub", [False, True], ids=["local", "hub"])
def test_shape_and_latent_statistics(build, tmp_path, version, on_hub):
    with torch.device("meta"):
        model = AutoencoderKLWan(**CONFIGS[version])
    shapes = {name: torch.zeros(()).expand(x.shape) for name, x in vendor_tensors(model).items()}
    torch.save(shapes, tmp_path / "renamed.pth")
    source = f"hf://owner/repo/Wan{version}_VAE.pth" if on_hub else tmp_path / "renamed.pth"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    config = json.loads(
        subprocess.check_output([build / "tests/stream_probe", source], env=offline)
    )
    expected = dict(model.config) | {"decoder_base_dim": 256 if version == "2.2" else 96}
    if version == "2.2":  # diffusers knows only the statistics of 2.1.
        mean, deviation = config.pop("latents_mean"), config.pop("latents_std")
        assert (len(mean), mean[0], len(deviation), deviation[-1]) == (48, -0.2289, 48, 0.7744)
    assert config == {key: expected[key] for key in config}
