"""The steps that model_bench.cc takes, and the same in PyTorch, from the weights that it writes."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import diffusers
import torch
from plain_autoencoders import DcAe, WfVae
from plain_lance import Kind, Piece, PlainLance, positions_of, token_kinds
from torch import Tensor

LEARNING_RATE = 1e-4
Tensors = dict[str, Tensor]
Step = Callable[[], float]


@dataclass(frozen=True)
class Setup:
    folder: Path
    programs: Path
    device: str
    precision: str
    threads: int
    compiled: bool = False

    def load(self, name: str) -> Tensors:
        return dict(torch.load(self.folder / f"{name}.pt", self.device))

    def maybe_compile(self, function: Any) -> Any:
        return torch.compile(function) if self.compiled else function


@dataclass
class Workload:
    title: str
    architecture: str
    config: dict[str, Any]
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # Channels last.
    lora_rank: int = 0
    recompute: bool = False

    def inputs(self) -> Tensors:
        return {name: torch.rand(shape) * 2 - 1 for name, shape in self.shapes.items()}

    def command(self, setup: Setup) -> list[str | Path]:
        """Writes what vtrain's side needs."""
        torch.manual_seed(0)
        inputs = self.inputs()
        for name in (
            inputs.keys() & {"video", "latent", "text"} if setup.precision == "bf16" else ()
        ):
            inputs[name] = inputs[name].bfloat16()
        torch.save(inputs, setup.folder / "inputs.pt")
        job = vars(self) | vars(setup) | {"lr": LEARNING_RATE}
        (setup.folder / "job.json").write_text(json.dumps(job, default=str))
        return [setup.programs / "model_bench", setup.folder]

    def model(self, weights: Tensors, inputs: Tensors) -> tuple[list[Tensor], Callable[[], Tensor]]:
        """What is trained, and its loss."""
        raise NotImplementedError

    def peer(self, setup: Setup) -> Step:
        weights, inputs = setup.load("weights"), setup.load("inputs")
        inputs |= {
            name: x.movedim(-1, 1).contiguous() for name, x in inputs.items() if x.dim() == 5
        }
        with torch.device(setup.device):
            parameters, loss_of = self.model(weights, inputs)
        loss_of = setup.maybe_compile(loss_of)
        optimizer = torch.optim.AdamW(parameters, LEARNING_RATE, weight_decay=0, fused=True)

        def step() -> float:
            optimizer.zero_grad()
            with torch.autocast(
                setup.device.partition(":")[0], torch.bfloat16, setup.precision == "bf16"
            ):
                loss = loss_of()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1, foreach=True)
            optimizer.step()
            return float(loss.item())

        return step


def trained(weights: Tensors) -> list[Tensor]:
    return [weight.requires_grad_() for weight in weights.values()]


class Autoencoder(Workload):
    def model(self, weights: Tensors, inputs: Tensors) -> tuple[list[Tensor], Callable[[], Tensor]]:
        encode: Callable[[Tensor], Tensor]
        decode: Callable[[Tensor], Tensor]
        if self.architecture in ("wf_vae", "dc_ae"):
            plain = WfVae(weights) if self.architecture == "wf_vae" else DcAe(weights)
            parameters, encode, decode = trained(weights), plain.encode, plain.decode
        else:
            wan = self.architecture == "wan"
            vae = (diffusers.AutoencoderKLWan if wan else diffusers.AutoencoderKLHunyuanVideo)(
                **self.config
            )
            vae.load_state_dict(weights)
            vae.use_framewise_encoding = vae.use_framewise_decoding = False
            parameters, encode, decode = (
                list(vae.parameters()),
                vae._encode,
                lambda z: vae.decode(z).sample,
            )
            # Wan's clamps its output, which training must not.
            vars(diffusers.models.autoencoders.autoencoder_kl_wan)["torch"] = TorchWithoutClamp()

        def loss() -> Tensor:
            latent, divergence = encode(inputs["video"]).float(), 0
            if "noise" in inputs:
                mean, logvar = latent.chunk(2, 1)
                divergence = (mean.square() + logvar.exp() - 1 - logvar).mean() / 2
                latent = mean + (logvar / 2).exp() * inputs["noise"]
            return (decode(latent).float() - inputs["video"]).abs().mean() + 1e-3 * divergence

        return parameters, loss


class TorchWithoutClamp:
    def __init__(self) -> None:
        vars(self).update(vars(torch), clamp=lambda tensor, **_: tensor)


