"""Whole Wan pipelines of a few thousand parameters, as diffusers saves them."""

import string

import torch
from diffusers import (
    AutoencoderKLWan,
    FlowMatchEulerDiscreteScheduler,
    WanImageToVideoPipeline,
    WanPipeline,
    WanTransformer3DModel,
)
from transformers import (
    CLIPImageProcessor,
    CLIPVisionConfig,
    CLIPVisionModel,
    T5Tokenizer,
    UMT5Config,
    UMT5EncoderModel,
)

DENOISER = {
    "num_attention_heads": 2,
    "attention_head_dim": 12,
    "in_channels": 4,
    "out_channels": 4,
    "text_dim": 16,
    "freq_dim": 8,
    "ffn_dim": 20,
    "num_layers": 2,
    "rope_max_seq_len": 16,
}


def _text():
    pieces = ["<pad>", "</s>", "<unk>", "▁", *string.ascii_lowercase]
    tokenizer = T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)
    config = UMT5Config(vocab_size=32, d_model=16, d_kv=4, d_ff=16, num_layers=1, num_heads=2)
    return {"tokenizer": tokenizer, "text_encoder": UMT5EncoderModel(config).eval()}


def _image():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 8, "patch_size": 4}
    config = CLIPVisionConfig(num_hidden_layers=2, num_attention_heads=2, **sizes)
    processor = CLIPImageProcessor(size={"height": 8, "width": 8}, do_center_crop=False)
    return {"image_encoder": CLIPVisionModel(config).eval(), "image_processor": processor}


def _denoiser(**changes):
    model = WanTransformer3DModel(**DENOISER | changes).eval()
    # Otherwise a few tokens among 512 would hardly show in a video.
    model.condition_embedder.text_embedder.linear_1.weight.data *= 30
    return model


def save_pipeline(folder, kind="text", scheduler=None):
    """`kind` is text, image or experts. The denoiser's weights come in shards."""
    torch.manual_seed(0)
    statistics = {"latents_mean": [0.1, -0.2, 0.0, 0.3], "latents_std": [0.5, 0.2, 0.4, 0.3]}
    image = {"in_channels": 12, "image_dim": 8, "added_kv_proj_dim": 24} if kind == "image" else {}
    parts = _text() | {
        "vae": AutoencoderKLWan(base_dim=4, z_dim=4, num_res_blocks=1, **statistics).eval(),
        "transformer": _denoiser(**image),
        "scheduler": scheduler or FlowMatchEulerDiscreteScheduler(shift=3.0),
    }
    if kind == "experts":
        parts |= {"transformer_2": _denoiser(), "boundary_ratio": 0.8}
    pipeline = WanImageToVideoPipeline(**parts, **_image()) if image else WanPipeline(**parts)
    pipeline.save_pretrained(folder, max_shard_size="40KB")
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def generate(pipeline, prompt, seed, frames, **options):
    """uint8 [frames, 16, 32, 3], after four steps."""
    options = {"guidance_scale": 5.0, "height": 16, "width": 32} | options
    video = pipeline(
        prompt=prompt,
        num_frames=frames,
        num_inference_steps=4,
        generator=torch.Generator().manual_seed(seed),
        output_type="pt",
        **options,
    ).frames[0]
    return (video * 255).round().to(torch.uint8).permute(0, 2, 3, 1)


def distance(one, other):
    """The greatest difference between two videos' bytes."""
    assert one.shape == other.shape
    return (one.int() - other.int()).abs().max().item()
