"""Lance against transformers' Qwen models, and its routing against a plain statement of it."""

import json
import subprocess
from dataclasses import asdict

import pytest
import tokenizers
import torch
import transformers
from model_checks import assert_agree, noise, seeded_weight
from plain_lance import Kind, Piece, PlainLance, dense_mask, positions_of, token_kinds
from safetensors.torch import load_file, save_file
from tiny_lance import BACKBONE, ROPE, qwen_tokenizer, qwen_vl, randomise, tower_tokens

VOCABULARY, FEATURES = 390, 12
LATENTS = {"latent_channels": 3, "latent_patch_size": [1, 2, 2]}
MARKERS = ["<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>"]


def text(*ids, labels=0):
    return Piece(Kind.TEXT, list(ids), labels=labels)


def picture(kind, *grid):
    return Piece(kind, [7, 8], list(grid))


# A caption with a label outside the vocabulary, a video, plain text, and two edits.
PACK = [
    [text(1, 2, 3), picture(Kind.VISION, 2, 3, 4), text(4, 5, 395, 6, 9, labels=4)],
    [text(10, 11), picture(Kind.TARGET, 2, 2, 3)],
    [text(12, 13, 14, labels=2)],
    *(
        [
            text(15),
            picture(Kind.VISION, 1, 2, 1),
            picture(Kind.SOURCE, 1, 3, 2),
            text(16, 17),
            target,
        ]
        for target in (picture(Kind.TARGET, 1, 3, 2), picture(Kind.TARGET, 1, 1, 2))
    ),
]


@pytest.fixture
def probe(build, tmp_path):
    def run(verb, weights=None, inputs=None, **request):
        (tmp_path / "request").write_text(json.dumps(request))
        for name, tensors in {"weights": weights or {}, "inputs": inputs or {}}.items():
            save_file(
                {k: v.detach().clone().contiguous() for k, v in tensors.items()}, tmp_path / name
            )
        printed = subprocess.check_output([build / "tests/lance_probe", verb], cwd=tmp_path)
        if printed:
            return json.loads(printed)
        return {name: tensor.clone() for name, tensor in load_file(tmp_path / "result").items()}

    return run


def seeded_weights(probe, config):
    shapes = probe("shapes", config=config, tower={})
    return {
        name: seeded_weight(name, shape)
        for name, shape in shapes.items()
        if not name.startswith("vit_model.")
    }


def pictures_of(number, width):
    kinds = token_kinds(PACK[number])
    latents = int((kinds >= Kind.SOURCE).sum())
    return {
        "vision": noise(f"vision {number}", (int((kinds == Kind.VISION).sum()), width)).float(),
        "latents": noise(f"latents {number}", (latents, FEATURES)).float(),
        "times": noise(f"times {number}", (latents,)).float().sigmoid(),
    }


def run_pack(probe, config, weights, fresh=None, **request):
    pictures = [pictures_of(i, config.get("vision_width", 32)) for i in range(len(PACK))]
    inputs = {name: torch.cat([one[name] for one in pictures]) for name in pictures[0]}
    samples = [[asdict(piece) for piece in sample] for sample in PACK]
    request |= {"config": config, "samples": samples, "vocabulary": VOCABULARY}
    return probe("pack", weights, inputs | (fresh or {}), **request)


def run_each_alone(plain, backbone):
    results = []
    for number, sample in enumerate(PACK):
        pictures = pictures_of(number, plain.config.get("vision_width", 32))
        hidden = backbone(sample, plain.embed(sample, **pictures))
        results.append(
            (hidden, plain.velocity(sample, hidden), plain.losses(sample, hidden, VOCABULARY))
        )
    hidden, velocity, losses = map(torch.cat, zip(*results, strict=True))
    (losses.sum() + velocity.square().sum()).backward()
    return {"hidden": hidden, "velocity": velocity, "losses": losses}


