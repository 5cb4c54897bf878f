"""Video DC-AE against values recorded from Open-Sora, and on images against diffusers."""

from diffusers import AutoencoderDC
from model_checks import Record, assert_agree, probe, seeded_video, seeded_weight

SMALL = {
    "latent_channels": 4,
    "width_list": [8, 16, 32, 64],
    "block_type": ["ResBlock", "ResBlock", "EViTS5_GLU", "EViTS5_GLU"],
    "encoder_depth_list": [2, 1, 1, 1],
    "decoder_depth_list": [1, 2, 1, 1],
    "temporal_downsample": [False, True, True],
}
# Each has a config and a batch's [B, T, H, W].
CASES = {"dc_ae": (SMALL, (2, 12, 16, 24))}


def test_outputs_and_every_gradient(build, tmp_path):
    Record("dc_ae").check_run(build, tmp_path, "dc_ae", *CASES["dc_ae"])


def test_a_new_model_has_the_published_tensors_and_distributions(build, tmp_path):
    Record("dc_ae").check_new_model(build, tmp_path, "dc_ae", SMALL)


RENAMED = [
    ("encoder.project_in.conv", "encoder.conv_in"),
    ("encoder.project_out.main.op_list.0.conv", "encoder.conv_out"),
    ("decoder.project_in.main.conv", "decoder.conv_in"),
    ("project_out.op_list.0", "norm_out"),
    ("project_out.op_list.2.conv", "conv_out"),
    ("encoder.stages", "encoder.down_blocks"),
    ("decoder.stages", "decoder.up_blocks"),
    ("op_list.", ""),
    ("main.conv1.conv", "conv1"),
    ("main.conv2.conv", "conv2"),
    ("main.conv2.norm", "norm"),
    ("main.conv.conv", "conv"),
    ("main.conv.", "conv."),
    ("context_module.main", "attn"),
    ("aggreg.0.0", "to_qkv_multiscale.0.proj_in"),
    ("aggreg.0.1", "to_qkv_multiscale.0.proj_out"),
    ("proj.conv", "to_out"),
    ("proj.norm", "norm_out"),
    ("local_module.main", "conv_out"),
    ("inverted_conv.conv", "conv_inverted"),
    ("depth_conv.conv", "conv_depth"),
    ("point_conv.conv", "conv_point"),
    ("point_conv.norm", "norm"),
]


def for_images(tensors):
    """diffusers' parameters. An image meets only the middle of each kernel in time."""
    found = {}
    for published, tensor in tensors.items():
        name = published
        for ours, theirs in RENAMED:
            name = name.replace(ours, theirs)
        middle = tensor[:, :, tensor.shape[2] // 2] if tensor.dim() == 5 else tensor
        if "qkv.conv" in name:
            for letter, third in zip("qkv", middle.flatten(1).chunk(3), strict=True):
                found[name.replace("qkv.conv", f"to_{letter}")] = third
        else:
            found[name] = middle.flatten(1) if "to_out" in name else middle
    return found


def test_images_match_diffusers(build, tmp_path):
    shared = {
        "block_types": ["ResBlock"] * 2 + ["EfficientViTBlock"] * 2,
        "block_out_channels": SMALL["width_list"],
        "qkv_multiscales": [(), (), (5,), (5,)],
    }
    model = AutoencoderDC(
        latent_channels=SMALL["latent_channels"],
        encoder_layers_per_block=SMALL["encoder_depth_list"],
        decoder_layers_per_block=SMALL["decoder_depth_list"],
        downsample_block_type="Conv",
        upsample_block_type="interpolate",
        **{f"{half}_{key}": v for half in ("encoder", "decoder") for key, v in shared.items()},
    )
    weights = {name: seeded_weight(name, shape) for name, shape in Record("dc_ae").shapes.items()}
    model.load_state_dict(for_images(weights))
    video = seeded_video((2, 1, 48, 56))
    ours = probe(build, tmp_path, "dc_ae", SMALL, weights, video)

    encoded = model.encode(video.requires_grad_()[:, 0].permute(0, 3, 1, 2)).latent
    decoded = model.decode(encoded).sample
    (encoded.square().mean() + decoded.square().mean()).backward()
    outputs = {"encoded": encoded, "decoded": decoded}
    expected = {name: image.permute(0, 2, 3, 1)[:, None] for name, image in outputs.items()}
    expected["d_video"] = video.grad
    assert_agree({name: ours.pop(name) for name in expected}, expected)
    gradients = {f"gradient/{name}": value.grad for name, value in model.named_parameters()}
    assert_agree(for_images(ours), gradients)
