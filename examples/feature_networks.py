"""Exports the networks behind FID, FID-VID and FVD, each with its own resizing and scaling.

docs/scores.md says where the networks and their weights come from.
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional


def resized(pixels: Tensor, side: int) -> Tensor:
    """Of [N, 3, H, W] or [N, 3, T, H, W], as Pillow's bicubic filter resizes each frame."""
    planes = functional.interpolate(pixels.flatten(1, -3), side, mode="bicubic", antialias=True)
    return planes.clamp(0, 1).unflatten(1, pixels.shape[1:-2])


class Features(nn.Module):  # type: ignore[misc]
    """Gives the network `(pixels - mean) / deviation`, and averages what follows its features."""

    def __init__(self, network: nn.Module, side: int, mean: list[float], deviation: float) -> None:
        super().__init__()
        self.network, self.side, self.deviation = network, side, deviation
        self.register_buffer("mean", torch.tensor(mean))

    def forward(self, pixels: Tensor) -> Tensor:
        scaled = (resized(pixels, self.side).movedim(1, -1) - self.mean) / self.deviation
        features = self.network(scaled.movedim(-1, 1))
        if isinstance(features, list):  # pytorch-fid has one for each block that is asked for.
            features = features[-1]
        return features.flatten(2).mean(2) if features.dim() > 2 else features


def export(features: Features, shape: tuple[int, ...], path: Path | str) -> None:
    free = dict.fromkeys((0, len(shape) - 2, len(shape) - 1), torch.export.Dim.AUTO)
    program = torch.export.export(features.eval(), (torch.rand(shape),), dynamic_shapes=(free,))
    torch.export.save(program, path)


def export_fid(inception: nn.Module, path: Path | str) -> None:
    export(Features(inception, 299, [128 / 255], 128 / 255), (2, 3, 256, 256), path)


def export_fid_vid(resnet: nn.Module, path: Path | str, frames: int = 16) -> None:
    mean = [level / 255 for level in (114.7748, 107.7354, 99.4750)]
    export(Features(resnet, 112, mean, 1 / 255), (2, 3, frames, 256, 256), path)


def export_fvd(i3d: nn.Module, path: Path | str, frames: int = 16) -> None:
    export(Features(i3d, 224, [0.5], 0.5), (2, 3, frames, 256, 256), path)