class Denoiser(Workload):
    def inputs(self) -> Tensors:
        return super().inputs() | {"timesteps": 1000 * torch.rand(self.shapes["latent"][0])}

    def model(self, weights: Tensors, inputs: Tensors) -> tuple[list[Tensor], Callable[[], Tensor]]:
        wan = self.architecture == "wan_transformer"
        network = (diffusers.WanTransformer3DModel if wan else diffusers.UNet2DConditionModel)(
            **self.config
        )
        if self.lora_rank:
            import peft

            layers = sorted({name.partition(".lora_A")[0] for name in weights if ".lora_A" in name})
            network.add_adapter(
                peft.LoraConfig(r=self.lora_rank, lora_alpha=self.lora_rank, target_modules=layers)
            )
            for name, weight in network.named_parameters():
                weight.data = weights[name.replace(".base_layer", "").replace(".default", "")]
        else:
            network.load_state_dict(weights)
        if self.recompute:
            network.enable_gradient_checkpointing()
        latent, text, target = (inputs[name] for name in ("latent", "text", "target"))
        if not wan:
            latent, text, target = latent[:, :, 0], text[:, 0], target[:, :, 0]

        def loss() -> Tensor:
            return (
                (network(latent, inputs["timesteps"], text).sample.float() - target).square().mean()
            )

        return [weight for weight in network.parameters() if weight.requires_grad], loss


