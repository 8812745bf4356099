import pytest

from tests.hub.mock_hub import running_hub
from tests.hub.user import DATA, EIGHT, NAME, User, gguf


@pytest.fixture
def hub():
    with running_hub() as hub:
        hub.files = {
            NAME: DATA,
            "m-Q8_0.gguf": EIGHT,
            "mmproj-Q8_0.gguf": gguf("clip"),
            "README.md": b"hello",
        }
        yield hub


@pytest.fixture
def user(tmp_path, hub):
    return User(tmp_path, hub)
