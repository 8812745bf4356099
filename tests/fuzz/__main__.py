"""Runs the fuzzer on each target, one to a core, and keeps what it learns and finds in FOLDER/TARGET."""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz.seeds import SEEDS


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _wait(process: subprocess.Popen[bytes], seconds: float) -> float:
    """libFuzzer's own limit is of wall time, which says little on a busy machine."""
    used = 0.0
    while used < seconds and process.poll() is None:
        used = _cpu_seconds(process.pid)
        time.sleep(0.5)
    process.send_signal(signal.SIGUSR1)
    process.wait()
    return used


def fuzz(fuzzer: Path, target: str, folder: Path, seconds: float) -> bool:
    corpus, log = folder / "corpus", folder / "log"
    corpus.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, log.open("wb") as output:
        for number, seed in enumerate(SEEDS[target](Path(scratch))):
            (corpus / f"seed-{number}").write_bytes(seed)
        command = [fuzzer, corpus, f"-artifact_prefix={folder}/", "-timeout=120", "-print_final_stats=1"]
        environment = os.environ | {"ISKRA_FUZZ_TARGET": target, "UBSAN_OPTIONS": "print_stacktrace=1"}
        process = subprocess.Popen(list(map(str, command)), cwd=scratch, env=environment, stderr=output)
        used = _wait(process, seconds)
    runs = re.search(r"number_of_executed_units: (\d+)", log.read_text(errors="replace"))
    passed = process.returncode == 0 and runs is not None
    verdict = "no finding" if passed else f"FAILED: see {log}"
    print(f"{target}: {used:.0f} s of CPU time, {runs[1] if runs else 0} runs, {verdict}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev fuzz", description=__doc__)
    parser.add_argument("--fuzzer", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, required=True, help="default: beside the toolchain")
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time for each target (600)")
    parser.add_argument("targets", nargs="*", choices=list(SEEDS), help="default: all")
    options = parser.parse_args()

    def run(target: str) -> bool:
        return fuzz(options.fuzzer, target, options.folder.absolute() / target, options.seconds)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as cores:
        results = list(cores.map(run, options.targets or SEEDS))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
