"""Token ids against transformers and its libraries, and prompt cleaning against diffusers."""

# ruff: noqa: RUF001 (the look-alike characters are the point)

import html.entities
import importlib
import json
import random
import shutil
import subprocess
import unicodedata

import ftfy
import pytest
import sentencepiece
import tokenizers
from diffusers.pipelines.wan.pipeline_wan import prompt_clean
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer
from transformers.utils import sentencepiece_model_pb2_new

T5 = "google-t5/t5-small"
WORDS = [
    *("A", "cat", "walks", "slowly,", "the", "camera's", "close-up", "1080p", "3.14", "..."),
    *("Straße", "naïve", "e\u0301", "Ǆ", "ﬁne", "½", "™", "²", "İ", "\u1100\u1161\u11a8", "한국어"),
    *("一只猫在草地上", "，", "。", "ｶﾞ", "Ａ\u0301", "ｆｕｌｌ", "привет", "مرحبا", "क्षि", "น้ำ"),
    *("😀", "👩‍👩‍👧", "🇩🇪", "❤️", "𝒳", "\U000e0041", "\ufffd", "“quoted”", "it’s", "aaaaaaa"),
]
SPACES = [" "] * 8 + ["  ", "\t", "\n", "\r\n", "\xa0", "\u3000", "\u2028", "\u200b", "\ufeff"]
MARKS = ["</s>", "<pad>", "<unk>", "<extra_id_1>", "<extra_id_10>", "<extra_id_", "▁", "▁▁"]
CONTROLS = ["\0", "\x01", "\x1f", "\x7f", "\x85", "\x93", "\u0301", "\u200d", "\xad"]
ASSIGNED = [
    chr(code) for code in range(0x20000) if unicodedata.category(chr(code)) not in ("Cn", "Cs")
]


def awkward_texts(parts=(*WORDS, *SPACES, *MARKS, *CONTROLS), count=1500):
    draw = random.Random(0)
    texts = ["", *parts, " ".join(WORDS) * 20]
    for _ in range(count):
        pool = [*parts, *draw.choices(ASSIGNED, k=8)]
        texts.append("".join(draw.choices(pool, k=draw.randint(2, 14))))
    return texts


def probe(build, texts, *arguments):
    command = [build / "tests/text_probe", *map(str, arguments)]
    return json.loads(subprocess.check_output(command, input=json.dumps(texts).encode()))


def assert_same(texts, actual, expected):
    rows = zip(texts, actual, expected, strict=True)
    assert [ascii(row) for row in rows if row[1] != row[2]][:5] == []


def assert_like_transformers(build, file, tokenizer, texts, limit=512):
    ours = probe(build, texts, file, limit)
    assert_same(texts, ours["ids"], tokenizer(texts, truncation=True, max_length=limit).input_ids)
    assert ours["vocabulary_size"] == len(tokenizer)


@pytest.mark.parametrize("limit", [2, 7, 512])
def test_published_t5(build, limit):
    file = hf_hub_download(T5, "tokenizer.json")
    tokenizer = AutoTokenizer.from_pretrained(T5)
    assert_like_transformers(build, file, tokenizer, awkward_texts(), limit)


def test_t5_saved_again_on_every_character(build, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(T5)
    tokenizer.save_pretrained(tmp_path)
    texts = ["".join(ASSIGNED[i : i + 8]) for i in range(0, len(ASSIGNED), 8)]
    assert_like_transformers(build, tmp_path / "tokenizer.json", tokenizer, texts)


@pytest.mark.parametrize("settings", [{}, {"extra_ids": 5}])
def test_t5_with_only_its_sentencepiece_model(build, tmp_path, monkeypatch, settings):
    # sentencepiece's own schema module asks for a newer Protobuf than the environment has.
    converter = importlib.import_module("transformers.convert_slow_tokenizer")
    monkeypatch.setattr(converter, "import_protobuf", lambda: sentencepiece_model_pb2_new)
    file = shutil.copy(hf_hub_download(T5, "spiece.model"), tmp_path)
    config = {"tokenizer_class": "T5Tokenizer"} | settings
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    assert_like_transformers(build, file, AutoTokenizer.from_pretrained(tmp_path), awkward_texts())


@pytest.fixture(scope="module")
def multilingual(tmp_path_factory):
    """A SentencePiece model of UMT5's make: byte pieces, no character map, and `<unk>` at 3."""
    folder = tmp_path_factory.mktemp("multilingual")
    draw = random.Random(1)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(" ".join(draw.choices(WORDS[::2], k=9)) for _ in range(300)),
        model_prefix=folder / "spiece",
        vocab_size=400,
        hard_vocab_limit=False,
        byte_fallback=True,
        normalization_rule_name="identity",
        num_threads=1,
        minloglevel=2,
        **{"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3},
    )
    return folder / "spiece.model"


def test_byte_pieces_as_sentencepiece_gives_them(build, multilingual):
    model = sentencepiece.SentencePieceProcessor(str(multilingual))
    texts = [" ".join(text.split()) for text in awkward_texts([*WORDS, *SPACES]) if "▁" not in text]
    ours = probe(build, texts, multilingual, 100_000)["ids"]
    assert_same(texts, ours, model.encode(texts, add_eos=True))
    assert any(model.is_byte(token) for token in ours[-1])


def of_umt5s_make(file, byte_fallback):
    model = sentencepiece.SentencePieceProcessor(str(file))
    pieces = [(model.id_to_piece(i), model.get_score(i)) for i in range(len(model))]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, 3, byte_fallback))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Replace(Regex(" {2,}"), " ")])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 1)])
    tokenizer.add_special_tokens(["<pad>", "</s>", "<s>", "<unk>", "<extra_id_1>", "<extra_id_10>"])
    return tokenizer


