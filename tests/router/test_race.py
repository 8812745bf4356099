"""Many clients race for more models than fit. A ThreadSanitizer report shows in the exit status."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.router.calls import chat, content, loaded

CLIENTS = 32
SWAPS = 100
LEAST_REQUESTS_EACH = 5
FLAGS = ("-c", 1024, "--cache-ram", 0, "-t", 2)
PROMPTS = ("ab", "cd ef", "gh ij kl")
SHAPES = ("tiny-qwen3", "tiny-llama", "tiny-qwen2", "tiny-qwen3")


def streamed_content(response):
    assert response.status == 200, response.text
    assert response.body.rstrip().endswith(b"data: [DONE]")
    choices = [event["choices"][0] for event in response.events()]
    assert choices[-1]["finish_reason"] == "length"
    return "".join(choice["delta"].get("content") or "" for choice in choices)


def test_every_racing_client_gets_its_solo_reply(route, serve, random_model):
    files = {f"m{seed}": random_model(shape, seed=seed) for seed, shape in enumerate(SHAPES)}
    solo = {}
    for name, path in files.items():
        alone = serve("-m", path, *FLAGS)
        solo |= {(name, prompt): content(chat(alone, name, prompt)) for prompt in PROMPTS}
        alone.process.terminate()
    assert len({solo[name, PROMPTS[0]] for name in files}) == len(files), "the models must differ"

    sections = "".join(f"[{name}]\nmodel = {path}\n" for name, path in files.items())
    server = route(sections, "--models-max", 2, *FLAGS)
    answered = [0] * CLIENTS
    failed = threading.Event()

    # All go on until the slowest has been served enough, so the test cannot end if one starves.
    def done():
        return failed.is_set() or (
            min(answered) >= LEAST_REQUESTS_EACH and server.log().count("evicted") >= SWAPS
        )

    def client(index):
        choose = random.Random(index)
        try:
            while not done():
                name, prompt = choose.choice(list(solo))
                read = choose.choice([content, streamed_content])
                assert read(chat(server, name, prompt, stream=read is streamed_content)) == solo[name, prompt]
                assert len(loaded(server)) <= 2
                answered[index] += 1
        except BaseException:
            failed.set()
            raise

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, range(CLIENTS)))
    print(f"{sum(answered)} replies, {min(answered)} to {max(answered)} a client")
    server.process.terminate()
    assert server.process.wait() == 0, server.log()[-20000:]
