"""Lance in plain PyTorch, one sample at a time and with a dense mask, as its rules are stated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


class Kind(IntEnum):
    TEXT = 0
    VISION = 1
    SOURCE = 2
    TARGET = 3


@dataclass
class Piece:
    """Text, or a grid of tokens between the two markers in `ids`."""

    kind: Kind
    ids: list[int]
    grid: list[int] = field(default_factory=lambda: [0, 0, 0])
    labels: int = 0

    def cells(self) -> Tensor:
        return torch.cartesian_prod(*map(torch.arange, self.grid))

    def __len__(self) -> int:
        return len(self.ids) + len(self.cells())


def token_kinds(sample: Sequence[Piece]) -> Tensor:
    """A picture's markers are text."""
    kinds: list[int] = []
    for piece in sample:
        inner = [piece.kind] * (len(piece) - 2)
        kinds += [Kind.TEXT] * len(piece) if piece.kind == Kind.TEXT else [0, *inner, 0]
    return torch.tensor(kinds)


def dense_mask(sample: Sequence[Piece]) -> Tensor:
    number = torch.cat([torch.full([len(piece)], i) for i, piece in enumerate(sample)])
    kind = torch.tensor([piece.kind for piece in sample])[number]
    together = number[:, None] == number
    earlier = torch.ones_like(together).tril()
    return (earlier | together & (kind != Kind.TEXT)) & (together | (kind != Kind.TARGET))


def positions_of(sample: Sequence[Piece], multimodal: bool) -> Tensor:
    """[3, tokens]"""
    spans, start, source = [], 0, None
    for piece in sample:
        if piece.kind == Kind.TEXT:
            own = torch.arange(len(piece))[:, None].repeat(1, 3)
        elif multimodal:
            cells = 1 + piece.cells() * torch.tensor([2, 1, 1])
            own = torch.cat([0 * cells[:1], cells, (cells.max() + 1).repeat(1, 3)])
        else:
            own = torch.zeros(len(piece), 3, dtype=torch.long)
        own += start
        start = int(own.max()) + 1
        if multimodal and piece.kind == Kind.VISION:
            own[:, 0] += 1000 - int(own[0, 0])
        if multimodal and piece.kind == Kind.SOURCE:
            source = own
        edits = piece.kind == Kind.TARGET and source is not None and len(source) == len(own)
        spans.append(source if edits else own)
    return torch.cat(spans).T


def angles(values: Tensor, width: int, base: float = 10000) -> Tensor:
    return values[..., None] * base ** -(torch.arange(width // 2) / (width // 2))


class PlainLance:
    def __init__(self, config: dict[str, Any], weights: dict[str, Tensor], detach: bool = False):
        self.config, self.weights, self.detach = config, weights, detach

    def linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(
            x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")
        )

    def norm(self, name: str, x: Tensor) -> Tensor:
        weight = self.weights.get(f"{name}.weight")
        return x if weight is None else functional.rms_norm(x, weight.shape, weight, 1e-6)

    def mlp(self, name: str, x: Tensor) -> Tensor:
        gate = functional.silu(self.linear(f"{name}.gate_proj", x))
        return self.linear(f"{name}.down_proj", gate * self.linear(f"{name}.up_proj", x))

    def embed(
        self, sample: Sequence[Piece], vision: Tensor, latents: Tensor, times: Tensor
    ) -> Tensor:
        table = self.weights["language_model.model.embed_tokens.weight"]
        kinds, width = token_kinds(sample), table.shape[1]
        x = torch.zeros(len(kinds), width)
        x[kinds == Kind.TEXT] = table[[token for piece in sample for token in piece.ids]]
        if "connector.fc1.weight" in self.weights:
            inner = functional.gelu(self.linear("connector.fc1", vision), approximate="tanh")
            vision = self.linear("connector.fc2", inner)
        x[kinds == Kind.VISION] = vision
        if self.detach:
            x = x.detach()
        cells = torch.cat([p.cells()[: None if p.kind >= Kind.SOURCE else 0] for p in sample])
        third = width // 3 - width // 3 % 2
        axes = map(angles, cells.T, (third, third, width - 2 * third))
        place = torch.cat([part for turn in axes for part in (turn.sin(), turn.cos())], 1)
        turn = angles(times, 256)
        time = self.linear("time_embedder.mlp.0", torch.cat([turn.cos(), turn.sin()], 1))
        time = self.linear("time_embedder.mlp.2", functional.silu(time))
        x[kinds >= Kind.SOURCE] = self.linear("vae2llm", latents) + time + place
        return x

    def hidden(self, sample: Sequence[Piece], x: Tensor) -> Tensor:
        generated = token_kinds(sample) >= Kind.SOURCE

        def route(layer: Callable[[str, Tensor], Tensor], name: str, x: Tensor) -> Tensor:
            understood = layer(name, x[~generated])
            result = understood.new_empty(len(x), *understood.shape[1:])
            result[~generated] = understood.detach() if self.detach else understood
            result[generated] = layer(f"{name}_moe_gen", x[generated])
            return result

        size = self.config["hidden_size"] // self.config["num_attention_heads"]
        section = self.config.get("mrope_section")
        turns = angles(positions_of(sample, bool(section)), size, self.config["rope_theta"])
        turn = turns[0]
        if section:
            turn = torch.cat([part[axis] for axis, part in enumerate(turns.split(section, 2))], 1)
        turn = turn.repeat(1, 2)[:, None]

        def heads(layer: str, name: str, x: Tensor) -> Tensor:
            x = route(self.linear, f"{layer}.self_attn.{name}_proj", x).unflatten(1, (-1, size))
            if name != "v":
                x = route(self.norm, f"{layer}.self_attn.{name}_norm", x)
                first, second = x.chunk(2, -1)
                x = x * turn.cos() + torch.cat([-second, first], -1) * turn.sin()
            return x.transpose(0, 1)[None]

        mask = dense_mask(sample)
        for number in range(self.config["num_hidden_layers"]):
            layer = f"language_model.model.layers.{number}"
            normed = route(self.norm, f"{layer}.input_layernorm", x)
            q, k, v = (heads(layer, name, normed) for name in "qkv")
            attended = functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)
            x = x + route(
                self.linear, f"{layer}.self_attn.o_proj", attended[0].transpose(0, 1).flatten(1)
            )
            x = x + route(
                self.mlp, f"{layer}.mlp", route(self.norm, f"{layer}.post_attention_layernorm", x)
            )
        return route(self.norm, "language_model.model.norm", x)

    def velocity(self, sample: Sequence[Piece], hidden: Tensor) -> Tensor:
        return self.linear("llm2vae", hidden[token_kinds(sample) >= Kind.SOURCE])

    def losses(self, sample: Sequence[Piece], hidden: Tensor, vocabulary: int) -> Tensor:
        """Of the answer, which ends a sample. A label outside the vocabulary has none."""
        last, count = sample[-1], sample[-1].labels
        labels = torch.tensor(last.ids[len(last.ids) - count :], dtype=torch.long)
        logits = self.linear("language_model.lm_head", hidden[len(hidden) - count - 1 : -1])
        labels[labels >= vocabulary] = -100
        return functional.cross_entropy(logits[:, :vocabulary], labels, reduction="none")
