"""The filter's arithmetic must stay vectorised across tracks. Nothing else would show that it had stopped."""

import platform
import re

import pytest

from driftline import LANES
from driftline.kernels.cpu_compiler import optimised_module
from driftline.kernels.cpu_machine import target_machine
from driftline.kernels.lowering import lower
from driftline.tpc.finding.follow import follow_seeds
from driftline.tpc.fitting.fit import fit_tracks

PACKED_ROOT = {"x86_64": r"\bv?sqrtps\b", "aarch64": r"\bfsqrt\s+[vz]\d+\.4?s"}
PACKED_MINIMUM = {"x86_64": r"\bv?pminsd\b", "aarch64": r"\bsminv?\b"}
ROOTS_IN_A_STEP = 5  # those of `propagate` and `hit_variances`


@pytest.mark.parametrize(("kernel", "steps"), [(fit_tracks, 2), (follow_seeds, 1)], ids=["fit", "follow"])
def test_the_filter_is_vectorised(kernel, steps):
    assembly = target_machine().emit_assembly(optimised_module(lower(kernel, int(LANES))))
    assert len(re.findall(PACKED_ROOT[platform.machine()], assembly)) >= steps * ROOTS_IN_A_STEP
    assert kernel is not follow_seeds or re.search(PACKED_MINIMUM[platform.machine()], assembly)
    assert not re.search(r"vmaskmovps\s+%ymm", assembly), "a masked store, which AMD's AVX2 does slowly"
