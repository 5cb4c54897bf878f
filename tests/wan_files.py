"""Makes the contents of Wan's own VAE files from a diffusers model."""

import re

WAN_22 = {
    "is_residual": True,
    "patch_size": 2,
    "in_channels": 12,
    "out_channels": 12,
    "scale_factor_spatial": 16,
}


def vendor_name(name, config):
    """From diffusers' name back to the one in Wan's own files."""
    blocks = config.num_res_blocks

    def place(match):
        way, level = match[1], int(match[2])
        index = int(match[3]) if match[3] else blocks + (way == "up")
        if config.is_residual:
            return f"{way}samples.{level}.{way}samples.{index}"
        return f"{way}samples.{level * (blocks + 2) + index}"

    rules = {
        r"(down|up)_blocks\.(\d)\.(?:resnets\.(\d)|downsampler|upsamplers\.0|upsampler)": place,
        "down_blocks": "downsamples",
        r"mid_block\.resnets\.(\d)": lambda match: f"middle.{2 * int(match[1])}",
        "mid_block.attentions.0": "middle.1",
        "norm1": "residual.0",
        "conv1": "residual.2",
        "norm2": "residual.3",
        "conv2": "residual.6",
        "conv_shortcut": "shortcut",
        "norm_out": "head.0",
        "conv_out": "head.2",
        "post_quant_conv": "conv2",
        "quant_conv|conv_in": "conv1",
    }
    for pattern, replacement in rules.items():
        name = re.sub(pattern, replacement, name)
    return name


def vendor_tensors(model):
    return {vendor_name(name, model.config): value for name, value in model.state_dict().items()}
