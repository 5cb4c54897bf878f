"""WF-VAE and the video DC-AE in plain PyTorch, since diffusers has neither.

Each follows the names of its weights, and works on [B, C, T, H, W].
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional


class Plain:
    def __init__(self, weights: dict[str, Tensor]) -> None:
        self.weights = weights
        self.names = {name.rsplit(".", cut)[0] for name in weights for cut in range(9)}

    def parameters_of(self, name: str) -> tuple[Tensor, Tensor | None]:
        return self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")

    def each(self, name: str, layer: Callable[[str, Tensor], Tensor], x: Tensor) -> Tensor:
        number = 0
        while f"{name}.{number}" in self.names:
            x, number = layer(f"{name}.{number}", x), number + 1
        return x


def per_frame(layer: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return layer(x.transpose(1, 2).flatten(0, 1)).unflatten(0, (len(x), -1)).transpose(1, 2)


def haar(x: Tensor, in_time: bool = True) -> Tensor:
    if in_time:
        x = torch.cat([x[:, :, :1], x], 2)
    for axis in (4, 3, 2) if in_time else (3, 4):
        first, second = x.unflatten(axis, (-1, 2)).unbind(axis + 1)
        x = torch.cat([first + second, first - second], 1)
    return x * (0.3536 if in_time else 0.5)


def inverse_haar(x: Tensor, in_time: bool = True) -> Tensor:
    for axis in (2, 3, 4) if in_time else (4, 3):
        low, high = x.chunk(2, 1)
        x = torch.stack([low + high, low - high], axis + 1).flatten(axis, axis + 1)
    return x[:, :, 1:] * 0.3536 if in_time else x * 0.5


class WfVae(Plain):
    """With layer norms and trilinear upsampling, as WF-VAE-L has."""

    def conv(self, name: str, x: Tensor, halve: bool = False) -> Tensor:
        weight, bias = self.parameters_of(f"{name}.conv" if f"{name}.conv" in self.names else name)
        stride, padding = (2, 0) if halve else (1, weight.shape[-1] // 2)
        if halve:
            x = functional.pad(x, (0, 1, 0, 1))
        if weight.dim() == 4:
            return per_frame(lambda y: functional.conv2d(y, weight, bias, stride, padding), x)
        x = torch.cat([x[:, :, :1]] * (weight.shape[2] - 1) + [x], 2)
        return functional.conv3d(x, weight, bias, stride, (0, padding, padding))

    def norm(self, name: str, x: Tensor) -> Tensor:
        y = functional.layer_norm(
            x.movedim(1, -1), x.shape[1:2], *self.parameters_of(f"{name}.norm"), 1e-6
        )
        return y.movedim(-1, 1)

    def activated(self, norm: str, conv: str, x: Tensor) -> Tensor:
        return self.conv(conv, functional.silu(self.norm(norm, x)))

    def layer(self, name: str, x: Tensor) -> Tensor:
        if f"{name}.norm1" in self.names:
            y = self.activated(f"{name}.norm1", f"{name}.conv1", x)
            y = self.activated(f"{name}.norm2", f"{name}.conv2", y)
            return y + (self.conv(f"{name}.nin_shortcut", x) if x.shape != y.shape else x)
        if f"{name}.q" in self.names:
            y = self.norm(f"{name}.norm", x)
            qkv = (
                self.conv(f"{name}.{one}", y).flatten(3).movedim(1, -1).contiguous()
                for one in "qkv"
            )
            y = (
                functional.scaled_dot_product_attention(*qkv)
                .movedim(-1, 1)
                .unflatten(3, x.shape[3:])
            )
            return x + self.conv(f"{name}.proj_out", y)
        if f"{name}.weight" in self.names:
            return self.conv(name, x)
        if name.startswith("encoder"):
            return self.conv(f"{name}.conv", x, halve=True)
        if f"{name}.conv.weight" in self.names:
            return self.conv(f"{name}.conv", functional.interpolate(x, scale_factor=(1, 2, 2)))
        first = functional.interpolate(x[:, :, :1], scale_factor=(1, 2, 2), mode="trilinear")
        rest = functional.interpolate(x[:, :, 1:], scale_factor=2, mode="trilinear")
        return self.conv(f"{name}.conv", torch.cat([first, rest], 2))

    def encode(self, video: Tensor) -> Tensor:
        bands = haar(video)
        x = self.each("encoder.down1", self.layer, bands)
        for level, stage in ((1, "down2"), (2, "mid")):
            bands = haar(bands[:, :3], in_time=level == 2)
            x = torch.cat([x, self.conv(f"encoder.connect_l{level}", bands)], 1)
            x = self.each(f"encoder.{stage}", self.layer, x)
        return self.activated("encoder.norm_out", "encoder.conv_out", x)

    def decode(self, latent: Tensor) -> Tensor:
        def with_low_band(bands: Tensor, low: Tensor) -> Tensor:
            return torch.cat([bands[:, :3] + low, bands[:, 3:]], 1)

        flow = len(self.weights["decoder.connect_l2.0.norm1.norm.weight"])
        x = self.each("decoder.mid", self.layer, self.conv("decoder.conv_in", latent))
        low = inverse_haar(self.each("decoder.connect_l2", self.layer, x[:, -flow:]))
        x = self.each("decoder.up2", self.layer, x[:, :-flow])
        bands = with_low_band(self.each("decoder.connect_l1", self.layer, x[:, -flow:]), low)
        x = self.each(
            "decoder.layer", self.layer, self.each("decoder.up1", self.layer, x[:, :-flow])
        )
        x = self.activated("decoder.norm_out", "decoder.conv_out", x)
        return inverse_haar(with_low_band(x, inverse_haar(bands, in_time=False)))


class DcAe(Plain):
    """With six stages, of which the last two halve time too."""

    def conv(self, name: str, x: Tensor, stride: int | tuple[int, int, int] = 1) -> Tensor:
        weight, bias = self.parameters_of(f"{name}.conv" if f"{name}.conv" in self.names else name)
        y = functional.conv3d(
            x, weight, bias, stride, weight.shape[-1] // 2, 1, x.shape[1] // weight.shape[1]
        )
        return self.norm(f"{name}.norm", y) if f"{name}.norm" in self.names else y

    def norm(self, name: str, x: Tensor) -> Tensor:
        weight, bias = (
            self.weights[f"{name}.{one}"].view(-1, 1, 1, 1) for one in ("weight", "bias")
        )
        return (
            x * torch.rsqrt(x.float().square().mean(1, keepdim=True) + 1e-5).to(x.dtype) * weight
            + bias
        )

    def attentive(self, name: str, x: Tensor) -> Tensor:
        context, local = f"{name}.context_module.main", f"{name}.local_module.main"
        qkv = self.conv(f"{context}.qkv", x)
        near = self.conv(f"{context}.aggreg.0.1", self.conv(f"{context}.aggreg.0.0", qkv))
        query, key, value = torch.cat([qkv, near], 1).flatten(2).unflatten(1, (-1, 3, 32)).unbind(2)
        sums = functional.pad(value, (0, 0, 0, 1), value=1) @ key.relu().mT @ query.relu()
        attended = (
            (sums[:, :, :-1] / (sums[:, :, -1:] + 1e-15)).flatten(1, 2).unflatten(2, x.shape[2:])
        )
        x = x + self.conv(f"{context}.proj", attended)
        wide = functional.silu(self.conv(f"{local}.inverted_conv", x))
        value, gate = self.conv(f"{local}.depth_conv", wide).chunk(2, 1)
        return x + self.conv(f"{local}.point_conv", value * functional.silu(gate))

    def layer(self, name: str, x: Tensor) -> Tensor:
        if f"{name}.context_module" in self.names:
            return self.attentive(name, x)
        if f"{name}.main.conv1" in self.names:
            return x + self.conv(
                f"{name}.main.conv2", functional.silu(self.conv(f"{name}.main.conv1", x))
            )
        time = 2 if int(name.split(".")[2]) >= 3 else 1
        batch, _, frames, height, width = x.shape
        if name.startswith("encoder"):
            y = self.conv(f"{name}.main", x, (time, 2, 2))
            x = x.reshape(batch, -1, frames // time, time, height // 2, 2, width // 2, 2)
            return y + x.permute(0, 1, 3, 5, 7, 2, 4, 6).reshape(
                batch, y.shape[1], -1, *y.shape[2:]
            ).mean(2)
        y = self.conv(f"{name}.main.conv", functional.interpolate(x, scale_factor=(time, 2, 2)))
        x = x.repeat_interleave(y.shape[1] * time * 4 // x.shape[1], 1).unflatten(
            1, (-1, time, 2, 2)
        )
        return y + x.permute(0, 1, 5, 2, 6, 3, 7, 4).reshape(y.shape)

    def encode(self, video: Tensor) -> Tensor:
        x = self.conv("encoder.project_in", video)
        for stage in range(6):
            x = self.each(f"encoder.stages.{stage}.op_list", self.layer, x)
        y = self.conv("encoder.project_out.main.op_list.0", x)
        return y + x.unflatten(1, (y.shape[1], -1)).mean(2)

    def decode(self, latent: Tensor) -> Tensor:
        x = self.conv("decoder.project_in.main", latent)
        x = x + latent.repeat_interleave(x.shape[1] // latent.shape[1], 1)
        for stage in reversed(range(6)):
            x = self.each(f"decoder.stages.{stage}.op_list", self.layer, x)
        return self.conv(
            "decoder.project_out.op_list.2", self.norm("decoder.project_out.op_list.0", x).relu()
        )
