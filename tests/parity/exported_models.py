"""Tiny modules that between them use all that the `exported` recipe supports."""

from dataclasses import dataclass, field

import diffusers
import torch
import transformers
from torch import nn
from torch.export import Dim
from torch.nn import functional


class Denoiser(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, video, sigma, context):
        noisy = torch.lerp(video, video.flip(-1), sigma.view(-1, 1, 1, 1, 1))
        return {"loss": functional.mse_loss(self.net(noisy, sigma * 10, context).sample, video)}


def wan():
    sizes = {"in_channels": 3, "out_channels": 3, "text_dim": 8, "freq_dim": 8, "ffn_dim": 16}
    return Denoiser(
        diffusers.WanTransformer3DModel(
            num_attention_heads=2, attention_head_dim=12, num_layers=2, rope_max_seq_len=16, **sizes
        )
    )


def unet():
    net = diffusers.UNet3DConditionModel(
        in_channels=3,
        out_channels=3,
        down_block_types=("CrossAttnDownBlock3D", "DownBlock3D"),
        up_block_types=("UpBlock3D", "UpBlock3D"),
        block_out_channels=(8, 8),
        layers_per_block=1,
        norm_num_groups=2,
        cross_attention_dim=8,
        attention_head_dim=4,
    )
    return Denoiser(net).eval()  # Its temporal layers always have dropout.


class Vae(nn.Module):
    """It streams the frames, so each submodule is called several times."""

    def __init__(self):
        super().__init__()
        self.net = diffusers.AutoencoderKLWan(
            base_dim=4, z_dim=2, dim_mult=[1, 2], num_res_blocks=1, temperal_downsample=[True]
        )

    def forward(self, video):
        posterior = self.net.encode(video).latent_dist
        decoded = self.net.decode(posterior.mode()).sample
        error = functional.mse_loss(decoded, video[:, :, : decoded.shape[2]])
        return {"loss": error + 1e-3 * posterior.kl().mean(), "error": error}


class Llama(nn.Module):
    """Its embedding is tied to its head, and its positions are computed in a no-grad region."""

    def __init__(self):
        super().__init__()
        sizes = {"vocab_size": 16, "hidden_size": 16, "intermediate_size": 16}
        config = transformers.LlamaConfig(
            num_hidden_layers=2,
            num_attention_heads=2,
            tie_word_embeddings=True,
            use_cache=False,
            **sizes,
        )
        self.net = transformers.LlamaForCausalLM(config)

    def forward(self, tokens):
        return {"loss": self.net(tokens, labels=tokens).loss}


def normalised(inputs, outputs):
    convolution = nn.Conv3d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.SiLU(inplace=True))


class Classifier(nn.Module):
    """Batch norm, a frozen layer, buffers of several types, constants, and the step."""

    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(normalised(3, 4), normalised(4, 4), normalised(4, 4))
        self.blocks[1][0].requires_grad_(False)
        self.blocks.to(memory_format=torch.channels_last_3d)
        self.head = nn.Linear(4, 5)
        self.unused = nn.Parameter(torch.ones(2))
        self.weights = torch.linspace(1, 2, 5)
        self.register_buffer("centre", torch.zeros(4, dtype=torch.float64))
        self.register_buffer("seen", torch.zeros(()), persistent=False)
        self.register_buffer("mask", torch.tensor([True, True, False, True, True]))

    def forward(self, video, label, step):
        features = self.blocks(self.blocks[2](self.blocks[0](video))[:, :3]).mean((2, 3, 4))
        with torch.no_grad():
            self.centre.mul_(0.9).add_(features.mean(0), alpha=0.1)
            self.seen = self.seen + 1
        logits = self.head(features - self.centre.float()) / (1 + 1 / (step + self.seen))
        logits = logits.masked_fill(~self.mask, torch.finfo(logits.dtype).min)
        return {
            "loss": functional.cross_entropy(logits, label, self.weights),
            "accuracy": (logits.argmax(1) == label).float().mean(),
            "frames": video.shape[2],
            "logits": logits,
        }


class InPlaceBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(6, 6)

    def forward(self, x):
        x *= 0.5
        out = torch.empty_like(x)
        mixed = self.linear(x.clone())
        out[..., 0::2] = mixed[..., :3].tanh()
        out[..., 1::2] = mixed[..., 3:] * torch.tensor([1.0, 2.0, 3.0], device=x.device)
        return out.view(x.shape)


