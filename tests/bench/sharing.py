"""Times one greedy stream from a router while other work shares the device. Models are random."""

import argparse
import itertools
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.bench.http_load import random_prompts, read_stream
from tests.router.calls import chat_body, event_stream, unload
from tests.support.server import Server, running_router


def _time_stream(server: Server, tokens: int, meanwhile: Callable[[], object]) -> str:
    """Repeats `meanwhile` from the stream's first event to its last."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.is_set():
            meanwhile()

    body = chat_body("first", " ab cd", max_tokens=tokens, ignore_eos=True, stream=True)
    with ThreadPoolExecutor(1) as pool, event_stream(server, "/v1/chat/completions", body) as events:
        next(events)
        other = pool.submit(repeat)
        try:
            times = [time.perf_counter() for _ in events]
        finally:
            ended.set()
        other.result()
    gap = max(later - earlier for earlier, later in itertools.pairwise(times))
    return f"{tokens / (times[-1] - times[0]):7.1f} tokens/s, longest gap {1000 * gap:.0f} ms"


def measure_sharing(server: Server, tokens: int, long_prompt: int) -> None:
    rng = random.Random(0)

    def ask(model: str, prompt_tokens: int, reply_tokens: int) -> float:
        return read_stream(server, random_prompts(rng, 1, prompt_tokens)[0], reply_tokens, {"model": model})

    def swap() -> None:
        ask("second", 20, 1)
        unload(server, "second")

    ask("first", 100, 8)
    print("nothing", _time_stream(server, tokens, lambda: time.sleep(0.05)))
    print("loads and unloads", _time_stream(server, tokens, swap))
    ask("second", 100, 8)
    print("another stream", _time_stream(server, tokens, lambda: ask("second", 20, tokens // 4)))
    print("long prompts", _time_stream(server, tokens // 16, lambda: ask("first", long_prompt, 1)))
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(ask, "first", long_prompt, 1)
        time.sleep(0.25)
        short = ask("first", 100, 1)
        print(f"first tokens of a long prompt and a short one: {long.result():.3f} s, {short:.3f} s")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.bench.sharing", description=__doc__)
    parser.add_argument("first", type=Path, help="the model that is timed")
    parser.add_argument("second", type=Path)
    parser.add_argument("--tokens", type=int, default=512, help="of the timed stream")
    parser.add_argument("--long-prompt", type=int, default=32000)
    args = parser.parse_args()
    presets = (
        f"[first]\nm = {args.first.absolute()}\nc = {args.long_prompt + 2 * args.tokens}\n"
        f"[second]\nm = {args.second.absolute()}\nc = {args.tokens + 128}\n"
    )
    with running_router(presets) as server:
        measure_sharing(server, args.tokens, args.long_prompt)


if __name__ == "__main__":
    main()
