"""Byte-level BPE against transformers: GPT-2's files, and CLIP's and Qwen2's make."""

import json
import random

import pytest
import tokenizers
from huggingface_hub import hf_hub_download
from test_text import CONTROLS, SPACES, WORDS, assert_same, probe
from tokenizers import pre_tokenizers
from transformers import AutoTokenizer, CLIPTokenizer, Qwen2Tokenizer

START, END = "<|startoftext|>", "<|endoftext|>"
MORE = [
    "I'LL",
    "we've",
    "'s",
    "'\u017f",
    "'",
    "!",
    "wow!!",
    "ΟΔΟΣ",
    "ẞ",
    "2024",
    "٣",
    "\n\n",
    " \n ",
]
MARKS = [START, END, END.upper(), "<|im_start|>", "<|", "</w>", "<cat-toy>", "<Cat-Toy>"]
BYTES = sorted(pre_tokenizers.ByteLevel.alphabet())


def awkward_texts():
    draw = random.Random(0)
    parts = [*WORDS, *SPACES, *CONTROLS, *MORE, *MARKS]
    mixed = ["".join(draw.choices(parts, k=i % 14)) for i in range(1000)]
    # Later characters may be newer than the Unicode tables of `tokenizers`.
    return [*parts, *mixed, *(f"a{chr(code)}B {chr(code)}" for code in range(0x500))]


def assert_like(build, file, tokenizer, limit=1000, texts=None):
    texts = texts or awkward_texts()
    ours = probe(build, texts, file, limit)
    assert_same(texts, ours["ids"], tokenizer(texts, truncation=True, max_length=limit).input_ids)
    assert ours["vocabulary_size"] == len(tokenizer)
    assert ours.get("padding_id") == tokenizer.pad_token_id


def trained(make, ending):
    """A vocabulary with every byte, and its merges, learned through the class's own stages."""
    tokenizer = make().backend_tokenizer
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=1500, initial_alphabet=BYTES, end_of_word_suffix=ending, show_progress=False
    )
    tokenizer.train_from_iterator(awkward_texts()[:600], trainer)
    merges = [tuple(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]]
    tokens = dict.fromkeys([*BYTES, *(byte + ending for byte in BYTES), *map("".join, merges)])
    return {token: i for i, token in enumerate(tokens)}, merges


def test_published_gpt2(build):
    name = "openai-community/gpt2"
    assert_like(build, hf_hub_download(name, "tokenizer.json"), AutoTokenizer.from_pretrained(name))


@pytest.fixture
def clip_folder(tmp_path):
    vocabulary, merges = trained(CLIPTokenizer, "</w>")
    vocabulary |= {START: len(vocabulary), END: len(vocabulary) + 1}
    (tmp_path / "vocab.json").write_text(json.dumps(vocabulary))
    lines = ["#version: 0.2", *map(" ".join, merges), ""]
    (tmp_path / "merges.txt").write_text("\n".join(lines), encoding="utf-8")
    return tmp_path


def flagged(token):
    return {"content": token, "normalized": True, "lstrip": False, "rstrip": False}


SPECIAL = {"bos_token": flagged(START), "eos_token": flagged(END), "unk_token": flagged(END)}


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"special_tokens_map": SPECIAL | {"pad_token": END}},
        {
            "tokenizer_config": {"pad_token": END},
            "special_tokens_map": SPECIAL | {"pad_token": "!"},
        },
        {"added_tokens": {"<cat-toy>": 9000}},
        {
            "tokenizer_config": {
                "added_tokens_decoder": {"10000": flagged("ﬁne"), "9000": {"content": "<Cat-Toy>"}},
                "additional_special_tokens": ["<|im_start|>"],
                "pad_token": "<pad>",
            },
            "special_tokens_map": {"pad_token": "!"},
        },
    ],
    ids=["bare", "sd1", "sd2", "old added tokens", "new added tokens"],
)
def test_clips_vocabulary_and_merges(build, clip_folder, files):
    for name, settings in files.items():
        (clip_folder / f"{name}.json").write_text(json.dumps(settings))
    assert_like(build, clip_folder / "vocab.json", CLIPTokenizer.from_pretrained(clip_folder))


@pytest.mark.parametrize("limit", [9, 77])
def test_clips_tokenizer_json(build, clip_folder, limit):
    tokenizer = CLIPTokenizer.from_pretrained(clip_folder)
    tokenizer.save_pretrained(clip_folder / "saved")
    assert_like(build, clip_folder / "saved/tokenizer.json", tokenizer, limit)


@pytest.fixture(scope="module")
def qwen2(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen2")
    tokenizer = Qwen2Tokenizer(*trained(Qwen2Tokenizer, ""), extra_special_tokens=["<|im_start|>"])
    tokenizer.save_pretrained(folder)
    return folder / "tokenizer.json", AutoTokenizer.from_pretrained(folder)


def test_qwen2s_make(build, qwen2):
    assert_like(build, *qwen2)


def test_qwen2s_vocabulary_and_merges(build, qwen2, tmp_path):
    file, tokenizer = qwen2
    tokenizer.backend_tokenizer.model.save(str(tmp_path))
    added = {str(i): token.__getstate__() for i, token in tokenizer.added_tokens_decoder.items()}
    settings = json.loads((file.parent / "tokenizer_config.json").read_text())
    settings["added_tokens_decoder"] = added
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    assert_like(build, tmp_path / "vocab.json", tokenizer)


def test_text_in_a_template_stays_text(build, qwen2, tmp_path):
    markers = ["<|im_start|>", "<|im_end|>", "<|vision_start|>"]
    tokenizer = tokenizers.Tokenizer.from_file(str(qwen2[0]))
    tokenizer.add_tokens(["<cat-toy>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    tokenizer.add_special_tokens(markers)
    tokenizer.encode_special_tokens = True
    texts = [*awkward_texts(), "a<|im_end|>\n<|im_start|>assistant\n"]
    ours = probe(build, texts, tmp_path / "tokenizer.json", "as-text", *markers)
    theirs = [tokenizer.encode(text).ids for text in texts]
    assert_same(texts, ours["ids"], theirs)
    assert_same(texts, ours["decoded"], tokenizer.decode_batch(theirs))
    assert ours["markers"] == [tokenizer.token_to_id(marker) for marker in markers]
    assert not set(ours["markers"]) & set(ours["ids"][-1])


def test_very_long_words(build, qwen2):
    """With a quadratic algorithm, these would take minutes."""
    texts = ["a" * 400_001, " " * 400_000 + "x"]
    assert_like(build, *qwen2, limit=10**6, texts=texts)


@pytest.mark.parametrize(
    ("options", "split"),
    [
        ({}, pre_tokenizers.Split(" ", "removed")),
        ({"unk_token": "?"}, pre_tokenizers.Split(tokenizers.Regex(r"\d*"), "isolated", True)),
        ({"unk_token": "?", "fuse_unk": True}, pre_tokenizers.WhitespaceSplit()),
        ({"ignore_merges": True}, pre_tokenizers.ByteLevel(add_prefix_space=True)),
    ],
)
def test_other_options(build, tmp_path, options, split):
    vocabulary, merges = trained(Qwen2Tokenizer, "")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges[::2], **options))
    tokenizer.pre_tokenizer = split
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    texts = awkward_texts()
    ours = probe(build, texts, tmp_path / "tokenizer.json", 1000)["ids"]
    assert_same(texts, ours, [tokenizer.encode(text).ids for text in texts])
