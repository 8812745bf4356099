"""/models?reload=1 and the files that a model reads."""

import shutil

import pytest

from tests.embeddings.model import write_embedding_folder
from tests.hub.mock_hub import REPO
from tests.router.calls import chat, content, loaded, statuses


def load(server, name):
    response = server.post("/tokenize", {"model": name, "content": "a"})
    assert response.status == 200, response.text


def save_again(path):
    shutil.copy(path, path.with_name("new")).replace(path)


def survives_a_reload(server, name, change):
    load(server, name)
    change()
    assert server.get("/models?reload=1").status == 200
    return name in loaded(server)


def test_a_template_a_later_part_and_a_drafter(route, random_model, tmp_path):
    first, later = sorted(shutil.copytree(random_model(parts=2).parent, tmp_path / "split").iterdir())
    drafter = shutil.copy(random_model(seed=1), tmp_path / "drafter.gguf")
    template = tmp_path / "chat.jinja"
    template.write_text("{{ 'old' }}")
    server = route(f"[a]\nm = {first}\nc = 256\nmd = {drafter}\nchat-template-file = {template}")
    assert survives_a_reload(server, "a", lambda: None)
    assert not survives_a_reload(server, "a", lambda: template.write_text("{{ 'a new one' }}"))
    request = {"model": "a", "messages": [{"role": "user", "content": "a"}]}
    assert server.post("/apply-template", request).json()["prompt"] == "a new one"
    assert not survives_a_reload(server, "a", lambda: save_again(later))
    assert not survives_a_reload(server, "a", lambda: save_again(drafter))
    assert not survives_a_reload(server, "a", drafter.unlink)
    assert not survives_a_reload(server, "a", lambda: shutil.copy(random_model(seed=1), drafter))


@pytest.mark.parametrize("name", ["", "model.safetensors"], ids=["folder", "file"])
def test_the_files_of_a_safetensors_model(route, tmp_path, name):
    folder = write_embedding_folder(tmp_path / "model")
    (folder / "additional_chat_templates").mkdir()
    server = route(f"[a]\nm = {folder / name}\nc = 256")
    assert survives_a_reload(server, "a", lambda: (folder / "README.md").write_text("A model card"))
    for file in ("config.json", "tokenizer.json", "1_Pooling/config.json"):
        assert not survives_a_reload(server, "a", lambda path=folder / file: save_again(path)), file
    for file in ("chat_template.jinja", "additional_chat_templates/tool_use.jinja"):
        assert not survives_a_reload(server, "a", lambda path=folder / file: path.write_text("new")), file


def test_a_cached_model_answers_while_it_is_hidden_and_is_unloaded_when_it_is_gone(
    route, hub, random_model, environment
):
    hub.files["m-Q8_0.gguf"] = random_model().read_bytes()
    server = route(f"[a]\nhf = {REPO}:Q8_0\ndedup-cache-models = on")
    expected = content(chat(server, "a"))
    assert survives_a_reload(server, "a", lambda: None)
    assert content(chat(server, f"{REPO}:Q8_0")) == expected
    assert list(statuses(server)) == ["a"]
    assert not survives_a_reload(server, "a", lambda: shutil.rmtree(environment["LLAMA_CACHE"]))