class Unified(Workload):
    """Two pictures to generate and two to describe. `shapes` has each one's `grid`."""

    def samples(self) -> list[list[Piece]]:
        def text(first: int, count: int, labels: int = 0) -> Piece:
            return Piece(Kind.TEXT, list(range(first, first + count)), labels=labels)

        grid = list(self.shapes["grid"])
        generated = [text(10, 64), Piece(Kind.TARGET, [1, 2], grid)]
        return 2 * [generated, [text(10, 16), Piece(Kind.VISION, [1, 2], grid), text(100, 64, 60)]]

    def inputs(self) -> Tensors:
        samples = self.samples()
        pieces = [piece for sample in samples for piece in sample]
        kinds = torch.cat([token_kinds(sample) for sample in samples])
        modes = {Kind.TEXT: 0, Kind.VISION: 1, Kind.TARGET: 2}
        ends = torch.tensor([len(piece) for piece in pieces]).cumsum(0)
        at = {kind: (kinds == kind).nonzero()[:, 0] for kind in Kind}
        return {
            "spans": torch.tensor(
                [[len(p), modes[p.kind], i == 0] for s in samples for i, p in enumerate(s)]
            ),
            "positions": torch.cat([positions_of(sample, True) for sample in samples], 1),
            "text_at": at[Kind.TEXT],
            "token_ids": torch.tensor([token for piece in pieces for token in piece.ids]),
            "vision_at": at[Kind.VISION],
            "vision": torch.randn(len(at[Kind.VISION]), self.config["hidden_size"]),
            "latent_at": at[Kind.TARGET],
            "latents": torch.randn(len(at[Kind.TARGET]), 48),
            "target": torch.randn(len(at[Kind.TARGET]), 48),
            "times": torch.rand(len(at[Kind.TARGET])),
            "cells": torch.cat([piece.cells() for piece in pieces if piece.kind == Kind.TARGET]),
            "labels": torch.tensor(
                [token for p in pieces for token in p.ids[len(p.ids) - p.labels :]]
            ),
            "predicted_at": torch.cat(
                [torch.arange(end - p.labels, end) - 1 for p, end in zip(pieces, ends, strict=True)]
            ),
        }

    def model(self, weights: Tensors, inputs: Tensors) -> tuple[list[Tensor], Callable[[], Tensor]]:
        plain, samples = PlainLance(self.config, weights), self.samples()

        def loss() -> Tensor:
            total = 0
            with torch.device(inputs["target"].device):
                for number, sample in enumerate(samples):
                    vision, latents, times, target = (
                        inputs[name].chunk(2)[number // 2]
                        for name in ("vision", "latents", "times", "target")
                    )
                    if number % 2 == 0:
                        hidden = plain.hidden(
                            sample, plain.embed(sample, vision[:0], latents, times)
                        )
                        total += (plain.velocity(sample, hidden).float() - target).square().mean()
                    else:
                        hidden = plain.hidden(
                            sample, plain.embed(sample, vision, latents[:0], times[:0])
                        )
                        total += plain.losses(sample, hidden, self.config["vocab_size"]).mean()
            return total / 2

        return trained(weights), loss


class Update(Workload):
    """Clipping, AdamW and the average. Its loss is the average's first value."""

    def peer(self, setup: Setup) -> Step:
        parameters = list(setup.load("weights").values())
        average = [weight.clone() for weight in parameters]
        for weight in parameters:
            weight.grad = weight.clone()
        optimizer = torch.optim.AdamW(parameters, LEARNING_RATE, weight_decay=0, fused=True)

        def update() -> None:
            torch.nn.utils.clip_grad_norm_(parameters, 1, foreach=True)
            optimizer.step()
            torch._foreach_lerp_(average, parameters, 0.1)

        chosen = setup.maybe_compile(update)

        def step() -> float:
            chosen()
            return float(average[0][0].item())

        return step


def autoencoder(
    title: str, name: str, config: dict[str, Any], clip: tuple[int, int, int]
) -> Workload:
    batch, frames, side = clip
    shapes: dict[str, tuple[int, ...]] = {"video": (batch, frames, side, side, 3)}
    if name != "dc_ae":
        shapes["noise"] = (batch, frames // 4 + 1, side // 8, side // 8, 16)
    return Autoencoder(title, name, config, shapes)


def model_workloads(real: bool) -> dict[str, Workload]:
    """At the published sizes, or at sizes for two cores."""

    def sized(small: Any, published: Any) -> Any:
        return published if real else small

    side = sized(64, 256)
    wan = {"base_dim": sized(32, 96)}
    hunyuan = sized({"block_out_channels": [32, 64, 128, 128]}, {})
    dc_ae = sized({"width_list": [32, 64, 128, 128, 256, 256], "latent_channels": 32}, {})
    flow = {f"{part}_energy_flow_hidden_size": sized(32, 128) for part in ("encoder", "decoder")}
    wf_vae = flow | {
        "base_channels": sized(48, 192),
        "latent_dim": 16,
        "norm_type": "layernorm",
        "t_interpolation": "trilinear",
    }
    transformer = sized(
        {
            "num_attention_heads": 6,
            "attention_head_dim": 64,
            "ffn_dim": 1536,
            "num_layers": 6,
            "text_dim": 512,
        },
        {"num_attention_heads": 12, "ffn_dim": 8960, "num_layers": 30},
    )
    latent = sized((2, 5, 16, 16, 16), (1, 5, 60, 104, 16))
    tokens = {"latent": latent, "target": latent, "text": sized((2, 64, 512), (1, 512, 4096))}
    unet = {
        "block_out_channels": sized([64, 128, 256, 256], [320, 640, 1280, 1280]),
        "cross_attention_dim": sized(256, 768),
        "attention_head_dim": sized(2, 8),
    }
    picture = (sized(2, 32), 1, 32, 32, 4)
    pictures = {
        "latent": picture,
        "target": picture,
        "text": (picture[0], 1, sized(64, 257), sized(256, 768)),
    }
    names = (
        "hidden_size",
        "intermediate_size",
        "num_hidden_layers",
        "num_attention_heads",
        "vocab_size",
        "mrope_section",
    )
    lance = dict(
        zip(
            names,
            sized(
                (256, 1024, 4, 4, 8192, [8, 12, 12]), (2048, 11008, 12, 16, 151936, [16, 24, 24])
            ),
            strict=True,
        )
    )
    lance |= {"num_key_value_heads": 2, "rope_theta": 1e6}
    return {
        "wan": autoencoder("Wan VAE", "wan", wan, (1, 17, side)),
        "wan-2": autoencoder("Wan VAE, batch 2", "wan", wan, (2, 17, side)),
        "hunyuan": autoencoder("HunyuanVideo VAE", "hunyuan", hunyuan, (1, 9, side)),
        "dc-ae": autoencoder("DC-AE", "dc_ae", dc_ae, (1, 8, side)),
        "wf-vae": autoencoder("WF-VAE", "wf_vae", wf_vae, (1, 17, side)),
        "transformer": Denoiser("Wan transformer", "wan_transformer", transformer, tokens, 0, real),
        "lora": Denoiser("Wan transformer, LoRA", "wan_transformer", transformer, tokens, 32, real),
        "unet": Denoiser("Stable Diffusion's UNet", "sd_unet", unet, pictures),
        "unified": Unified("Lance", "lance", lance, {"grid": sized((2, 16, 16), (2, 32, 32))}),
        "update": Update("Clip, AdamW and EMA", "tensors", {"count": 100, "size": 1_000_000}),
    }
