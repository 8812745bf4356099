"""The presets that the soak swaps between: every tiny shape, and other settings for some of them."""

from dataclasses import dataclass
from pathlib import Path

from tests.models.drafters import DRAFTERS, write_random_drafter
from tests.models.random_model import write_random_model
from tests.models.shapes import SHAPES

# The cache holds a tenth of what the clients want at once, so requests wait and are paused.
CONTEXT = 2048


@dataclass(frozen=True)
class Preset:
    name: str
    lines: str
    reference: str  # The preset whose solo replies it must give.


def write_models(folder: Path) -> list[Preset]:
    def preset(name: str, shape: str, lines: str = "", reference: str = "") -> Preset:
        """Each has its own file, because presets over one file would be swapped as one."""
        path = write_random_model(folder / f"{name}.gguf", SHAPES[shape], "Q8_0")
        return Preset(name, f"model = {path}\n{lines}\n", reference or name)

    def drafting(name: str, shape: str, lines: str) -> Preset:
        return preset(name, shape, lines, reference=shape)

    dspark = write_random_drafter(folder / "dspark.gguf", DRAFTERS["tiny-dspark"], "Q8_0")
    return [
        *(preset(name, name) for name in SHAPES if name.startswith("tiny-")),
        preset("8-bit", "tiny-llama", "ctk = q8_0\nctv = fp8"),
        drafting("dense-draft", "tiny-qwen3", f"model-draft = {folder / 'tiny-qwen3.gguf'}"),
        drafting("hybrid-ngram", "tiny-qwen35", "spec-type = ngram-simple"),
        drafting("hybrid-dspark", "tiny-qwen35", f"model-draft = {dspark}"),
        drafting("hybrid-mtp", "tiny-qwen35-mtp", "spec-type = draft-mtp"),
        drafting("windowed-ngram", "tiny-gpt-oss", "spec-type = ngram-simple"),
    ]


def preset_file(presets: list[Preset]) -> str:
    common = f"[*]\nctx-size = {CONTEXT}\ncache-ram = 0\n"
    common += "embeddings = true\nmetrics = true\nstop-timeout = 3600\n"
    return common + "".join(f"[{preset.name}]\n{preset.lines}" for preset in presets)
