"""Holds the kernels to what a DGX Spark can launch, from the compiler's output for sm_121a.

Dynamic shared memory is sized at run time, and `--kernels portable` holds that to the same limit on any GPU.
"""

import pytest

from tests.deploy.kernels import read_kernels, source_kernels
from tests.support.paths import built

REGISTERS_PER_BLOCK = 65536
STATIC_SHARED_BYTES = 48 * 1024
STACK_BYTES = 512
# A kernel with __maxnreg__ cannot declare its threads, and counts as having 1,024 unless it is listed.
UNDECLARED_THREADS = {
    "CompressKernel": 256,
    "CompressedAttentionKernel": 256,
    "DeltaKernel": 256,
    "GatherKernel": 256,
    "MergeSplitsKernel": 256,
    "ScatterKernel": 256,
    "ScoreEntriesKernel": 256,
    "SelectEntriesKernel": 512,
}


@pytest.fixture(scope="module")
def kernels():
    found = [kernel for kernel in read_kernels(built("server/iskra")) if kernel.arch == "sm_121a"]
    if not found:
        pytest.skip("not built with ISKRA_CUDA_ARCHS=121a")
    return found


def test_every_kernel_is_compiled(kernels):
    assert {kernel.function for kernel in kernels} == source_kernels().keys()


def test_a_blocks_registers_fit(kernels):
    def registers(kernel):
        # Threads get registers in eights, and blocks get them by the warp.
        threads = UNDECLARED_THREADS.get(kernel.function, kernel.threads)
        return -(-kernel.registers // 8) * 8 * -(-threads // 32) * 32

    assert [kernel for kernel in kernels if registers(kernel) > REGISTERS_PER_BLOCK] == []


def test_shared_memory_fits(kernels):
    # A kernel with dynamic shared memory asks for all 99 KiB. Static memory on top of that launches on an
    # H100, even in portable mode, and fails on a Spark.
    dynamic = source_kernels()
    assert any(dynamic.values())
    assert [k for k in kernels if k.shared > (0 if dynamic[k.function] else STATIC_SHARED_BYTES)] == []


def test_no_kernel_spills_much(kernels):
    assert [kernel for kernel in kernels if kernel.stack > STACK_BYTES] == []
