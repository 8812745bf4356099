"""Which file drafts: beside the model, in --models-dir and on the hub."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.hub.mock_hub import REPO, running_hub
from tests.models.drafters import DRAFTERS, drafter_parameters, write_drafter_folder, write_random_drafter
from tests.models.gguf_file import write_gguf
from tests.router.calls import chat, content, statuses


@pytest.fixture(scope="module")
def files(random_model, tmp_path_factory):
    folder, dspark = tmp_path_factory.mktemp("drafters"), DRAFTERS["tiny-dspark"]
    drafters = {
        "dspark": dspark,
        "dflash": DRAFTERS["tiny-dflash"],
        "misfit": replace(dspark, layers=replace(dspark.layers, hidden=512)),
    }
    paths = {
        name: write_random_drafter(folder / f"{name}.gguf", own, "Q4_1") for name, own in drafters.items()
    }
    random = np.random.default_rng(0)
    weights = {
        part.name: random.normal(0, 0.05, part.shape) for part in drafter_parameters(drafters["dflash"])
    }
    paths |= {
        path.name: path
        for path in write_drafter_folder(folder / "dflash", drafters["dflash"], weights).iterdir()
    }
    paths["imatrix"] = write_gguf(folder / "imatrix.gguf", {"general.type": "imatrix"}, [])
    return paths | {"model": random_model("tiny-qwen35"), "with-head": random_model("tiny-qwen35-mtp")}


def fill(folder, files, contents):
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in contents.items():
        shutil.copy(files[source], folder / name)
    return folder


def outcome(server, model):
    """Whether it drafts, and its warnings."""
    reply = chat(server, model, max_tokens=12, ignore_eos=True)
    assert content(reply)
    return "draft_n" in reply.json()["timings"], " ".join(statuses(server)[model].get("warnings", []))


@pytest.fixture
def on_hub(serve, presets, files, tmp_path):
    """on_hub(contents, sections) gives a router and the hub that it downloads from."""
    with running_hub() as hub:

        def start(contents, sections):
            hub.files = {name: files[source].read_bytes() for name, source in contents.items()}
            presets.write_text(f"[*]\nc = 512\n{sections}")
            environment = {
                "LLAMA_CACHE": str(tmp_path / "cache"),
                "HF_ENDPOINT": hub.url,
                "HF_HUB_OFFLINE": "0",
            }
            return serve("--models-preset", presets, env=environment), hub

        yield start


def fetched(hub):
    return [name for name, _ in hub.downloads()]


def test_spec_type_alone_finds_a_drafter_beside_the_model(route, files, tmp_path):
    contents = {"m.gguf": "model", "dspark-m.gguf": "misfit", "small.gguf": "dspark"}
    folder = fill(tmp_path / "models", files, contents)
    sections = "".join(f"[{kind}]\nspec-type = draft-{kind}\n" for kind in ("dspark", "dflash"))
    server = route(f"[*]\nm = {folder / 'm.gguf'}\nc = 512\n[plain]\n{sections}")
    assert outcome(server, "plain") == (False, "")
    assert outcome(server, "dspark") == (True, "")
    assert "no such drafter for it lies beside the model" in outcome(server, "dflash")[1]


def test_models_dir_goes_by_headers_and_by_spec_type(route, files, tmp_path):
    folder = fill(
        tmp_path / "models", files, {"v2-imatrix.gguf": "model", "a.gguf": "imatrix", "b.gguf": "dflash"}
    )
    both = {
        "a.gguf": "imatrix",
        "dflash-m.gguf": "dflash",
        "dspark-m.gguf": "dspark",
        "m-imatrix.gguf": "model",
    }
    for name in ("any", "dflash", "dspark"):
        fill(folder / name, files, both)
    sections = "".join(f"[{kind}]\nspec-type = draft-{kind}\n" for kind in ("dspark", "dflash"))
    server = route(f"[*]\nc = 512\n{sections}", "--models-dir", folder)
    assert {name: outcome(server, name) for name in statuses(server)} == {
        "any": (True, ""),
        "dflash": (True, ""),
        "dspark": (True, ""),
        "v2-imatrix": (False, ""),
    }


REPOSITORY = {
    "Q8_0/m-Q8_0.gguf": "model",
    "m-Q4_K_M.gguf": "with-head",  # The cache would hold equal bytes only once.
    "dflash-m-Q8_0.gguf": "dflash",
    "dspark-m-Q4_1.gguf": "dspark",
    "dspark-m-Q8_0.gguf": "dspark",
}


@pytest.mark.parametrize(
    ("keys", "drafter"),
    [
        ("spec-type = draft-dflash", "dflash-m-Q8_0.gguf"),
        ("spec-type = draft-dspark", "dspark-m-Q8_0.gguf"),
        (f"hfd = {REPO}", "dspark-m-Q8_0.gguf"),
        (f"hfd = {REPO}:Q4_1", "dspark-m-Q4_1.gguf"),
        (f"hfd = {REPO}\nspec-type = draft-dflash", "dflash-m-Q8_0.gguf"),
        (f"hfd = {REPO}:dflash", "dflash-m-Q8_0.gguf"),
        (f"hfd = {REPO}:Q4_K_M\nspec-type = draft-simple", "m-Q4_K_M.gguf"),
    ],
)
def test_the_models_repository_gives_its_drafter(on_hub, keys, drafter):
    server, hub = on_hub(REPOSITORY, f"[*]\nhf = {REPO}:Q8_0\n{keys}\n[m]\n[again]\nc = 256")
    assert outcome(server, "m") == (True, "")
    assert fetched(hub) == ["Q8_0/m-Q8_0.gguf", drafter]
    hub.requests.clear()
    assert outcome(server, "again") == (True, "")
    assert hub.requests == []


def test_a_model_is_not_its_own_drafter(on_hub, files, tmp_path):
    copy = fill(tmp_path / "models", files, {"m-Q8_0.gguf": "model"}) / "m-Q8_0.gguf"
    sections = {
        "bare": f"hf = {REPO}:Q8_0\nhfd = {REPO}",
        "same": f"hf = {REPO}:Q8_0\nhfd = {REPO}:Q8_0",
        "copy": f"m = {copy}\nhfd = {REPO}",
    }
    contents = {"m-Q8_0.gguf": "model", "m-Q4_K_M.gguf": "model"}
    server, hub = on_hub(contents, "".join(f"[{name}]\n{keys}\n" for name, keys in sections.items()))
    for name in sections:
        drafts, warnings = outcome(server, name)
        assert not drafts and "only the model itself" in warnings
    assert fetched(hub) == ["m-Q8_0.gguf"]


@pytest.mark.parametrize("keys", [f"hfd = {REPO}", "spec-type = draft-mtp"])
def test_the_head_inside_a_model_needs_no_second_file(on_hub, keys):
    contents = {"m-Q8_0.gguf": "with-head", "m-Q4_K_M.gguf": "with-head"}
    server, hub = on_hub(contents, f"[m]\nhf = {REPO}:Q8_0\n{keys}")
    assert outcome(server, "m") == (True, "")
    assert fetched(hub) == ["m-Q8_0.gguf"]


def test_a_small_model_drafts_although_it_has_a_drafter_of_its_own(on_hub, files):
    contents = {"dspark-small-Q8_0.gguf": "misfit", "small-Q8_0.gguf": "with-head"}
    server, hub = on_hub(contents, f"[m]\nm = {files['model']}\nhfd = {REPO}")
    assert outcome(server, "m") == (True, "")
    assert fetched(hub) == ["small-Q8_0.gguf"]


@pytest.mark.parametrize("kinds", ["", "spec-type = draft-dflash"])
def test_a_drafter_in_safetensors_needs_no_tokenizer(on_hub, files, kinds):
    contents = {name: name for name in ("config.json", "model.safetensors")}
    server, _ = on_hub(contents, f"[m]\nm = {files['model']}\nhfd = {REPO}\n{kinds}")
    assert outcome(server, "m") == (True, "")
