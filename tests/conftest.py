"""Fixtures for every test. Only pytest and numpy are imported up front: a bare GPU machine will do."""

import functools
import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.models.random_model import write_random_model
from tests.models.shapes import SHAPES
from tests.support.hub import download_smollm2
from tests.support.paths import built
from tests.support.server import running_server


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--full"):
        pytest.skip("slow: runs with --full")


@pytest.fixture(scope="session")
def iskra():
    """The path of the binary."""
    return built("server/iskra")


@pytest.fixture
def serve():
    """serve("-m", path, ...) starts a server, as running_server does, that stops when the test ends."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(running_server(*arguments, **options))


@pytest.fixture(scope="session")
def test_data():
    """The folder of outside test files; docs/development/tests.md lists them."""
    folder = os.environ.get("ISKRA_TEST_DATA")
    if not folder:
        pytest.skip("ISKRA_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def smollm2():
    """The safetensors folder of SmolLM2-135M-Instruct, in the Hugging Face cache."""
    pytest.importorskip("huggingface_hub")
    try:
        return download_smollm2()
    except OSError as error:
        pytest.skip(f"SmolLM2-135M-Instruct cannot be downloaded: {error}")


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    """random_model(shape, recipe, seed, parts) gives the path of a random GGUF file, shared by all tests."""

    @functools.cache
    def make(shape="tiny-qwen3", recipe="Q8_0", seed=0, parts=1):
        path = tmp_path_factory.mktemp("model") / f"{shape}-{recipe}.gguf"
        return write_random_model(path, SHAPES[shape], recipe, seed=seed, parts=parts)

    return make