class Tied(nn.Module):
    """Weights that blocks share, in-place changes across their edges, and arithmetic on sizes."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(3, 6)
        self.blocks = nn.ModuleList(InPlaceBlock() for _ in range(3))
        self.blocks[2].linear.weight = self.blocks[0].linear.weight

    def forward(self, video):
        clips, _, frames = video.shape[:3]
        x = self.embed(video.mul_(2).permute(0, 2, 3, 4, 1).reshape(clips * frames, -1, 3))
        for block in (*self.blocks, self.blocks[1]):
            x = block(x)
            x += torch.arange(x.shape[0], device=x.device).view(-1, 1, 1) / x.shape[0]
        decoded = (x @ self.embed.weight)[: (clips * frames + 1) // 2]
        bright = decoded[decoded > 0]
        return {"loss": (decoded - 1).square().mean() * frames**0.5 + bright.sum() * 1e-3}


class Autocast(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Linear(8, 8) for _ in range(3))

    def forward(self, video):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            x = self.blocks[0](video).tanh()
            with torch.autocast("cpu", enabled=False):
                x = self.blocks[1](x.float())
        with torch.no_grad(), torch.autocast("cpu", dtype=torch.bfloat16):
            target = self.blocks[2](video)
        return {"loss": (x - target).square().mean()}


class Gan(nn.Module):
    def __init__(self):
        super().__init__()
        self.generator = nn.Sequential(normalised(3, 4), nn.Conv3d(4, 3, 1))
        last = nn.utils.parametrizations.spectral_norm(nn.Conv3d(4, 2, 1))
        self.critic = nn.Sequential(normalised(3, 4), last)

    def forward(self, video):
        fake = self.generator(video)
        fooled = functional.softplus(-self.critic(fake)).mean()
        real = self.critic(video)
        caught = functional.softplus(-real).mean() + functional.softplus(self.critic(fake.detach()))
        return {
            "loss": functional.mse_loss(fake, video) + 0.5 * fooled,
            "critic_loss": caught.mean(),
            "real_logit": real.mean(),
        }


class RedrawingGan(Gan):
    """The generator runs again for the critic, so its buffers' last values serve that loss."""

    def forward(self, video):
        loss = functional.mse_loss(self.generator(video), video)
        return {"loss": loss, "critic_loss": self.critic(self.generator(video).detach()).mean()}


class MeasuredBlock(nn.Linear):
    def forward(self, x):
        y = super().forward(x)
        return y, (y - y.detach()).square().sum().sqrt()


class Measured(nn.Module):
    """Its blocks also return a metric, whose derivative is infinite."""

    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(MeasuredBlock(8, 8) for _ in range(3))

    def forward(self, video):
        x, first = self.blocks[0](video)
        x, second = self.blocks[1](x)
        _, third = self.blocks[2](x)
        return {"loss": x.square().mean(), "drift": first + second + third}


class Converting(nn.Module):
    """It changes a conversion's result in place, and then another one's source."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)

    def forward(self, video):
        x, y = self.linear(video), self.linear(video)
        tripled, kept = x.to(torch.bfloat16).mul_(3), y.to(torch.bfloat16)
        return {"loss": (x + tripled + kept + y.mul_(5)).square().mean()}


class Assorted(nn.Module):
    """Operators that the other modules do not use."""

    def __init__(self):
        super().__init__()
        self.bag, self.cell = nn.EmbeddingBag(16, 4), nn.RNNCell(4, 4)
        self.rectified = nn.RNNCell(4, 4, nonlinearity="relu")

    def forward(self, tokens):
        x = self.rectified(self.cell(self.bag(tokens)))
        square = torch.linalg.multi_dot([x.T, x, x.T, x]) + torch.eye(4)
        factor = torch.linalg.cholesky_ex(square).L
        slope = torch.gradient(factor, dim=1)[0]
        positive = torch._standard_gamma(x.detach() + 1).min() > 0
        return {
            "loss": torch.linalg.vecdot(slope, slope).mean() * positive,
            "shares": torch._sample_dirichlet(x.detach() + 1).sum(1).mean(),
        }


class Noisy(nn.Module):
    """Each block's gradient gives away the mask that its backward pass saw."""

    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.PReLU(), nn.Dropout(0.25)) for _ in range(2))

    def forward(self, video):
        first, second = (block(-torch.ones_like(video)) for block in self.blocks)
        noise = torch.randn_like(video)
        return {
            "loss": first.mean() + second.mean(),
            "kept": (first != 0).float().mean(),
            "agreement": ((first != 0) == (second != 0)).float().mean(),
            "deviation": noise.std(),
        }


@dataclass
class Case:
    build: object
    blocks: object
    inputs: tuple = ("video",)
    # Of the batches, which take turns: clips and frames.
    sizes: tuple = ((2, 5), (3, 3), (1, 7))
    parts: list = field(default_factory=list)

    def dynamic_shapes(self):
        if len(set(self.sizes)) == 1:
            return None
        free = {"video": {0: Dim.AUTO, 2: Dim.AUTO}, "step": None}
        return {name: free.get(name, {0: Dim.AUTO}) for name in self.inputs}


CONDITIONED = ("video", "sigma", "context")
LABELLED = ("video", "label", "step")
CRITIC = {"name": "critic", "parameters": "critic.*", "loss": "critic_loss"}
CASES = {
    "wan": Case(wan, "net.blocks.*", CONDITIONED),
    "unet": Case(unet, ["*.resnets.?", "*attentions.?"], CONDITIONED, sizes=((1, 2),) * 3),
    "vae": Case(Vae, ["net.encoder.down_blocks.*", "*.resnets.?"], sizes=((1, 5),) * 3),
    "llama": Case(Llama, "net.model.layers.*", ("tokens",)),
    "classifier": Case(Classifier, "blocks.*", LABELLED),
    "tied": Case(Tied, "blocks.*"),
    "autocast": Case(Autocast, "blocks.*"),
    "gan": Case(Gan, ["generator.*", "critic.*"], parts=[CRITIC]),
    "noisy": Case(Noisy, "blocks.*"),
}
# Each has a test of its own.
SPECIAL_CASES = {
    "redrawing": Case(RedrawingGan, [], parts=[CRITIC]),
    "measured": Case(Measured, "blocks.*"),
    "converting": Case(Converting, []),
    "assorted": Case(Assorted, [], ("tokens",), sizes=((2, 1),) * 3),
}
