"""Builds `fastnmf/_core.pyx` once for each instruction set and precision.

Cython runs once. Each module is then a stub that includes the generated C under its own name.

FASTNMF_TARGETS  comma-separated targets to build, in place of the platform's own
FASTNMF_OPENMP   0 builds without threads
"""

import os
import sys
import sysconfig
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw"]
# Target: bytes in a vector, vector registers, compiler flags.
TARGETS = {
    "baseline": (16, 16, []),
    "avx2": (32, 16, AVX2),
    "avx512": (64, 32, AVX512),
    "neon": (16, 32, []),
    # Another target's tiles in baseline instructions, so that any CPU can test them.
    "emulated_avx2": (32, 16, []),
    "emulated_avx512": (64, 32, []),
    "emulated_neon": (16, 32, []),
}
PRECISIONS = {"float32": 4, "float64": 8}
# -O2 spills the tiles' accumulators. Nothing here lets the compiler reorder a sum.
OPTIMIZE = ["-O3", "-ffp-contract=fast", "-fno-math-errno", "-fno-wrapv", "-g0", "-Wno-psabi"]
DIRECTIVES = {"language_level": 3, "cdivision": True, "auto_pickle": False, "binding": False}
KERNELS = Path("fastnmf", "_kernels")
WINDOWS = sys.platform == "win32"


def chosen_targets() -> list[str]:
    if names := os.environ.get("FASTNMF_TARGETS"):
        return names.split(",")
    machine = sysconfig.get_platform().rsplit("-", 1)[-1]
    if machine in ("x86_64", "amd64"):
        return ["baseline", "avx2", "avx512"]
    return ["neon"] if machine in ("aarch64", "arm64") else ["baseline"]


def extension(target: str, precision: str) -> Extension:
    vector_bytes, registers, flags = TARGETS[target]
    return Extension(
        f"fastnmf._core_{target}_{precision}",
        sources=[],
        depends=["fastnmf/_core.pyx", *sorted(path.as_posix() for path in KERNELS.iterdir())],
        include_dirs=[str(KERNELS)],
        define_macros=[
            ("VECTOR_BYTES", str(vector_bytes)),
            ("REGISTERS", str(registers)),
            ("REAL_BYTES", str(PRECISIONS[precision])),
        ],
        extra_compile_args=[f"/clang:{flag}" if WINDOWS else flag for flag in OPTIMIZE + flags],
    )


class BuildTargets(build_ext):
    def build_extensions(self) -> None:
        if WINDOWS:  # MSVC has no vector types
            self.compiler.initialize()
            self.compiler.cc = "clang-cl"
        (core,) = cythonize(
            "fastnmf/_core.pyx", build_dir=self.build_temp, compiler_directives=DIRECTIVES, force=self.force
        )
        generated = Path(core.sources[0])
        openmp = self.openmp_flags()
        for module in self.extensions:
            name = module.name.rpartition(".")[2]
            stub = generated.with_name(f"{name}.c")
            if not stub.exists():
                stub.write_text(f'#define PyInit__core PyInit_{name}\n#include "{generated.name}"\n')
            module.sources = [str(stub)]
            module.extra_compile_args += openmp
            module.extra_link_args += openmp
        self.parallel = self.parallel or True
        super().build_extensions()

    def openmp_flags(self) -> list[str]:
        """The flags that turn OpenMP on, or none where the compiler lacks it."""
        if os.environ.get("FASTNMF_OPENMP") == "0":
            return []
        flags = ["/openmp" if WINDOWS else "-fopenmp"]
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=flags)
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=flags)
            except (CompileError, LinkError):
                self.warn("this compiler has no OpenMP, so fastnmf will run on one thread")
                return []
        return flags


setup(
    ext_modules=[extension(target, precision) for target in chosen_targets() for precision in PRECISIONS],
    cmdclass={"build_ext": BuildTargets},
)
