"""What loads and downloads leave in the page cache, as the kernel reports it."""

import ctypes
import mmap
import os
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from tests.hub.mock_hub import REPO
from tests.models.random_model import write_random_model
from tests.models.shapes import SHAPES
from tests.router.calls import chat, content

LIMIT_MIB = 24


def cached_mib(paths):
    pages = 0
    for path in paths:
        # A download's file is empty at first, and renamed at last.
        with suppress(FileNotFoundError, ValueError), path.open("rb") as file:
            mapped = np.memmap(file, mode="r")
            resident = np.zeros(-(-mapped.size // mmap.PAGESIZE), np.uint8)
            assert (
                ctypes.CDLL(None).mincore(mapped.ctypes, ctypes.c_size_t(mapped.size), resident.ctypes) == 0
            )
            pages += int((resident & 1).sum())
    return pages * mmap.PAGESIZE / 2**20


def most_cached_mib(folder, pattern, server):
    """While a request has the model loaded, and after it."""
    most = 0
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(chat, server, "a", max_tokens=1)
        while not wait([reply], timeout=0.002).done:
            most = max(most, cached_mib(folder.glob(pattern)))
        content(reply.result())
    return max(most, cached_mib(folder.glob(pattern)))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Four times the limit, in two parts."""
    folder = tmp_path_factory.mktemp("large")
    write_random_model(folder / "m-F32.gguf", replace(SHAPES["tiny-qwen3"], layers=44), "F32", parts=2)
    return sorted(folder.iterdir())


@pytest.fixture
def parts(written):
    for path in written:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if cached_mib(written) > 0:
        pytest.skip("this file system keeps its files in memory")
    return written


def test_a_load_stays_within_the_limit(route, parts):
    server = route(f"[a]\nm = {parts[0]}\nc = 64", "--page-cache-limit", LIMIT_MIB)
    assert most_cached_mib(parts[0].parent, "*", server) <= LIMIT_MIB


def test_a_download_stays_within_the_limit(route, hub, parts, tmp_path):
    hub.files = {path.name: path.read_bytes() for path in parts}
    server = route(f"[a]\nhf = {REPO}:F32\nc = 64", "--page-cache-limit", LIMIT_MIB)
    assert most_cached_mib(tmp_path, "cache/*/blobs/*", server) <= LIMIT_MIB


def test_on_the_cpu_the_files_stay_cached_for_the_next_load(route, parts):
    server = route(f"[a]\nm = {parts[0]}\nc = 64", "--device", "cpu")
    assert most_cached_mib(parts[0].parent, "*", server) > 3 * LIMIT_MIB
