"""The hot kernels are compiled here for ARM processors, and their assembly is checked. None of it is run."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

CPUS = {"Apple M1": "apple-m1", "Graviton 2": "neoverse-n1", "Graviton 3": "neoverse-v1"}
# The most instructions and branches, and a NEON instruction that has to be among them.
BOUNDS = {
    "copy_16_floats": (60, 12, r"ldp\tq"),
    "_scan": (2200, 270, r"addv\t"),
    "conv_max": (1600, 120, r"smax\tv\d+\.8h"),
    "average": (330, 40, r"fmla\tv\d+\.4s"),
    "linear_int16": (900, 110, r"smlal2?\tv\d+\.4s"),
    "find_terms": (1100, 150, r"cmeq\tv\d+\.4s"),
    "add_dense": (330, 30, r"fmla\tv\d+\.4s"),
}


def assembly():
    command = sys.executable, Path(__file__).with_name("cross_compile.py"), "aarch64-unknown-linux-gnu", *CPUS.values()
    without_avx = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    return json.loads(subprocess.check_output(command, env=without_avx))


@pytest.mark.slow
def test_the_hot_kernels_use_neon_and_stay_small():
    """A masked load that is taken apart costs about ten instructions and four branches for each element."""
    compiled = assembly()
    for cpu in CPUS.values():
        for kernel, (max_instructions, max_branches, pattern) in BOUNDS.items():
            instructions = re.findall(r"^\t([a-z][\w.]*)", code := compiled[cpu][kernel], re.MULTILINE)
            branches = [name for name in instructions if re.fullmatch(r"b|b\.\w+|[ct]bn?z", name)]
            assert len(instructions) <= max_instructions, (cpu, kernel)
            assert len(branches) <= max_branches, (cpu, kernel)
            assert re.search(pattern, code), (cpu, kernel)