def gradients(weights):
    return {
        f"gradient/{name}": torch.zeros_like(one) if one.grad is None else one.grad
        for name, one in weights.items()
    }


def qwen(family):
    if family == "Qwen2_5_VL":
        return qwen_vl()
    torch.manual_seed(0)
    own = {"head_dim": 24} if family == "Qwen3" else {"tie_word_embeddings": True}
    config = getattr(transformers, f"{family}Config")(**BACKBONE, **own)
    return randomise(getattr(transformers, f"{family}ForCausalLM")(config))


@pytest.mark.parametrize("family", ["Qwen2", "Qwen3", "Qwen2_5_VL"])
def test_with_equal_experts_the_backbone_is_qwens(probe, tmp_path, family):
    model, multimodal = qwen(family), family == "Qwen2_5_VL"
    model.save_pretrained(tmp_path / "saved")
    config = json.loads((tmp_path / "saved/config.json").read_text())
    config |= LATENTS | {"qk_norm": family == "Qwen3"}
    fresh = {n: w for n, w in seeded_weights(probe, config).items() if "language_model" not in n}
    ours = run_pack(probe, config, load_file(tmp_path / "saved/model.safetensors"), fresh)

    decoder = model.model.language_model if multimodal else model.model
    weights = {f"language_model.model.{name}": one for name, one in decoder.named_parameters()}
    weights["language_model.lm_head.weight"] = (
        model.lm_head.weight.detach().clone().requires_grad_()
    )
    weights |= {name: one.requires_grad_() for name, one in fresh.items()}

    def backbone(sample, x):
        places = positions_of(sample, multimodal)
        mask = torch.where(dense_mask(sample), 0, -torch.inf)[None, None]
        places = places[:, None] if multimodal else places[:1]
        return decoder(
            inputs_embeds=x[None], attention_mask=mask, position_ids=places
        ).last_hidden_state[0]

    expected = run_each_alone(PlainLance({}, weights), backbone) | gradients(weights)
    # One weight serves both kinds of token there, so its gradient is the sum of the experts'.
    for name in [name for name in ours if "_moe_gen" in name]:
        ours[name.replace("_moe_gen", "")] += ours.pop(name)
    del ours["positions"]
    assert_agree(ours, expected)


@pytest.mark.parametrize(
    ("changes", "detach"),
    [
        ({}, False),
        ({"mrope_section": [2, 3, 3], "vision_width": 10}, False),
        ({"qk_norm": False}, True),
    ],
    ids=["plain rope", "multimodal rope and a connector", "detached"],
)
def test_unequal_experts_are_routed_by_the_kind_of_token(probe, changes, detach):
    config = BACKBONE | LATENTS | {"rope_theta": ROPE["rope_theta"]} | changes
    weights = {name: one.requires_grad_() for name, one in seeded_weights(probe, config).items()}
    ours = run_pack(probe, config, weights, detach=detach)
    places = [positions_of(sample, "mrope_section" in config) for sample in PACK]
    assert ours.pop("positions").equal(torch.cat(places, 1))
    plain = PlainLance(config, weights, detach)
    assert_agree(ours, run_each_alone(plain, plain.hidden) | gradients(weights))


def test_positions_are_qwen_vls_but_for_the_time_of_what_is_seen(probe):
    config = BACKBONE | LATENTS | {"multimodal_rope": True}
    ours = run_pack(probe, config, seeded_weights(probe, config))["positions"]
    model = qwen_vl().model
    for sample, places in zip(
        PACK[:2], ours.split([len(token_kinds(s)) for s in PACK], 1), strict=False
    ):
        visual = (token_kinds(sample) != Kind.TEXT)[None]
        grid = torch.tensor([sample[1].grid]) * torch.tensor([1, 2, 2])
        theirs = model.get_rope_index(visual.long(), 2 * visual.int(), video_grid_thw=grid)[0][:, 0]
        if sample[1].kind == Kind.VISION:
            first = len(sample[0])
            theirs[0, first : first + len(sample[1])] += 1000 - first
        assert places.equal(theirs)


