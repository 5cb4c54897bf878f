"""What a tiny Lance starts from, as transformers and diffusers save it, and data to learn."""

import json
import random

import numpy as np
import tokenizers
import torch
from diffusers import AutoencoderKLWan
from PIL import Image
from transformers import (
    Qwen2_5_VLConfig,
    Qwen2_5_VLForConditionalGeneration,
    Qwen2Tokenizer,
    Qwen2VLVideoProcessor,
)

BACKBONE = {
    "vocab_size": 400,
    "hidden_size": 32,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
}
TOWER = {
    "depth": 2,
    "hidden_size": 16,
    "intermediate_size": 20,
    "num_heads": 2,
    "out_hidden_size": 32,
    "patch_size": 4,
    "window_size": 16,
    "fullatt_block_indexes": [1],
}
ROPE = {"rope_type": "default", "rope_theta": 500.0, "mrope_section": [2, 3, 3]}
COLOURS = {"red": (230, 30, 30), "green": (30, 230, 30), "blue": (30, 30, 230)}
SIDES = ("top", "bottom")
WORDS = "system user assistant Tell what the image video shows Make that is described Change told"


def randomise(model):
    """Gains of one and biases of zero would hide mistakes."""
    for name, parameter in model.named_parameters():
        if parameter.dim() == 1:
            parameter.data.normal_(0 if name.endswith("bias") else 1, 0.2)
        else:
            parameter.data.normal_(0, parameter[0].numel() ** -0.5)
    return model.eval()


def qwen_vl(**tower):
    torch.manual_seed(0)
    text = BACKBONE | {
        "rope_parameters": dict(ROPE),
        "rms_norm_eps": 1e-6,
        "bos_token_id": 0,
        "eos_token_id": 0,
    }
    vision = TOWER | {"tokens_per_second": 2} | tower
    return randomise(
        Qwen2_5_VLForConditionalGeneration(Qwen2_5_VLConfig(text_config=text, vision_config=vision))
    )


def qwen_tokenizer():
    """It lacks the chat's markers."""
    tokenizer = Qwen2Tokenizer().backend_tokenizer
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=390, initial_alphabet=alphabet, show_progress=False
    )
    words = [*WORDS.split(), *COLOURS, *SIDES]
    tokenizer.train_from_iterator([*words, " " + " ".join(words), "\n\n"], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return Qwen2Tokenizer(model["vocab"], [tuple(pair) for pair in model["merges"]])


def save_networks(folder):
    qwen_vl().save_pretrained(folder / "qwen")
    qwen_tokenizer().save_pretrained(folder / "qwen")
    statistics = {"latents_mean": [0.1, -0.2, 0.0, 0.3], "latents_std": [0.5, 0.2, 0.4, 0.3]}
    vae = AutoencoderKLWan(base_dim=4, z_dim=4, num_res_blocks=1, **statistics)
    vae.quant_conv.weight.data[:4] *= 10  # Otherwise pictures hardly differ in their latents.
    vae.save_pretrained(folder / "vae")


def bar(colour, side, shift):
    """[32, 32, 3]: a bar on black, in one half."""
    picture = np.zeros((32, 32, 3), np.uint8)
    top = 16 * SIDES.index(side)
    picture[top : top + 16, shift : shift + 24] = COLOURS[colour]
    return picture


def write_bars(folder, repeats, seed=0):
    """A manifest of videos, as folders of frames, and of their first frames as images."""
    draw, rows = random.Random(seed), []
    for colour, side in repeats * [(colour, side) for colour in COLOURS for side in SIDES]:
        name = f"{len(rows):03}"
        (folder / name).mkdir(parents=True)
        for frame in range(9):
            Image.fromarray(bar(colour, side, draw.randrange(9))).save(
                folder / name / f"{frame}.png"
            )
        rows += [{"path": path, "text": f"{colour} {side}"} for path in (name, f"{name}/0.png")]
    write_manifest(folder / "metadata.jsonl", rows)
    return rows


def write_manifest(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def tower_tokens(model, pixels):
    """uint8 [T, H, W, 3] -> [tokens, width], through transformers' processor."""
    config = model.config.vision_config
    processor = Qwen2VLVideoProcessor(
        patch_size=config.patch_size, do_resize=False, do_sample_frames=False
    )
    inputs = processor(videos=[pixels.permute(0, 3, 1, 2)], return_tensors="pt")
    return model.model.visual(inputs.pixel_values_videos, inputs.video_grid_thw).pooler_output
