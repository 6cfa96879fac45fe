"""The CPU that code is generated for. `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` can change it."""

import llvmlite.binding as llvm
from numba import config

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

TRIPLE: str = llvm.get_process_triple()
NAME: str = config.CPU_NAME or llvm.get_host_cpu_name()
FEATURES: str = (
    llvm.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
X86 = TRIPLE.startswith("x86_64")
ARM = TRIPLE.startswith(("aarch64", "arm64"))
AVX512 = "+avx512bw" in FEATURES.split(",")
CONVERTS_HALF = ARM or "+f16c" in FEATURES.split(",")
BYTE_COMPRESS = "+avx512vbmi2" in FEATURES.split(",")


def target_machine() -> llvm.TargetMachine:
    """A new LLVM code generator for this CPU."""
    target = llvm.Target.from_triple(TRIPLE)
    reloc = "static" if X86 else "default"
    return target.create_target_machine(
        NAME, FEATURES, opt=2, reloc=reloc, codemodel="jitdefault", jit=True
    )
