"""Someone who fetches from a mock hub, and the files that it offers."""

import random
import subprocess
from pathlib import Path
from typing import Any

from tests.hub.mock_hub import REPO, MockHub, etag
from tests.models.formats import F32, Format
from tests.models.gguf_file import Metadata, Tensor, header_bytes
from tests.support.paths import built


def gguf(
    architecture: str | None = "llama",
    keys: Metadata | None = None,
    tensor: str = "blk.0.attn_norm.weight",
    format: Format = F32,
    size: int = 500,
) -> bytes:
    """A header with one tensor, and random bytes up to `size`."""
    named: Metadata = {"general.architecture": architecture} if architecture else {}
    header = header_bytes(named | (keys or {}), [Tensor(tensor, (256,), format, [])])
    return header + random.Random(0).randbytes(max(size - len(header), 0))


NAME = "m-Q4_K_M.gguf"
DATA = gguf(size=1_200_000)
EIGHT = gguf(size=800)


class User:
    def __init__(self, home: Path, hub: MockHub) -> None:
        self.env = {"HOME": str(home), "HF_ENDPOINT": hub.url}
        self.cache = home / ".cache/huggingface/hub"
        self.blob = self.cache / "models--org--model/blobs" / etag(NAME, DATA)
        self.partial = self.blob.with_suffix(".incomplete")

    def start(self, *arguments: str, stderr: int = subprocess.STDOUT, **env: Any) -> subprocess.Popen[str]:
        command: list[Path | str] = [built("tests/hub/fetch"), *arguments]
        return subprocess.Popen(command, env=self.env | env, stdout=subprocess.PIPE, stderr=stderr, text=True)

    def fetch(self, *arguments: str, **env: Any) -> Path:
        return Path(finish(self.start(*arguments or [REPO], **env)).splitlines()[-1])

    def error(self, *arguments: str, **env: Any) -> str:
        return finish(self.start(*arguments or [REPO], **env), status=1)

    def cached_models(self) -> list[str]:
        return finish(self.start()).splitlines()


def finish(process: subprocess.Popen[str], status: int = 0) -> str:
    output = process.communicate(timeout=120)[0]
    assert process.returncode == status, output
    return output
