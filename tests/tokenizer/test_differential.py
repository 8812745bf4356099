"""iskra and the `tokenizers` library give the same tokens for random text."""

import json

import pytest

from tests.tokenizer import trained
from tests.tokenizer.harness import assert_same_tokens, random_texts, tokenize, write_folder, write_gguf
from tests.tokenizer.trained import FALLBACK, REPLACE, encode

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SYMBOLS, THREE_DIGITS = r" ?[^\s\p{L}\p{N}]+", r"\p{N}{1,3}"
LLAMA3 = rf"{CONTRACTION}|{LEAD}\p{{L}}+|{THREE_DIGITS}|{SYMBOLS}[\r\n]*|{SPACES}"
QWEN2 = LLAMA3.replace("{1,3}", "")
QWEN35 = QWEN2.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
GPT4O = (
    rf"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTION}?"
    rf"|{THREE_DIGITS}|{SYMBOLS}[\r\n/]*|{SPACES}"
)
TEKKEN = GPT4O.replace(f"{CONTRACTION}?", "").replace("{1,3}", "")
DEEPSEEK = (
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|{SPACES}"
).replace(r"\r\n", "\r\n")


def steps(*pre_tokenizers):
    return {"type": "Sequence", "pretokenizers": pre_tokenizers}


def byte_level(prefix=False, splits=True):
    return {"type": "ByteLevel", "add_prefix_space": prefix, "trim_offsets": False, "use_regex": splits}


def split_bytes(*patterns, behavior="Isolated", invert=False):
    split = {"type": "Split", "behavior": behavior, "invert": invert}
    return steps(*(split | {"pattern": {"Regex": pattern}} for pattern in patterns), byte_level(splits=False))


def digits_then_bytes(individual):
    return steps({"type": "Digits", "individual_digits": individual}, byte_level())


def metaspace(scheme, split):
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": split}


NFC = {"type": "NFC"}
NO_STEPS = {"type": "Sequence", "normalizers": []}
PREPEND = {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, REPLACE]}
# Name: normalizer, pre-tokenizer, options of the model. These names are also GGUF's.
GGUF_FORMS = {
    "gpt-2": (None, byte_level(), {}),
    "llama-bpe": (None, split_bytes(LLAMA3), {"ignore_merges": True}),
    "qwen2": (NFC, split_bytes(QWEN2), {}),
    "qwen35": (NFC, split_bytes(QWEN35), {}),
    "smollm": (None, digits_then_bytes(individual=True), {}),
    "tekken": (None, split_bytes(TEKKEN), {"ignore_merges": True}),
    "gpt-4o": (None, split_bytes(GPT4O), {}),
    "joyai-llm": (NO_STEPS, split_bytes(THREE_DIGITS, "[一-龥぀-ゟ゠-ヿ]+", DEEPSEEK), {}),
}
FORMS = {
    **GGUF_FORMS,
    "bytes-prefix": (None, byte_level(prefix=True), {}),
    "bytes-digit-runs": (None, digits_then_bytes(individual=False), {}),
    "bytes-inverted": (None, split_bytes(LLAMA3, behavior="Removed", invert=True), {}),
    "prepend": (PREPEND, None, FALLBACK),
    "replace": (REPLACE, None, FALLBACK),
    "metaspace-first": (None, metaspace("first", split=False), FALLBACK),
    "metaspace-always": (NFC, metaspace("always", split=True), FALLBACK),
    "metaspace-never": (None, metaspace("never", split=True), {"unk_token": "<unk>"}),
    "metaspace-fused": (None, metaspace("always", split=False), {"unk_token": "<unk>", "fuse_unk": True}),
    "metaspace-dropped": (None, metaspace("always", split=False), {}),
}
SPECIAL = {text: {"special": True} for text in ("<unk>", "<s>", "<|end|>")}
ADDED = {text: {} for text in ("<think>", "<think>x", "\t\t")}
STRIPPING = {"<left>": {"special": True, "lstrip": True}, "<right>": {"special": True, "rstrip": True}}
TEXTS = random_texts(seed=1, count=600, extra=["<s>", "<|end|>", *ADDED, *STRIPPING])


