"""The command line: starting and stopping, check and inspect, and the presets in configs/."""

import re
import signal

import pytest

from tests.router.calls import chat, content, statuses
from tests.support.paths import ROOT
from tests.support.server import run_iskra


def test_help_and_version():
    assert re.fullmatch(r"iskra \d+\.\d+\.\d+\n", run_iskra("--version").stdout)
    text = run_iskra("--help").stdout
    assert all(word in text for word in ("iskra check", "--ctx-size, -c N", "LLAMA_ARG_N_PARALLEL", "--lora"))


def test_the_manual_names_only_flags_that_exist():
    flag = r"(?<![\w-])--(?:no-)?([a-z][a-z-]+[a-z])\b(?!-)"
    known = set(re.findall(flag, run_iskra("--help").stdout)) | {"help"}
    assert set(re.findall(flag, (ROOT / "docs/settings.md").read_text())) - known == set()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--ctx-szie", 1], "the nearest is --ctx-size"),
        (["model.gguf"], "unexpected argument 'model.gguf'"),
        (["--lora", "a.gguf"], "--lora: not supported"),
        (["--port", 0, "-m", "missing.gguf"], "missing.gguf"),
        (["--port", 0, "--models-preset", "missing.ini"], "missing.ini"),
        (["--port", 0, "-hf", "org/repo"], "offline"),
        (["-m", "unread.gguf", "--grammar", "root ::= missing"], "default grammar cannot be compiled"),
        (["-m", "unread.gguf", "-j", '{"type": "colour"}'], "default JSON schema cannot be compiled"),
        (["--log-file", "."], "--log-file"),
        (["inspect"], "name a model"),
    ],
)
def test_a_failed_start_gives_its_cause(arguments, cause, environment, tmp_path):
    result = run_iskra(*arguments, env=environment, cwd=tmp_path)
    assert result.returncode == 1
    assert cause in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_server_set_up_by_variables_stops_cleanly(serve, random_model, stop):
    server = serve(env={"LLAMA_ARG_MODEL": str(random_model()), "LLAMA_ARG_CTX_SIZE": "256"})
    assert server.get("/props").json()["default_generation_settings"]["n_ctx"] == 256
    assert chat(server, "any name").json()["model"] == random_model().name
    server.process.send_signal(stop)
    assert server.process.wait() == 0


def test_inspect_shows_formats_and_memory(random_model):
    text = run_iskra("inspect", random_model(), "-c", 1024, "--cache-ram", 0).stdout
    assert "Q8_0" in text
    assert "cache 1.00 MiB" in text  # 1024 tokens, 2 layers, keys and values, 2 heads of 64 in F16.


def test_check_reports_every_problem(presets, random_model, environment):
    presets.write_text(
        f"[good]\nm = {random_model()}\n[bad]\nctx-szie = 1\nc = 32k\n[none]\n[lost]\nm = lost.gguf"
    )
    result = run_iskra("check", presets, env=environment)
    assert result.returncode == 1
    assert "3 of 4" in result.stderr
    for line in (
        ":4: unknown key 'ctx-szie'; the nearest is ctx-size",
        ":5: c: '32k'",
        ":6: no model",
        "lost.gguf",
    ):
        assert line in result.stdout
    assert re.search(r"\[good]\n  needs .* \(weights ", result.stdout)


def test_check_says_that_a_file_is_empty(presets, environment):
    presets.write_text("")
    assert (
        f"warning: {presets}: the file has no settings" in run_iskra("check", presets, env=environment).stdout
    )


def test_check_reads_default_formats_without_a_download(presets, environment):
    presets.write_text(
        "[*]\nhf = org/repo\n[good]\ngrammar = root ::= [0-9]\n[bad]\ngrammar = root ::= missing\n"
        '[loose]\njson-schema = {"type": "number", "multipleOf": 0.1}'
    )
    result = run_iskra("check", presets, env=environment)
    assert "1 of 3" in result.stderr
    assert re.search(r"\[bad]\n  error: the default grammar cannot be compiled.*missing", result.stdout)
    assert "[loose]\n  warning: the default JSON schema uses multipleOf" in result.stdout


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.ini")), ids=lambda path: path.name)
def test_the_example_presets_are_valid(path, environment):
    result = run_iskra("check", path, env=environment)
    assert result.returncode == 0, result.stdout
    assert f"{path}:" not in result.stdout, "no line draws a warning"
    assert "without effect" not in result.stdout


def test_the_small_preset_file_serves_from_the_download_cache(serve, smollm2):
    server = serve("--models-preset", ROOT / "configs/small.ini", "--offline")
    assert "Paris" in content(chat(server, "chat", "What is the capital of France?", max_tokens=12))
    assert "HuggingFaceTB/SmolLM2-135M-Instruct" in statuses(server)
