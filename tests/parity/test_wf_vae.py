"""WF-VAE against values recorded from its own repository and from MindSpeed-MM."""

import pytest
from model_checks import Record

SMALL = {
    "base_channels": 6,
    "latent_dim": 3,
    "encoder_energy_flow_hidden_size": 5,
    "decoder_energy_flow_hidden_size": 7,
    "norm_type": "layernorm",
    "t_interpolation": "trilinear",
}
SHALLOW = {"encoder_num_resblocks": 1, "decoder_num_resblocks": 1}
GROUPS = {
    "base_channels": 64,
    "encoder_energy_flow_hidden_size": 32,
    "decoder_energy_flow_hidden_size": 64,
}
EIGHT_IN_TIME = {
    "l1_dowmsample_block": "Spatial2xTime2x3DDownsample",
    "l1_downsample_wavelet": "HaarWaveletTransform3D",
    "l1_upsample_block": "Spatial2xTime2x3DUpsample",
    "l1_upsample_wavelet": "InverseHaarWaveletTransform3D",
}
MINDSPEED = {"model_id": "wfvae", "norm_type": "aelayernorm", "training": True}
# Each has a config and a batch's [B, T, H, W].
CASES = {
    "wf_vae": (SMALL, (2, 13, 16, 24)),
    "wf_vae_image": (SMALL | SHALLOW, (2, 1, 16, 24)),
    "wf_vae_groupnorm_nearest": (GROUPS | SHALLOW, (1, 9, 16, 16)),
    "wf_vae_8x": (SMALL | SHALLOW | EIGHT_IN_TIME | {"use_attention": False}, (1, 17, 16, 8)),
    "wf_vae_mindspeed": (SMALL | SHALLOW | MINDSPEED, (1, 9, 16, 24)),
}


@pytest.mark.parametrize("case", CASES)
def test_outputs_bands_and_every_gradient(build, tmp_path, case):
    Record(case).check_run(build, tmp_path, "wf_vae", *CASES[case])


@pytest.mark.parametrize("case", ["wf_vae", "wf_vae_8x", "wf_vae_mindspeed"])
def test_a_new_model_has_the_published_tensors_and_distributions(build, tmp_path, case):
    Record(case).check_new_model(build, tmp_path, "wf_vae", CASES[case][0])
