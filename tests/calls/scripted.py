"""A server whose model, "tiny", says what the test tells it to. Most bytes are one token each."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.calls.families import FAMILIES
from tests.support.paths import built
from tests.support.server import Server, running_server

CONTEXT = 2**20


@dataclass(frozen=True)
class ScriptedServer(Server):
    folder: Path

    def say(self, text: str) -> None:
        """Sets the reply to all later requests. An end token follows it."""
        (self.folder / "reply").write_bytes(text.encode())

    def say_in_turn(self, texts: Sequence[str]) -> None:
        """Sets the replies to the server's first requests."""
        for turn, text in enumerate(texts):
            (self.folder / f"reply-{turn}").write_bytes(text.encode())

    def prompt(self, turn: int | None = None) -> str:
        """The text that the model last read, or that it read in one of those turns."""
        return (self.folder / ("prompt" if turn is None else f"prompt-{turn}")).read_bytes().decode()

    def tokens(self) -> list[int]:
        """What the model last read."""
        return [int(token) for token in (self.folder / "tokens").read_text().split()]


@contextmanager
def scripted(family: str = "qwen-json", template: str | None = None) -> Iterator[ScriptedServer]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "template").write_bytes((template or FAMILIES[family].template).encode())
        with running_server(folder, program=built("tests/calls/scripted_server")) as server:
            yield ScriptedServer(server.process, server.port, server.log_path, Path(folder))
