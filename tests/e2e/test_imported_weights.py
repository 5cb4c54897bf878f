"""Starting from Wan's own files and from other trainers' checkpoints."""

import argparse
import json

import pytest
import torch
import yaml
from diffusers import AutoencoderKLWan
from diffusers.loaders.single_file_utils import convert_wan_vae_to_diffusers
from safetensors.torch import load_file
from wan_files import WAN_22, vendor_tensors

WEIGHTS = "final/diffusion_pytorch_model.safetensors"
# A rate this small leaves every weight as it was loaded.
BARELY_TRAIN = ("train.steps=1", "optimizer.lr=1e-20", "resources.workers=1", "eval.every=0")
BARELY_TRAIN += ("autoencoder.latent_clips=0",)  # And this, the config.
WF_VAE = {
    "latent_dim": 4,
    "base_channels": 4,
    "encoder_energy_flow_hidden_size": 4,
    "decoder_energy_flow_hidden_size": 4,
    "norm_type": "layernorm",
}


def use_model(workspace, model):
    job = yaml.safe_load((workspace.folder / "job.yaml").read_text())
    job["autoencoder"]["model"] = model
    (workspace.folder / "job.yaml").write_text(json.dumps(job))


def train_from(workspace, run, model, code=0):
    use_model(workspace, model)
    done = workspace.train(*BARELY_TRAIN, f"output={run}", code=code)
    return done.stderr if code else load_file(workspace.folder / run / WEIGHTS)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, dict(expected), rtol=0, atol=1e-12)


def random_wan(**config):
    torch.manual_seed(0)
    model = AutoencoderKLWan(**config)
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) / 100  # So that no two norms are alike.
    return model


def test_wan_21s_own_file_beside_its_transformers_config(workspace):
    model = random_wan(base_dim=4)
    assert_same(convert_wan_vae_to_diffusers(vendor_tensors(model)), model.state_dict())
    torch.save(vendor_tensors(model), workspace.folder / "vae.pth")
    (workspace.folder / "config.json").write_text('{"_class_name": "WanModel", "dim": 1536}')
    assert_same(train_from(workspace, "run", {"from": "vae.pth"}), model.state_dict())
    # The published statistics are those of another model.
    assert (
        json.loads((workspace.folder / "run/final/config.json").read_text())["latents_std"]
        == [1] * 16
    )


def test_wan_22s_own_file(workspace):
    model = random_wan(base_dim=4, decoder_base_dim=8, num_res_blocks=1, **WAN_22)
    torch.save(vendor_tensors(model), workspace.folder / "vae.pth")
    assert_same(train_from(workspace, "run", {"from": "vae.pth"}), model.state_dict())


@pytest.mark.parametrize("keys", [("ae_model", "discriminator_model"), ("gen_model", "dics_model")])
def test_a_trainers_checkpoint_gives_its_ema_unless_an_entry_is_named(workspace, keys):
    model = {"architecture": "wf_vae", "config": WF_VAE}
    live = train_from(workspace, "first", model)
    trained = [name for name in live if name.startswith("decoder.") and "wavelet" not in name]
    ema = {name: live[name] / 2 for name in trained}
    checkpoint = {
        "current_step": 7,
        "args": argparse.Namespace(lr=1e-5),
        "state_dict": {
            keys[0]: live,
            keys[1]: {"logvar": torch.zeros(()), "discriminator.main.0.bias": torch.ones(4)},
        },
        "optimizer_state": {"ae_optimizer": {"state": {0: {"exp_avg": torch.ones(3)}}}},
        "ema_state_dict": {f"module.{name}": value for name, value in ema.items()},
    }
    (workspace.folder / "published").mkdir()
    torch.save(checkpoint, workspace.folder / "published/merged.ckpt")
    model["from"] = "published/merged.ckpt"
    assert_same(train_from(workspace, "live", model | {"entry": f"state_dict.{keys[0]}"}), live)
    (workspace.folder / "first/final/config.json").rename(
        workspace.folder / "published/config.json"
    )
    assert_same(train_from(workspace, "ema", {"from": "published"}), live | ema)


def test_what_cannot_be_told_is_asked_for(workspace):
    weights = random_wan(base_dim=4, num_res_blocks=1).state_dict()
    torch.save({"student": weights, "teacher": weights}, workspace.folder / "two.pt")
    model = {"from": "two.pt"}
    assert "has no config.json; set architecture and config" in train_from(workspace, "a", model, 1)
    model |= {"architecture": "wan", "config": {"base_dim": 4, "num_res_blocks": 1}}
    assert "entry: both 'student' and 'teacher' hold" in train_from(workspace, "a", model, 1)
    error = train_from(workspace, "a", model | {"entry": "pupil"}, 1)
    assert "no tensors under 'pupil'; the entries are student.decoder, " in error
    nested = weights | {f"model_ema.{name}": -value for name, value in weights.items()}
    torch.save({"state_dict": nested}, workspace.folder / "two.pt")
    assert_same(
        train_from(workspace, "a", model), {name: -value for name, value in weights.items()}
    )
