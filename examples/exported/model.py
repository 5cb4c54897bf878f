"""Writes model.pt2 and eval.pt2, which ../exported.yaml trains: a small masked autoencoder."""

from pathlib import Path

import torch
from torch import nn

from vtrain.exporting import export


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(4, width)
        self.conv = nn.Conv3d(width, width, 3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.conv(nn.functional.silu(self.norm(x)))


class Inpainter(nn.Module):
    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.embed = nn.Conv3d(3, width, (1, 4, 4), stride=(1, 4, 4))
        self.blocks = nn.Sequential(*(Block(width) for _ in range(4)))
        self.head = nn.ConvTranspose3d(width, 3, (1, 4, 4), stride=(1, 4, 4))

    def forward(self, video: torch.Tensor) -> dict[str, torch.Tensor]:
        patches = self.embed(video)
        kept = torch.rand_like(patches[:, :1]) > 0.5
        filled = self.head(self.blocks(patches * kept))
        loss = (filled - video).square().mean()
        return {"loss": loss, "psnr": 10 * (4 / loss).log10(), "sample": filled}


if __name__ == "__main__":
    here = Path(__file__).parent
    example = {"video": torch.zeros(2, 3, 9, 64, 64)}
    export(Inpainter(), example, here / "model.pt2", eval_path=here / "eval.pt2")
