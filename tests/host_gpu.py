"""A backend that builds the GPU kernels' own source with g++, and runs it on the host."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from repro_framework._engine.backend import Backend

_HARNESS = Path(__file__).with_name("host_gpu.cpp")
SOURCES = set()  # all that were launched


@cache
def _built(source):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cu").write_text(source)
        options = ["-std=c++17", "-shared", "-fPIC", "-ffp-contract=off", "-I", folder]
        subprocess.run(["g++", *options, _HARNESS, "-o", Path(folder, "kernel.so")], check=True)
        return ctypes.CDLL(str(Path(folder, "kernel.so")))


def _word(argument):
    if not isinstance(argument, np.ndarray):
        return argument.view(np.uint64)
    assert argument.flags.c_contiguous
    assert argument.itemsize == 8
    return argument.ctypes.data


def launch(source, blocks, arguments):
    SOURCES.add(source)
    words = (ctypes.c_uint64 * len(arguments))(*map(int, map(_word, arguments)))
    faults = _built(source).launch(blocks, words, len(words))
    assert not faults, "The kernel got the wrong number of arguments, or its threads did not meet at a shuffle."


HOST_GPU = Backend(np.array, np.array, launch=launch)
