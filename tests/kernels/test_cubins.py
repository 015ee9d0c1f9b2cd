"""Every kernel that ships can be built for a GPU."""

import re

import pytest

from driftline import installed_chains
from driftline.kernels.targets import build
from tests.support.ptx_device import PtxTarget

pytestmark = pytest.mark.ptx(gpu=False)


def test_every_installed_kernel_compiles_to_a_cubin_with_no_float64():
    from driftline.kernels.cuda_compiler import cubin

    kernels = {kernel for chain in installed_chains().values() for kernel in chain.kernels()}
    assert any(kernel.function.__module__.startswith("driftline.tpc.") for kernel in kernels)
    for kernel, code in build(kernels, PtxTarget("sm_90")).items():
        ptx = code.decode()
        assert ".target sm_90" in ptx, kernel
        assert ".f64" not in ptx, kernel
        assert re.search(r"\b(st|atom|red)\.(?!param|local)", ptx), f"{kernel} came out empty"
        binary = cubin(ptx, "sm_90")
        assert binary.startswith(b"\x7fELF"), kernel
        assert f".text.{kernel.name}\0".encode() in binary, kernel
