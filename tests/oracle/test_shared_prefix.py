"""A race between two sequences on one page shows only at a real model's sizes."""

import random
from dataclasses import replace

from tests.models.random_model import write_random_model
from tests.models.shapes import SHAPES


def logprobs(server, prompts, **options):
    request = {"prompt": prompts, "max_tokens": 3, "temperature": 0, "logprobs": 1, "ignore_eos": True}
    reply = server.post("/v1/completions", request | options).json()
    cached = reply["usage"]["prompt_tokens_details"]["cached_tokens"]
    return [choice["logprobs"]["token_logprobs"] for choice in reply["choices"]], cached


def test_deepseek_resumes_from_a_page_that_the_same_step_fills(gpu, serve, tmp_path):
    model = write_random_model(tmp_path / "model.gguf", replace(SHAPES["deepseek4-flash"], layers=4), "ds4")
    server = serve("-m", model, "--device", gpu.kind, "--kernels", gpu.kernels, "-ub", 48, "-c", 4096)
    for seed in range(60):
        prompt = random.Random(seed).choices(range(1000, 50000), k=(72, 134)[seed % 2])
        together, cached = logprobs(server, [prompt, prompt])
        alone, _ = logprobs(server, [prompt], cache_prompt=False)
        assert cached > 0
        assert together == alone * 2
