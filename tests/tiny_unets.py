"""The networks that a tiny DisCo or ShowHowTo starts from, and data that each can learn."""

import json
import random
import subprocess

import numpy as np
import tokenizers
import torch
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from PIL import Image
from safetensors.torch import load_file, save_file
from tiny_lance import write_manifest
from transformers import (
    CLIPTextConfig,
    CLIPTextModel,
    CLIPTokenizer,
    CLIPVisionConfig,
    CLIPVisionModel,
    CLIPVisionModelWithProjection,
)

SIDE = 16
COLOURS = {
    "red": (230, 30, 30),
    "green": (30, 230, 30),
    "blue": (30, 30, 230),
    "white": (240, 240, 240),
}
CLIP = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
UNET = {
    "block_out_channels": [16, 32],
    "down_block_types": ["CrossAttnDownBlock2D", "DownBlock2D"],
    "up_block_types": ["UpBlock2D", "CrossAttnUpBlock2D"],
    "layers_per_block": 1,
    "attention_head_dim": 2,
    "cross_attention_dim": 12,
    "norm_num_groups": 4,
}
VIDEO_UNET = {
    "model_channels": 32,
    "channel_mult": [1, 2],
    "attention_resolutions": [1],
    "num_res_blocks": 1,
    "num_head_channels": 8,
    "context_dim": 16,
}
RESAMPLER = {
    "dim": 8,
    "depth": 1,
    "dim_head": 4,
    "heads": 2,
    "num_queries": 2,
    "video_length": 2,
    "embedding_dim": 16,
    "output_dim": 16,
}


def scheduler():
    betas = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
    return DDIMScheduler(clip_sample=False, set_alpha_to_one=False, steps_offset=1, **betas)


def autoencoder(levels):
    """Like a trained one, it has a narrow posterior, and latents that tell colours apart."""
    blocks = {
        "down_block_types": ["DownEncoderBlock2D"] * levels,
        "up_block_types": ["UpDecoderBlock2D"] * levels,
    }
    vae = AutoencoderKL(
        block_out_channels=[8] * levels, norm_num_groups=1, scaling_factor=4, **blocks
    )
    for layer in vae.encoder.modules():
        if isinstance(layer, torch.nn.Conv2d) and layer.kernel_size == (3, 3):
            layer.weight.data *= torch.tensor([[0, 0, 0], [0, 3, 0], [0, 0, 0]])
    colours = torch.tensor(list(COLOURS.values()))[..., None, None].expand(-1, -1, 8, 8) / 127.5 - 1
    deviation, mean = torch.std_mean(vae.encode(colours).latent_dist.parameters.detach(), (0, 2, 3))
    vae.quant_conv.weight.data /= 2 * deviation[:, None, None, None]
    vae.quant_conv.bias.data = (vae.quant_conv.bias.data - mean) / (2 * deviation)
    vae.quant_conv.bias.data[4:] = -20
    return vae.eval()


def save_disco_pipeline(folder):
    torch.manual_seed(0)
    clip = CLIPVisionConfig(**CLIP, image_size=12, patch_size=4, projection_dim=12)
    parts = {
        "vae": autoencoder(2),
        "unet": UNet2DConditionModel(**UNET),
        "image_encoder": CLIPVisionModelWithProjection(clip),
        "scheduler": scheduler(),
    }
    for name, part in parts.items():
        part.save_pretrained(folder / name)
    index = {name: ["diffusers", type(part).__name__] for name, part in parts.items()}
    (folder / "model_index.json").write_text(json.dumps(index))


def write_dancers(folder, count, seed, frames=4):
    """In each video, a square of one colour jumps about on a background of another."""
    draw, rows = random.Random(seed), []
    for video in range(count):
        person, background = draw.sample(list(COLOURS.values()), 2)
        rows.append({key: f"{key}-{video:02}" for key in ("path", "pose", "mask")})
        for frame in range(frames):
            mask = np.zeros((SIDE, SIDE, 1), bool)
            top, left = draw.choices((0, 8), k=2)
            mask[top : top + 8, left : left + 8] = True
            pictures = (
                np.where(mask, person, background),
                mask * (255, 170, 0),
                mask * (255, 255, 255),
            )
            for name, picture in zip(rows[-1].values(), pictures, strict=True):
                (folder / name).mkdir(parents=True, exist_ok=True)
                Image.fromarray(picture.astype(np.uint8)).save(folder / name / f"{frame}.png")
    write_manifest(folder / "metadata.jsonl", rows)
    return rows


def unet_probe(build, folder, verb, configs, **files):
    (folder / "config").write_text(json.dumps(configs))
    for name, tensors in files.items():
        save_file({key: one.contiguous() for key, one in tensors.items()}, folder / name)
    subprocess.run([build / "tests/unet_probe", verb], cwd=folder, check=True, capture_output=True)
    return {name: one.clone() for name, one in load_file(folder / "result").items()}


def clip_tokenizer():
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokens = [
        *letters,
        *(f"{letter}</w>" for letter in letters),
        "<|startoftext|>",
        "<|endoftext|>",
    ]
    return CLIPTokenizer({token: number for number, token in enumerate(tokens)}, [])


def save_show_how_to_parts(folder, build):
    torch.manual_seed(0)
    autoencoder(3).save_pretrained(folder / "vae")
    settings = CLIP | {"hidden_act": "gelu", "initializer_factor": 5.0}
    text = CLIPTextConfig(
        **settings, vocab_size=514, max_position_embeddings=8, bos_token_id=512, eos_token_id=513
    )
    CLIPTextModel(text).save_pretrained(folder / "text")
    clip_tokenizer().save_pretrained(folder / "text")
    CLIPVisionModel(CLIPVisionConfig(**settings, image_size=SIDE, patch_size=8)).save_pretrained(
        folder / "image"
    )
    resampler = unet_probe(build, folder, "initial", {"resampler": RESAMPLER})
    save_file(under(resampler, "resampler."), folder / "resampler.safetensors")


def write_strips(folder, count, seed, lengths=(2, 3)):
    """Each step names the colour of its frame."""
    draw, prompts = random.Random(seed), {}
    (folder / "imgseqs").mkdir(parents=True)
    for number in range(count):
        steps = prompts[f"s{number:02}"] = draw.choices(
            list(COLOURS), k=lengths[number % len(lengths)]
        )
        strip = np.concatenate(
            [np.full((SIDE, 24, 3), COLOURS[step], np.uint8) for step in steps], 1
        )
        Image.fromarray(strip).save(folder / f"imgseqs/s{number:02}.jpg", quality=95)
    (folder / "prompts.json").write_text(json.dumps(prompts))
    return prompts


def under(tensors, prefix):
    return {
        name.removeprefix(prefix): one for name, one in tensors.items() if name.startswith(prefix)
    }


def read_picture(path):
    """uint8 [H, W, 3]"""
    return torch.from_numpy(np.array(Image.open(path).convert("RGB")))


def decode(vae, latent):
    """[T, Z, h, w] -> uint8 [H, T * W, 3]"""
    frames = vae.decode(latent / vae.config.scaling_factor).sample.clamp(-1, 1)
    return ((torch.cat(frames.unbind(), 2).permute(1, 2, 0) + 1) * 127.5).round().to(torch.uint8)


def normalised(picture):
    """[3, H, W] in [0, 1], as CLIP takes it."""
    mean = torch.tensor([0.48145466, 0.4578275, 0.40821073])
    deviation = torch.tensor([0.26862954, 0.26130258, 0.27577711])
    return (picture - mean[:, None, None]) / deviation[:, None, None]