def describe(form, added=SPECIAL | ADDED):
    normalizer, pre_tokenizer, options = FORMS[form]
    if "ByteLevel" in str(pre_tokenizer):
        tokens, merges = trained.byte_vocabulary()
    elif form == "prepend":  # It keeps inside words, as Llama 2 does. The others get tokens across spaces.
        tokens, merges = trained.character_vocabulary("▁*[^▁]+")
    else:
        tokens, merges = trained.character_vocabulary()
    fallback = trained.BYTE_TOKENS if options.get("byte_fallback") else []
    described = trained.describe([*SPECIAL, *tokens, *fallback], merges, added, **options)
    return described | {"normalizer": normalizer, "pre_tokenizer": pre_tokenizer}


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("form", FORMS)
def test_tokenizer_json(form, version, tmp_path):
    described = describe(form, SPECIAL | ADDED | STRIPPING)
    described["post_processor"] = trained.opening_with("<s>", 1)
    saved = described if version == "1.0" else json.loads(trained.in_library(described).to_str())
    assert saved["version"] == version
    write_folder(tmp_path, saved)
    assert_same_tokens(TEXTS, tokenize(tmp_path, TEXTS, "parse_special").tokens, encode(described, TEXTS))
    expected = encode(described, TEXTS, add_special=True, parse_special=False)
    assert_same_tokens(TEXTS, tokenize(tmp_path, TEXTS, "add_special").tokens, expected)


@pytest.mark.parametrize(
    ("architecture", "name", "form"),
    [
        *(("llama", form, form) for form in GGUF_FORMS),
        ("llama", "pixtral", "tekken"),
        ("qwen35", "qwen2", "qwen35"),
        ("qwen35moe", "qwen2", "qwen35"),
    ],
)
def test_gguf(architecture, name, form, tmp_path):
    described = describe(form)
    tokens = trained.tokens_of(described)
    path = write_gguf(
        tmp_path / "vocabulary.gguf",
        architecture,
        model="gpt2",
        pre=name,
        tokens=tokens,
        token_type=[3 if text in SPECIAL else 4 if text in ADDED else 1 for text in tokens],
        merges=[" ".join(pair) for pair in described["model"]["merges"]],
    )
    assert_same_tokens(TEXTS, tokenize(path, TEXTS, "parse_special").tokens, encode(described, TEXTS))


# The model's type, the tokenizer's class, the form in the file, and the form that counts.
BY_MODEL_TYPE = [
    ("qwen3_5", "Qwen2Tokenizer", "qwen2", "qwen35"),
    ("qwen3_5", None, "qwen2", "qwen35"),
    ("qwen3_5_text", "Qwen2Tokenizer", "qwen2", "qwen35"),
    ("qwen3_5_moe", "TokenizersBackend", "qwen2", "qwen35"),
    ("qwen3_5_moe_text", "Qwen2TokenizerFast", "llama-bpe", "qwen35"),
    ("qwen2", "LlamaTokenizerFast", "gpt-2", "qwen2"),
    ("qwen3", None, "qwen35", "qwen2"),
    ("qwen3", "Qwen3_5Tokenizer", "qwen2", "qwen35"),
    ("qwen3_moe", "Qwen2TokenizerFast", "bytes-prefix", "qwen2"),
    ("qwen3", "PreTrainedTokenizerFast", "llama-bpe", "llama-bpe"),
    ("llama", "PreTrainedTokenizerFast", "qwen35", "qwen35"),
]


@pytest.mark.parametrize(("model_type", "tokenizer_class", "saved", "form"), BY_MODEL_TYPE)
def test_the_models_type_outranks_the_saved_pattern(model_type, tokenizer_class, saved, form, tmp_path):
    configs = {"config": {"model_type": model_type}, "tokenizer_config": {"tokenizer_class": tokenizer_class}}
    write_folder(tmp_path, describe(saved), **configs)
    expected = encode(describe(form), TEXTS)
    assert_same_tokens(TEXTS, tokenize(tmp_path, TEXTS, "parse_special").tokens, expected)


def test_smollm2(smollm2):
    described = json.loads((smollm2 / "tokenizer.json").read_bytes())
    texts = random_texts(seed=3, count=3000, extra=["<|im_start|>", "<|im_end|>", "<|im_", "<repo_name>"])
    result = tokenize(smollm2, texts, "add_special", "parse_special")
    expected = encode(described, texts, add_special=True)
    assert_same_tokens(texts, result.tokens, expected)
    compiled = trained.in_library(described).compile()
    decoded = [text.decode(errors="replace") for text in result.decoded]
    assert decoded == [compiled.decode(tokens, skip_special_tokens=False) for tokens in expected]
    assert (result.bos, result.eos) == (1, 2)
    assert {0, 2} <= set(result.ends)
