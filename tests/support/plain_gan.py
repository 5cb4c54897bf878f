"""The autoencoder's GAN training step, stated plainly in PyTorch, for tests and benchmarks.

It works as the research scripts do: the adaptive weight costs two more backward passes, and the
discriminator sees the reconstruction once for each network.
"""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import lpips
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional


def seeded_lpips(network: str, folder: Path) -> tuple[Any, dict[str, str]]:
    """The lpips package's module, with its own heads on a random trunk, and its part of a spec."""
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):  # It calls torchvision in an old way.
        module = lpips.LPIPS(net=network, pnet_rand=True, verbose=False).requires_grad_(False)
    trunk = {}
    for name, tensor in module.net.state_dict().items():
        if name.endswith("bias"):
            tensor.normal_(0, 0.1)
        trunk[f"features.{name.partition('.')[2]}"] = tensor
    save_file(trunk, folder / f"{network}.safetensors")
    heads = Path(lpips.__file__).parent / f"weights/v0.1/{network}.pth"
    return module, {"from": str(folder / f"{network}.safetensors"), "heads": str(heads)}


def patch_gan(layers: int, width: int, dropout: float | None = None) -> Any:
    modules = [nn.Conv3d(3, width, 3, 2, 1), nn.LeakyReLU(0.2)]
    channels = width
    for i in range(1, layers + 1):
        before, channels = channels, width * min(2**i, 8)
        stride = (2, 2, 2) if i == 1 else (1, 2, 2) if i < layers else 1
        modules += [nn.Conv3d(before, channels, 3, stride, 1, bias=False)]
        modules += [nn.BatchNorm3d(channels), nn.LeakyReLU(0.2)]
        modules += [] if dropout is None else [nn.Dropout(dropout)]
    network = nn.Sequential()
    network.add_module("main", nn.Sequential(*modules, nn.Conv3d(channels, 1, 3, 1, 1)))
    return network


class MicroBatch(NamedTuple):
    video: torch.Tensor  # [B, 3, T, H, W] in [-1, 1].
    noise: torch.Tensor | None = None  # The posterior's.
    mix: torch.Tensor | None = None  # The gradient penalty's.


def _adamw(parameters: list[torch.Tensor], settings: dict[str, Any]) -> Any:
    decay = settings.get("weight_decay", 0)
    return torch.optim.AdamW(parameters, settings["lr"], weight_decay=decay, fused=True)


