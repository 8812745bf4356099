"""A GGUF file on the hub is judged by its header, before it is fetched."""

import pytest

from tests.hub.mock_hub import REPO
from tests.hub.user import DATA, NAME, gguf
from tests.models.formats import Format

STEM = "DeepSeek-V4-Flash-{}-AProjQ8-SExpQ8-OutQ8-chat-v2-imatrix"
SMALL, LARGE = STEM.format("IQ2XXS-w2Q2K"), STEM.format("Q4KExperts")
UNKNOWN = Format("", 199, 1, 1)
SPLIT = {"split.count": 2}
PARTS = [f"m-0000{part}-of-00002.gguf" for part in (1, 2)]
VOCABULARY = {"tokenizer.ggml.tokens": [f"token {number}" for number in range(30_000)]}


def test_ds4s_repository(hub, user):
    hub.files = {
        "DeepSeek-V4-Flash-DSpark-support.gguf": gguf("deepseek4-dspark"),
        "DeepSeek-V4-Flash-MTP-Q4K-Q8_0-F32.gguf": gguf("deepseek4_mtp_support"),
        f"{SMALL}.gguf": gguf("deepseek4"),
        f"{LARGE}.gguf": gguf("deepseek4", size=600),
    }
    assert user.fetch().stem == user.fetch(f"{REPO}:IQ2XXS").stem == SMALL
    assert user.fetch(f"{REPO}:Q4KExperts").stem == LARGE
    assert "no model with the quantization 'Q8_0'" in user.error(f"{REPO}:Q8_0")
    assert [name for name, _ in hub.downloads()] == [f"{SMALL}.gguf", f"{LARGE}.gguf"]
    assert {user.fetch(name, HF_HUB_OFFLINE="1").stem for name in user.cached_models()} == {SMALL, LARGE}


@pytest.mark.parametrize(
    "companion",
    [
        gguf(None, {"general.type": "imatrix"}),
        gguf("llama", {"general.type": "adapter"}),
        gguf("clip"),
        gguf("dflash"),
        gguf("qwen35", {"qwen35.nextn_predict_layers": 1}, "blk.4.nextn.eh_proj.weight"),
    ],
    ids=["imatrix", "adapter", "projector", "dflash", "mtp"],
)
@pytest.mark.parametrize("model", ["m-Q8_0-imatrix.gguf", "m-mtp-Q8_0.gguf", "mmproj-tuned-Q8_0.gguf"])
def test_a_name_decides_nothing(hub, user, companion, model):
    hub.files = {"a-Q4_K_M.gguf": companion, model: gguf("qwen35", {"qwen35.nextn_predict_layers": 1})}
    assert user.fetch().name == user.fetch(HF_HUB_OFFLINE="1").name == model
    assert hub.downloads() == [(model, None)]
    assert user.cached_models() == [f"{REPO}:Q8_0"]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({NAME: gguf("mamba", size=9_000_000)}, "'general.architecture' is 'mamba'"),
        ({NAME: gguf(keys=VOCABULARY, format=UNKNOWN, size=9_000_000)}, "the unknown type 199"),
        ({PARTS[0]: gguf(keys=SPLIT), PARTS[1]: gguf(None, SPLIT, format=UNKNOWN)}, "the unknown type 199"),
        ({NAME: b"<html>"}, "not a GGUF file"),
    ],
)
def test_an_unsupported_file_is_refused_unfetched(hub, user, files, words):
    hub.files = files
    assert words in user.error()
    assert hub.downloads() == []
    assert max(int(span.split("-")[1]) for _, span in hub.peeks()) < 3_000_000


@pytest.mark.parametrize("faults", [["cut", 503, "cut"], ["whole", "whole"], ["cut", "whole"]])
def test_a_long_header_survives_a_bad_connection(hub, user, faults):
    hub.files, hub.header_faults = {NAME: gguf("mamba", VOCABULARY, size=4_000_000)}, list(faults)
    assert "'mamba'" in user.error()
    assert hub.header_faults == []


def test_a_cached_header_is_not_asked_for_again(hub, user):
    user.fetch()
    hub.commit = "b" * 40
    hub.requests.clear()
    assert user.fetch().read_bytes() == DATA
    assert hub.file_requests() == []
