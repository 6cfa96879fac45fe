"""Describes the machine that a run was measured on."""

import os
import platform
from pathlib import Path

import numpy as np


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    if not cpuinfo.exists():
        return platform.processor() or platform.machine()
    pairs = (line.partition(":") for line in cpuinfo.read_text().splitlines())
    fields = {name.strip(): value.strip() for name, _, value in pairs}
    flags = fields.get("flags", "").split()
    vectors = " with AVX-512" if "avx512f" in flags else " with AVX2" if "avx2" in flags else ""
    return fields.get("model name", platform.machine()) + vectors


def cores() -> int | None:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def describe() -> str:
    return (
        f"{cores()} cores of {_processor()}, {platform.system()}, "
        f"Python {platform.python_version()}, NumPy {np.__version__}"
    )