@dataclass
class PlainGan:
    """Trains a diffusers AutoencoderKLWan. `spec` is the job's, with no default left out."""

    model: Any
    discriminator: Any
    perceptual: Any
    spec: dict[str, Any]
    running_means: dict[str, float] = field(default_factory=lambda: {"real": 0.0, "fake": 0.0})

    def __post_init__(self) -> None:
        self.weights = self.spec["autoencoder"]["loss"]
        self.options = self.spec["autoencoder"]["discriminator"]
        self.logvar = torch.tensor(float(self.weights["logvar"]))
        own = [self.logvar.requires_grad_()] if self.weights["learn_logvar"] else []
        self.optimizers = {
            "": _adamw([*self.model.parameters(), *own], self.spec["optimizer"]),
            "discriminator/": _adamw(self.discriminator.parameters(), self.options["optimizer"]),
        }

    def step(self, number: int, batches: list[MicroBatch]) -> dict[str, float]:
        """Returns the metrics under vtrain's names. The micro-batches must have one shape."""
        started = number >= self.options["start_step"]
        alternating = self.options["updates"] == "alternating"
        trains_discriminator = started and (not alternating or number % 2 == 0)
        trains_model = not (alternating and trains_discriminator)
        metrics: Counter[str] = Counter()
        for batch in batches:
            with torch.set_grad_enabled(trains_model):
                posterior, reconstruction = self._reconstruct(batch)
            losses: dict[str, torch.Tensor] = {}
            if trains_model:
                losses |= self._model_losses(batch.video, posterior, reconstruction, started)
                (losses["loss"] / len(batches)).backward()
            if trains_discriminator:
                losses |= self._discriminator_losses(batch, reconstruction.detach())
                (losses["discriminator/loss"] / len(batches)).backward()
            metrics.update({name: value.item() / len(batches) for name, value in losses.items()})
        result: dict[str, float] = dict(metrics)
        if trains_model:
            result |= self._update("", self.spec["optimizer"])
        if trains_discriminator:
            result |= self._update("discriminator/", self.options["optimizer"])
            decay = self.options.get("lecam_decay", 0.999)
            for side, mean in self.running_means.items():
                now = result[f"discriminator/logits_{side}"]
                self.running_means[side] = decay * mean + (1 - decay) * now
        return result

    def _update(self, prefix: str, settings: dict[str, Any]) -> dict[str, float]:
        optimizer = self.optimizers[prefix]
        limit = settings["clip_norm"] or float("inf")
        norm = nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], limit)
        optimizer.step()
        optimizer.zero_grad()
        return {f"{prefix}grad_norm": norm.item()}

    def _reconstruct(self, batch: MicroBatch) -> tuple[Any, torch.Tensor]:
        posterior = self.model.encode(batch.video).latent_dist
        noise = torch.randn_like(posterior.mean) if batch.noise is None else batch.noise
        # diffusers clamps its output, which training must not.
        with mock.patch("torch.clamp", lambda tensor, **_: tensor):
            return posterior, self.model.decode(posterior.mean + posterior.std * noise).sample

    def _model_losses(
        self, video: torch.Tensor, posterior: Any, reconstruction: torch.Tensor, judged: bool
    ) -> dict[str, torch.Tensor]:
        x, y = (clip.transpose(1, 2).flatten(0, 1) for clip in (video, reconstruction))
        error = (x - y).abs() if self.weights["pixel_error"] == "l1" else (x - y) ** 2
        losses = {"kl": posterior.kl().sum() / len(video)}
        if self.weights["perceptual_weight"]:
            distances = self.perceptual(x, y)
            error = error + self.weights["perceptual_weight"] * distances
            losses["perceptual"] = distances.mean()
        if self.weights["learn_logvar"]:
            losses["logvar"] = self.logvar
        losses["nll"] = (error / self.logvar.exp() + self.logvar).sum() / len(x)
        losses["loss"] = losses["nll"] + self.weights["kl_weight"] * losses["kl"]
        if not judged:
            return losses
        self.discriminator.requires_grad_(False)
        losses["adversarial"] = -self.discriminator(reconstruction).mean()
        self.discriminator.requires_grad_(True)
        weight = torch.tensor(self.options["weight"])
        if self.options["adaptive"]:
            last_layer = self.model.decoder.conv_out.weight
            of_nll, of_term = (
                torch.autograd.grad(losses[name], last_layer, retain_graph=True)[0].norm()
                for name in ("nll", "adversarial")
            )
            weight = weight * (of_nll / (of_term + 1e-4)).clamp(0, 1e4)
        losses["adversarial_weight"] = weight
        losses["loss"] = losses["loss"] + weight * losses["adversarial"]
        return losses

    def _discriminator_losses(
        self, batch: MicroBatch, reconstruction: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        real, fake = self.discriminator(batch.video), self.discriminator(reconstruction)
        losses = {"logits_real": real.mean(), "logits_fake": fake.mean()}
        if self.options["loss"] == "hinge":
            loss = (functional.relu(1 - real).mean() + functional.relu(1 + fake).mean()) / 2
        elif self.options["loss"] == "vanilla":
            loss = (functional.softplus(-real).mean() + functional.softplus(fake).mean()) / 2
        else:
            assert batch.mix is not None
            between = (batch.mix * batch.video + (1 - batch.mix) * reconstruction).requires_grad_()
            logits = self.discriminator(between)
            [slope] = torch.autograd.grad(logits.sum(), between, create_graph=True)
            losses["penalty"] = ((slope.flatten(1).norm(dim=1) - 1) ** 2).mean()
            loss = (fake.mean() - real.mean()) / 2 + 10 * losses["penalty"]
        if self.options["lecam_weight"]:
            above = functional.relu(real.mean() - self.running_means["fake"])
            below = functional.relu(self.running_means["real"] - fake.mean())
            losses["lecam"] = above**2 + below**2
            loss = loss + self.options["lecam_weight"] * losses["lecam"]
        losses["loss"] = self.options["loss_factor"] * loss
        return {f"discriminator/{name}": value for name, value in losses.items()}


def gan_spec(folder: Path, model: Any, discriminator: Any, layers: int) -> dict[str, Any]:
    """Saves both networks, and returns a spec that starts from them, at MindSpeed-MM's rates."""
    model.save_pretrained(folder / "model")
    save_file(discriminator.state_dict(), folder / "discriminator.safetensors")
    loss = {"pixel_error": "l1", "logvar": 0, "learn_logvar": False, "kl_weight": 1e-6}
    return {
        "output": "unused",
        "data": {"train": [{"path": "unused"}]},
        "autoencoder": {
            "model": {"from": "model"},
            "loss": {**loss, "perceptual_weight": 0},
            "discriminator": {
                "from": "discriminator.safetensors",
                "layers": layers,
                "width": discriminator.main[0].out_channels,
                "loss": "hinge",
                "loss_factor": 1,
                "lecam_weight": 0,
                "weight": 0.5,
                "adaptive": True,
                "updates": "simultaneous",
                "start_step": 1,
                "optimizer": {"lr": 1e-5, "clip_norm": 1},
            },
        },
        "optimizer": {"lr": 1e-5, "clip_norm": 1},
        "train": {"steps": 1000},
    }
