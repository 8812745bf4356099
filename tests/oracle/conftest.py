"""The devices that the oracle tests run on."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from tests.oracle.cases import PROMPT_TOKENS
from tests.oracle.divergence import mean_kl
from tests.support.paths import built


@dataclass(frozen=True)
class Device:
    kind: str
    kernels: str
    kl_limit: float

    def logits(self, model, tokens, *flags, prompt=PROMPT_TOKENS):
        """The logits after each of `tokens`. The first `prompt` are a prompt, the rest are decoded."""
        command = [
            built("tests/oracle/dump_logits"),
            f"--model={model}",
            f"--device={self.kind}",
            f"--kernels={self.kernels}",
            f"--prompt={','.join(map(str, tokens[:prompt]))}",
            f"--continuation={','.join(map(str, tokens[prompt:]))}",
            *flags,
        ]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        return np.frombuffer(output, np.float32).reshape(len(tokens), -1)

    def divergences(self, reference, actual):
        """The mean KL of the prompt's positions and of the decoded ones."""
        phases = slice(PROMPT_TOKENS), slice(PROMPT_TOKENS, None)
        divergences = np.array([mean_kl(reference[phase], actual[phase]) for phase in phases])
        print(f"mean KL: prompt {divergences[0]:.2g}, decode {divergences[1]:.2g}")
        return divergences

    def assert_close(self, reference, actual):
        assert self.divergences(reference, actual).max() <= self.kl_limit

    def assert_refuses(self, model, cause, capfd):
        with pytest.raises(subprocess.CalledProcessError):
            self.logits(model, [1, 2])
        assert cause in capfd.readouterr().err


_DEVICES = {
    "cpu": Device("cpu", "auto", 1e-5),
    "cuda-auto": Device("cuda", "auto", 1e-3),
    "cuda-portable": Device("cuda", "portable", 1e-3),
}


def _available(name):
    if _DEVICES[name].kind == "cuda" and not Path("/dev/nvidiactl").exists():
        pytest.skip("no NVIDIA GPU")
    return _DEVICES[name]


@pytest.fixture(params=_DEVICES)
def device(request):
    return _available(request.param)


@pytest.fixture(params=[name for name in _DEVICES if name != "cpu"])
def gpu(request):
    return _available(request.param)


@pytest.fixture
def cpu():
    return _DEVICES["cpu"]
