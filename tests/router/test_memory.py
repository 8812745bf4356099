"""Loading takes what inspect and check say, and unloading returns it."""

import json
import os
import re
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.router.calls import chat, chat_body, content, gpu_bytes, host_bytes, settled, unload
from tests.support.server import run_iskra

MIB = 1 << 20
CYCLES = 50
WARM_UP_CYCLES = 3  # Kernels, staging buffers and thread stacks are set up once and kept.


def holds_open(server, path):
    return any(
        link.resolve() == Path(path).resolve() for link in Path(f"/proc/{server.process.pid}/fd").iterdir()
    )


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_load_cycles_end_where_they_began(route, random_model, device):
    """ISKRA_CYCLE_MODEL replaces the small model."""
    on_gpu = device == "cuda"
    if on_gpu and not shutil.which("nvidia-smi"):
        pytest.skip("there is no GPU")
    path = (on_gpu and os.environ.get("ISKRA_CYCLE_MODEL")) or random_model()
    server = route(f"[m]\nmodel = {path}", "--device", device)
    replies = set()

    def measure(cycles):
        for _ in range(cycles):
            replies.add(content(chat(server, "m")))
            unload(server, "m")
        return settled(lambda: (host_bytes(server), gpu_bytes() if on_gpu else 0))

    host_before, gpu_before = measure(WARM_UP_CYCLES)
    host_after, gpu_after = measure(CYCLES)
    print(f"host: {host_before / MIB:.1f} to {host_after / MIB:.1f} MiB")
    print(f"GPU: {gpu_before // MIB} to {gpu_after // MIB} MiB")
    assert len(replies) == 1
    assert gpu_after <= gpu_before
    assert host_after - host_before < 8 * MIB  # Less than a tenth of the small model a cycle.
    assert not holds_open(server, path)


def figures(text):
    return re.search(r"[\d.]+ .iB \(weights .* cache of \d+ tokens", text)[0]


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["-c", 512],
        ["-c", 512, "--cache-ram", 3],
        ["-c", 512, "--cache-ram", 9999, "--spec-type", "draft-mtp"],
    ],
    ids=lambda flags: " ".join(map(str, flags)),
)
def test_inspect_and_check_give_what_serving_takes(serve, route, presets, random_model, environment, flags):
    model = random_model("tiny-qwen35-mtp")
    flags = [*flags, "--device", "cpu", "--memory-limit", 200]
    assert figures(run_iskra("inspect", model, *flags).stdout) == figures(serve("-m", model, *flags).log())
    router = route(f"[m]\nmodel = {model}", *flags)
    content(chat(router, "m"))
    assert figures(run_iskra("check", presets, *flags, env=environment).stdout) == figures(router.log())


def test_many_connections_leave_little_behind(route, random_model, environment):
    environment["MALLOC_ARENA_MAX"] = "128"  # What glibc chooses on 16 cores.
    server = route(f"[m]\nmodel = {random_model()}", "--device", "cpu")
    body = json.dumps(chat_body("m") | {"messages": [{"role": "user", "content": "ab"}] * 200})

    def measure(connections):
        with ExitStack() as still_open:
            for _ in range(connections):
                connection = still_open.enter_context(closing(server.connect()))
                connection.request("POST", "/apply-template", body)
                assert "prompt" in json.load(connection.getresponse())
        unload(server, "m")
        return settled(lambda: host_bytes(server))

    before = measure(1)
    after = measure(128)
    print(f"host: {before / MIB:.1f} to {after / MIB:.1f} MiB")
    assert after - before < 8 * MIB
