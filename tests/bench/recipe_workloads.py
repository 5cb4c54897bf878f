"""The steps that need a recipe, which step_bench.cc takes with the whole engine, on the CPU."""

import itertools
import json
from pathlib import Path
from typing import Any

import diffusers
import torch
from plain_gan import MicroBatch, PlainGan, gan_spec, patch_gan, seeded_lpips
from safetensors.torch import load_file, save_file
from workloads import LEARNING_RATE, Setup, Step, Workload


def engine_command(setup: Setup, spec: dict[str, Any], batch: dict[str, Any]) -> list[str | Path]:
    clips, *sizes, _ = batch["video"].shape
    spec["data"] |= {
        "clip": dict(zip(("frames", "height", "width"), sizes, strict=True)),
        "batch_size": clips,
    }
    (setup.folder / "job.json").write_text(json.dumps(spec))
    save_file(batch, setup.folder / "batch")
    return [
        setup.programs / "step_bench",
        setup.folder / "job.json",
        setup.folder / "batch",
        str(setup.threads),
    ]


def signed(pixels: torch.Tensor) -> torch.Tensor:
    return (pixels.permute(0, 4, 1, 2, 3) / 127.5 - 1).contiguous()


class Gan(Workload):
    def plain(self, folder: Path) -> PlainGan:
        torch.manual_seed(0)
        model = diffusers.AutoencoderKLWan(**self.config)
        # The two sides draw different noise, which a narrow posterior makes harmless.
        model.quant_conv.bias.data[model.config.z_dim :] = -25
        model.decoder.conv_out.weight.data *= 0.1
        discriminator = patch_gan(layers=4, width=64)
        perceptual, section = seeded_lpips("vgg", folder)
        spec = gan_spec(folder, model, discriminator, layers=4)
        spec["autoencoder"]["lpips"] = {"vgg": section}
        spec["autoencoder"]["loss"]["perceptual_weight"] = 1
        return PlainGan(model, discriminator, perceptual, spec)

    def command(self, setup: Setup) -> list[str | Path]:
        spec = self.plain(setup.folder).spec
        return engine_command(
            setup, spec, {"video": torch.randint(256, self.shapes["video"], dtype=torch.uint8)}
        )

    def peer(self, setup: Setup) -> Step:
        (setup.folder / "peer").mkdir(exist_ok=True)
        plain, numbers = self.plain(setup.folder / "peer"), itertools.count(1)
        if setup.compiled:
            for network in (
                plain.model.encoder,
                plain.model.decoder,
                plain.discriminator,
                plain.perceptual,
            ):
                network.compile()
        batch = MicroBatch(signed(load_file(setup.folder / "batch")["video"]))
        return lambda: plain.step(next(numbers), [batch])["loss"]


class WithLoss(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.net = diffusers.WanTransformer3DModel(**config)

    def forward(self, video: torch.Tensor, text: torch.Tensor) -> dict[str, torch.Tensor]:
        predicted = self.net(video.flip(-1), video.new_full(video.shape[:1], 500), text).sample
        return {"loss": (predicted - video).square().mean()}


class Exported(Workload):
    def command(self, setup: Setup) -> list[str | Path]:
        model = WithLoss(self.config)
        batch = {
            "video": torch.randint(256, self.shapes["video"], dtype=torch.uint8),
            "text": torch.randn(self.shapes["text"]),
        }
        program = torch.export.export(model, (signed(batch["video"]), batch["text"]))
        torch.export.save(program, setup.folder / "model.pt2")
        spec = {
            "output": "unused",
            "data": {"train": [{"path": "unused"}]},
            "exported": {"program": "model.pt2", "blocks": "net.blocks.*"},
            "optimizer": {"lr": LEARNING_RATE},
            "train": {"steps": 1000},
        }
        return engine_command(setup, spec, batch)

    def peer(self, setup: Setup) -> Step:
        model, batch = setup.maybe_compile(WithLoss(self.config)), load_file(setup.folder / "batch")
        optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, weight_decay=0, fused=True)

        def step() -> float:
            optimizer.zero_grad()
            loss = model(signed(batch["video"]), batch["text"])["loss"]
            loss.backward()
            optimizer.step()
            return float(loss.item())

        return step


def recipe_workloads() -> dict[str, Workload]:
    transformer = {"patch_size": (1, 4, 4), "in_channels": 3, "out_channels": 3, "text_dim": 64}
    transformer |= {
        "num_attention_heads": 4,
        "attention_head_dim": 64,
        "ffn_dim": 1024,
        "num_layers": 6,
    }
    return {
        "gan": Gan(
            "Wan VAE, batch 2, LPIPS, discriminator",
            "wan",
            {"base_dim": 32},
            {"video": (2, 17, 64, 64, 3)},
        ),
        "exported": Exported(
            "An exported Wan transformer",
            "exported",
            transformer,
            {"video": (2, 3, 48, 48, 3), "text": (2, 32, 64)},
        ),
    }