@pytest.mark.parametrize(
    ("shape", "changes"),
    [
        ((1, 32, 32), {}),
        ((5, 40, 24), {}),
        ((2, 8, 56), {"window_size": 24, "fullatt_block_indexes": [0]}),
    ],
    ids=["an image", "windows that are not filled", "less than a window high"],
)
def test_the_tower_is_qwen_vls(probe, real_clips, shape, changes):
    model, [pixels] = qwen_vl(**changes), real_clips(1, *shape)
    ours = probe("tower", model.state_dict(), {"pixels": pixels}, config=model.config.to_dict())[
        "tokens"
    ]
    assert ours.shape[:3] == ((shape[0] + 1) // 2, shape[1] // 8, shape[2] // 8)
    assert_agree({"tokens": ours.flatten(0, 2)}, {"tokens": tower_tokens(model, pixels)})


def test_the_defaults_are_twice_qwen_vl_3b(probe):
    sizes = {"hidden_size": 2048, "intermediate_size": 11008, "num_hidden_layers": 36}
    sizes |= {"vocab_size": 151936, "num_attention_heads": 16, "num_key_value_heads": 2}
    tower = {"hidden_size": 1280, "out_hidden_size": 2048}
    with torch.device("meta"):
        model = transformers.Qwen2_5_VLModel(
            transformers.Qwen2_5_VLConfig(text_config=sizes, vision_config=tower)
        )
    ours = probe("shapes", config={"qk_norm": False}, tower={})
    for name, tensor in model.state_dict().items():
        own = name.replace("language_model.", "language_model.model.")
        assert ours.pop(own.replace("visual.", "vit_model.")) == list(tensor.shape)
    assert sum("_moe_gen" in name for name in ours) == 36 * 12 + 1
    assert {
        name: shape for name, shape in ours.items() if "_moe_gen" not in name and "bias" not in name
    } == {
        "language_model.lm_head.weight": [151936, 2048],
        "vae2llm.weight": [2048, 48],
        "llm2vae.weight": [48, 2048],
        "time_embedder.mlp.0.weight": [2048, 256],
        "time_embedder.mlp.2.weight": [2048, 2048],
    }


def test_a_conversations_ids_are_those_of_its_chatml(probe, tmp_path):
    qwen_tokenizer().save_pretrained(tmp_path)
    tokenizer = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    tokenizer.add_special_tokens(MARKERS)
    grid, slot = [1, 2, 2], "<|vision_start|><|vision_end|>"
    # A search for the assistant's turn would find this one.
    trap = "\nassistant\nthe red top, 猫"
    conversations = [
        {"system": "Tell.", "vision": grid, "text": trap, "answer": "blue bottom"},
        {"system": "", "text": trap, "target": grid},
        {"system": "Change", "vision": grid, "source": grid, "text": "", "target": grid},
        {"system": "s", "text": "<|im_end|>", "answer": "<|im_start|>"},
    ]
    *usual, hostile = probe("chat", conversations=conversations)
    for one, pieces in zip(conversations, usual, strict=False):
        user = slot * len(one.keys() & {"vision", "source"}) + one["text"]
        answer = f"{one['answer']}<|im_end|>" if "answer" in one else ""
        turns = f"system\n{one['system']}<|im_end|>\n<|im_start|>user\n{user}<|im_end|>\n"
        whole = f"<|im_start|>{turns}<|im_start|>assistant\n{answer or slot}"
        assert [token for piece in pieces for token in piece["ids"]] == tokenizer.encode(whole).ids
        assert sum(piece["labels"] for piece in pieces) == len(tokenizer.encode(answer).ids)
    [piece] = hostile
    assert [piece["ids"].count(tokenizer.token_to_id(marker)) for marker in MARKERS] == [3, 3, 0, 0]
