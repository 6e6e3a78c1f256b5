"""Print, as JSON, the assembly of the hot kernels for some other processors.

The environment must give numba the features of those, since they choose what the SIMD helpers emit. Then their IR is
taken before this machine's optimiser sees it. Usage: cross_compile.py TRIPLE CPU...
"""

import json
import sys
from pathlib import Path

import numpy as np
from llvmlite import binding

from convlet.kernels import compiler, jit
from convlet.kernels.simd_memory import load, store
from convlet.model import Model

HOT = "copy_16_floats", "_scan", "conv_max", "average", "linear_int16", "find_terms", "add_dense"
sources = {}


def keep_ir(library):
    if library.name in HOT and library.name not in sources:
        sources[library.name] = str(library._final_module)
    optimise(library)


@jit.kernel
def copy_16_floats(source, target):
    store(target, (0,), load(source, (0,), 16))


def assembly(source, triple, cpu):
    machine = binding.Target.from_triple(triple).create_target_machine(cpu, opt=3)
    module = binding.parse_assembly(source)
    module.triple, module.data_layout = triple, str(machine.target_data)
    _, *others = (function for function in module.functions if not function.is_declaration)
    for function in others:  # The callees, and the wrapper for Python.
        function.linkage = "internal"
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_assembly(module)


if __name__ == "__main__":
    triple, *cpus = sys.argv[1:]
    optimise, compiler._Library._optimize_final_module = compiler._Library._optimize_final_module, keep_ir
    jit._FaultTolerantCache.load_overload = lambda *_: None
    jit._FaultTolerantCache.save_overload = lambda *_: None
    copy_16_floats(*np.zeros((2, 16), np.float32))
    Model.load(Path(__file__).parent / "fixtures/format-5-int16.convlet").predict(["a text"])
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    print(json.dumps({cpu: {name: assembly(sources[name], triple, cpu) for name in HOT} for cpu in cpus}))
