"""A short request ends while long ones that came before it go on."""

from contextlib import closing

import pytest

from tests.api.calls import ENDLESS, begin, complete, metric, wait_until

CONTEXT = 4096


@pytest.mark.parametrize(
    "many", [{"n": 128}, {"n": 1, "prompt": [[20, 21]] * 128}], ids=["choices", "prompts"]
)
def test_a_request_does_not_wait_for_all_of_anothers(serve, random_model, many):
    server = serve("-m", random_model(), "-np", 4, "-t", 1, "--metrics")
    with closing(begin(server, ENDLESS | many | {"max_tokens": 300})):
        wait_until(lambda: metric(server, "requests_processing") == 4)
        complete(server, " cd", max_tokens=8)
        assert metric(server, "requests_deferred") > 64


def test_a_request_passes_a_prompt_that_does_not_fit(serve, random_model):
    server = serve("-m", random_model(), "-c", CONTEXT, "--cache-ram", 0, "-t", 1, "--metrics")
    with closing(begin(server, ENDLESS | {"n": 1})):
        wait_until(lambda: metric(server, "requests_processing") == 1)
        with closing(begin(server, {"prompt": [20] * (CONTEXT - 8), "max_tokens": 1})):
            wait_until(lambda: metric(server, "requests_deferred") == 1)
            complete(server, " cd", max_tokens=8)
            assert metric(server, "prompt_tokens_total") < 100
