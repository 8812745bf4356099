import os
from pathlib import Path

import pytest

from tests.hub.mock_hub import running_hub

SUPPRESSIONS = Path(__file__).with_name("tsan_suppressions.txt")


@pytest.fixture
def environment(tmp_path):
    """An empty download cache, so that the developer's own models are not listed."""
    return {
        "LLAMA_CACHE": str(tmp_path / "cache"),
        "HF_HUB_OFFLINE": "1",
        "TSAN_OPTIONS": f"{os.environ.get('TSAN_OPTIONS', '')} suppressions='{SUPPRESSIONS}'",
    }


@pytest.fixture
def hub(environment):
    """A mock, from which the test's servers download."""
    with running_hub() as mock:
        environment.update(HF_ENDPOINT=mock.url, HF_HUB_OFFLINE="0")
        yield mock


@pytest.fixture
def presets(tmp_path):
    return tmp_path / "models.ini"


@pytest.fixture
def route(serve, presets, environment):
    """route(text, flags...) starts a router over the preset file `text`."""

    def start(text, *flags):
        presets.write_text(text)
        return serve("--models-preset", presets, *flags, env=environment)

    return start
