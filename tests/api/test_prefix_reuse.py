"""A next turn resumes near its first difference, also on models with states or windows."""

import pytest

from tests.api.calls import CHAT, complete

# As reasoning models' templates do, it opens the thoughts in the generation prompt and drops them later.
TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}"
)


def ask(server, messages, **fields):
    body = {"messages": messages, "temperature": 0, "max_tokens": 80, "ignore_eos": True, "logprobs": True}
    response = server.post(CHAT, body | fields)
    assert response.status == 200, response.text
    return response.json()


@pytest.mark.parametrize("shape", ["tiny-qwen35moe", "tiny-gpt-oss"])
def test_a_turn_resumes_after_side_requests_and_with_drafts(serve, random_model, shape):
    model = random_model(shape)
    server = serve("-m", model, "-md", model, "-c", 4096, "--chat-template", TEMPLATE)
    messages = []
    same = 0
    for turn, word in enumerate([" ab", " cd", " ef"]):
        messages.append({"role": "user", "content": word * 210})
        reply = ask(server, messages)
        assert reply["timings"]["cache_n"] >= same - 128
        same = reply["usage"]["prompt_tokens"]
        ask(server, [{"role": "user", "content": f"{turn}" + " gh" * 300}], max_tokens=5)
        messages.append({"role": "assistant", "content": " ij"})
    assert ask(server, messages[:-1], cache_prompt=False)["choices"] == reply["choices"]


@pytest.mark.parametrize("shape", ["tiny-qwen3", "tiny-qwen35", "tiny-gpt-oss"])
def test_conversations_that_together_exceed_the_context_both_stay_cached(serve, random_model, shape):
    server = serve("-m", random_model(shape), "-c", 1024, "-t", 1)
    for turn in range(3):
        for token in (20, 21):
            timings = complete(server, [token] * (640 + 30 * turn), max_tokens=1)["timings"]
            assert turn == 0 or timings["prompt_n"] <= 30 + 128
    assert server.post("/v1/completions", {"prompt": [20] * 1024}).status == 400