@pytest.mark.parametrize("byte_fallback", [False, True])
def test_umt5s_make(build, tmp_path, multilingual, byte_fallback):
    file = tmp_path / "tokenizer.json"
    of_umt5s_make(multilingual, byte_fallback).save(str(file))
    (tmp_path / "config.json").write_text('{"model_type": "umt5"}')
    assert_like_transformers(build, file, AutoTokenizer.from_pretrained(tmp_path), awkward_texts())


def test_umt5s_make_as_a_wan_pipeline_loads_it(build, tmp_path, multilingual):
    """T5Tokenizer ignores the file's `unk_id`, and takes 2 whatever that is."""
    file = tmp_path / "tokenizer.json"
    of_umt5s_make(multilingual, False).save(str(file))
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "T5Tokenizer"}')
    texts = [prompt_clean(text) for text in awkward_texts([*WORDS, *SPACES])]
    theirs = AutoTokenizer.from_pretrained(tmp_path)(texts).input_ids
    expected = [[3 if token == 2 else token for token in ids] for ids in theirs]
    assert_same(texts, probe(build, texts, file, 100_000)["ids"], expected)


@pytest.mark.parametrize(
    ("steps", "metaspace"),
    [
        ([normalizers.NFKC(), normalizers.Strip()], {}),
        ([normalizers.NFC(), normalizers.Replace("...", "$1")], {"prepend_scheme": "never"}),
        ([normalizers.NFD(), normalizers.Replace(Regex(r"^\s+|\s+$"), "")], {"split": False}),
        ([normalizers.NFKD(), normalizers.Strip(right=False)], {"prepend_scheme": "first"}),
        (
            [normalizers.Strip(left=False), normalizers.Replace(Regex(" {2,}"), "▁")],
            {"prepend_scheme": "first"},
        ),
    ],
)
def test_other_stages(build, tmp_path, multilingual, steps, metaspace):
    tokenizer = of_umt5s_make(multilingual, True)
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(**metaspace)
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", None, [("<s>", 2), ("</s>", 1)]
    )
    tokenizer.add_tokens(
        [
            AddedToken("cat", single_word=True, normalized=False),
            AddedToken("walks", lstrip=True, normalized=False),
            AddedToken("ﬁne", rstrip=True, normalized=True),
        ]
    )
    tokenizer.enable_truncation(60, direction="left")
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    # The Unicode tables of `tokenizers` are older than ICU's, so rare characters are left out.
    draw = random.Random(2)
    texts = ["".join(draw.choices(WORDS + SPACES + MARKS, k=i % 14)) for i in range(1500)]
    ours = probe(build, texts, tmp_path / "tokenizer.json", 60)["ids"]
    assert_same(texts, ours, [tokenizer.encode(text).ids for text in texts])


def assert_cleaned_alike(build, monkeypatch, texts):
    """Allows only the repair of mojibake to differ, and only in a few texts."""
    ours = probe(build, texts, "clean")
    different = [
        text for text, clean in zip(texts, ours, strict=True) if clean != prompt_clean(text)
    ]
    assert len(different) <= 0.02 * len(texts)
    monkeypatch.setattr(ftfy, "fix_encoding", lambda text: text)
    assert_same(texts, ours, map(prompt_clean, texts))


def test_cleaning_awkward_text(build, monkeypatch):
    markup = ["<b>", "&amp;", "&amp;amp;", "&amp", "amp;", "&lt;", "&eacute;", "&EACUTE;", "&#"]
    markup += ["&#39;", "&#x2019;", "&#146", "&#59;", "&#0;", "&#xd800;", "&#99999999999;", "R&Dx"]
    markup += ["&notit;", "&nbsp;", "&rsquo;", "&#12a;", "\x1b[1;31m", "\x1b[?", "＆"]
    texts = awkward_texts([*WORDS, *SPACES, *CONTROLS, *markup * 2])
    assert_cleaned_alike(build, monkeypatch, texts)


def test_cleaning_every_character_and_name(build, monkeypatch):
    texts = [" x".join(ASSIGNED[i : i + 64]) for i in range(0, len(ASSIGNED), 64)]
    texts += [f"<a&#{code};b" for code in [*range(300), *range(0xFDCE, 0xFDF2), 0xFFFF, 0x10FFFE]]
    for name in [*html.entities.name2codepoint, "apos"]:
        texts += [f"a&{name};b", f"<a&{name};b", f"a&{name}x"]
        if name.islower() and f"{name.upper()};" not in html.entities.html5:
            texts.append(f"a&{name.upper()};b")
    assert_cleaned_alike(build, monkeypatch, texts)


def test_cleaning_differs_as_documented(build):
    texts = ["cafÃ©", "&check;"]
    assert [prompt_clean(text) for text in texts] == ["café", "✓"]
    assert probe(build, texts, "clean") == texts
