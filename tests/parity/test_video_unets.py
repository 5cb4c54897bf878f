"""DisCo's temporal networks and ShowHowTo's, against values recorded from their own code."""

import hashlib
import json
import math

import pytest
from model_checks import Record, assert_agree, assert_same_distribution, seeded_weight, summary
from unet_checks import Probe, seeded_inputs


def disco(up_block_types, pose, **trunk):
    trunk["mid_block_type"] = "UNetMidBlock3DCrossAttn"
    return {
        "unet": trunk | {"up_block_types": up_block_types},
        "pose": trunk | pose,
        "background": trunk | {"use_sd_vae": True},
    }


SHOW_HOW_TO = {
    "in_channels": 8,
    "out_channels": 4,
    "model_channels": 320,
    "attention_resolutions": [4, 2, 1],
    "num_res_blocks": 2,
    "channel_mult": [1, 2, 4, 4],
    "dropout": 0.1,
    "num_head_channels": 64,
    "transformer_depth": 1,
    "context_dim": 1024,
    "use_linear": True,
    "use_checkpoint": False,
    "temporal_conv": True,
    "temporal_attention": True,
    "temporal_selfatt_only": True,
    "use_relative_position": False,
    "use_causal_attention": False,
    "temporal_length": 16,
    "addition_attention": True,
    "image_cross_attention": True,
    "image_cross_attention_scale_learnable": True,
    "default_fs": 3,
    "fs_condition": True,
}
RESAMPLER = {
    "dim": 1024,
    "depth": 4,
    "dim_head": 64,
    "heads": 12,
    "num_queries": 16,
    "embedding_dim": 1280,
    "output_dim": 1024,
    "ff_mult": 4,
    "video_length": 16,
}
# Each has the configs, and the `digest` of the tensors that the published code makes of them.
PUBLISHED = {
    "disco": (
        disco(
            ["UpBlock3D"] + 3 * ["CrossAttnUpBlock3D"],
            {},
            down_block_types=3 * ["CrossAttnDownBlock3D"] + ["DownBlock3D"],
            cross_attention_dim=768,
        ),
        "1,810,058,644 in 1730: 492005dab8b46273",
    ),
    "dynamicrafter": ({"video": SHOW_HOW_TO}, "1,438,854,996 in 1532: 7c604773538fdb30"),
    "resampler": ({"resampler": RESAMPLER}, "48,787,456 in 51: bb8374868ec0c4df"),
}
# Each has the configs and the inputs.
CASES = {
    "disco": (
        disco(
            ["UpBlock3D", "CrossAttnUpBlock3D"],
            {"conditioning_embedding_out_channels": [4, 6]},
            down_block_types=["CrossAttnDownBlock3D", "DownBlock3D"],
            block_out_channels=[8, 16],
            layers_per_block=1,
            attention_head_dim=2,
            cross_attention_dim=6,
            norm_num_groups=2,
        ),
        {
            "latent": (2, 3, 4, 6, 4),
            "timesteps": [937.0, 3.0],
            "context": (2, 1, 5, 6),
            "pose": (2, 3, 8, 12, 3),
            "background": (2, 1, 4, 6, 4),
        },
    ),
    "dynamicrafter": (
        {
            "video": SHOW_HOW_TO
            | {
                "model_channels": 64,
                "channel_mult": [1, 2],
                "attention_resolutions": [1],
                "num_res_blocks": 1,
                "num_head_channels": 4,
                "context_dim": 6,
            }
        },
        {
            "latent": (2, 3, 4, 6, 8),
            "timesteps": [937.0, 3.0],
            "frame_strides": [1.0, 5.0],
            "text": (2, 3, 77, 6),
            "image": (2, 1, 5, 6),
        },
    ),
    "resampler": (
        {
            "resampler": {
                "dim": 16,
                "depth": 2,
                "dim_head": 4,
                "heads": 3,
                "num_queries": 2,
                "embedding_dim": 10,
                "output_dim": 6,
                "ff_mult": 2,
                "video_length": 3,
            }
        },
        {"image": (2, 5, 10)},
    ),
}


def digest(shapes):
    text = json.dumps(shapes, sort_keys=True)
    size = sum(math.prod(shape) for shape in shapes.values())
    return f"{size:,} in {len(shapes)}: {hashlib.sha256(text.encode()).hexdigest()[:16]}"


@pytest.fixture
def probe(build, tmp_path):
    return Probe(build, tmp_path)


@pytest.mark.parametrize("case", CASES)
def test_prediction_and_every_gradient(probe, case):
    record, (configs, inputs) = Record(case), CASES[case]
    weights = {name: seeded_weight(name, shape) for name, shape in record.shapes.items()}
    ours = probe.tensors("run", configs, weights=weights, inputs=seeded_inputs(inputs))
    assert_agree({name: summary(name, tensor) for name, tensor in ours.items()}, record.results)


@pytest.mark.parametrize("case", CASES)
def test_a_new_model_has_the_published_tensors_and_distributions(probe, case):
    record, ours = Record(case), probe.tensors("initial", CASES[case][0])
    assert {name: list(tensor.shape) for name, tensor in ours.items()} == record.shapes
    for name, tensor in ours.items():
        assert_same_distribution(name, tensor, record.initial[name])
        assert tensor.any() == record.initial[name].any(), name


@pytest.mark.parametrize("case", PUBLISHED)
def test_tensors_at_the_published_size(probe, case):
    configs, expected = PUBLISHED[case]
    facts = probe.describe(configs)
    assert digest(facts["shapes"]) == expected
    assert probe.describe(facts["configs"]) == facts


def test_the_defaults_are_the_published_sizes(probe):
    published = probe.describe({"video": SHOW_HOW_TO, "resampler": RESAMPLER})
    assert probe.describe({"video": {}, "resampler": {}}) == published
