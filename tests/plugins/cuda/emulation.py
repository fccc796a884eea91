"""Runs CUDA bundles on the stand-ins in emulator/. They need `--option cuda.keep-source=true`."""

import contextlib
import ctypes
import json
import os
import subprocess
import threading
from pathlib import Path

import numpy as np
import smelt

from tests.programs import ROOT

STAND_INS = ROOT / "build" / "tests" / "emulator"
LIBRARIES = ("libcuda.so.1", "libcublasLt.so.13", "libcudnn.so.9")
SPOILERS = ("SPOILED_CAPTURES", "SPOILED_GRAPHS", "REFUSALS")
USED = b"used_dltensor_versioned"
FLAGS = ("--target", "cuda:sm_80", "--option", "cuda.keep-source=true")


def counter(gpu, name):
    """A function that tells by how much one of the emulator's counts has grown."""
    before = gpu.call("count", name)
    return lambda: gpu.call("count", name) - before


def compile_for_host(bundle):
    kernels = json.loads((bundle / "cuda.json").read_text())["kernels"]
    source = (bundle / "kernels.cu").read_text() + "".join(f"EMULATE({k})\n" for k in kernels)
    builtins = Path(__file__).parent / "emulator" / "builtins.h"
    output = bundle.with_name(bundle.name + "-emulated.so")
    output.unlink(missing_ok=True)
    flags = ["-std=c++17", "-w", "-ffp-contract=off", "-shared", "-fPIC", "-include", builtins]
    command = ["clang++", *flags, "-xc++", "-", "-o", output]
    subprocess.run(command, input=source, text=True, check=True)
    return output


class Emulator:
    """Keep it Isolated: a process can have one driver, and a broken rule ends it."""

    def __init__(self, libraries=LIBRARIES):
        self.driver, *_ = [ctypes.CDLL(STAND_INS / name, os.RTLD_GLOBAL) for name in libraries]
        self.driver.emulator_count.restype = ctypes.c_int64
        self.model, self.sequences = None, []

    def load(self, bundle, settings=None):
        self.unload()
        for name in ("ARCHITECTURE", "DRIVER", "MEMORY", *SPOILERS):
            os.environ.pop(f"EMULATED_{name}", None)
        settings = {"KERNELS": compile_for_host(bundle)} | (settings or {})
        os.environ |= {f"EMULATED_{name}": str(value) for name, value in settings.items()}
        self.model = smelt.load(bundle, threads=1)

    def unload(self):
        self.model, self.sequences = None, []

    def run(self, feeds):
        return self.model.run(feeds)

    def count(self, name):
        return self.driver.emulator_count(name.encode())

    def start_sequence(self, fork_of=None):
        """Returns its number."""
        new = self.model.sequence() if fork_of is None else self.sequences[fork_of].fork()
        self.sequences.append(new)
        return len(self.sequences) - 1

    def append(self, sequence, tokens):
        return self.sequences[sequence].append(tokens)

    def truncate(self, sequence, length):
        self.sequences[sequence].truncate(length)

    @contextlib.contextmanager
    def on_a_stream(self, feeds):
        """Gives a stream, and the feeds on the GPU, which it is still copying."""
        driver, stream = self.driver, ctypes.c_void_p()
        driver.cuCtxPushCurrent_v2(None)
        driver.cuStreamCreate(ctypes.byref(stream), 0)
        tensors = {name: GpuArray(driver, array, stream) for name, array in feeds.items()}
        try:
            yield stream, tensors
        finally:
            driver.cuStreamDestroy_v2(stream)
            for tensor in tensors.values():
                driver.cuMemFree_v2(tensor.address)
            driver.cuCtxPopCurrent_v2(None)

    def fetch(self, output, stream, reader=None):
        """Queues a copy. Returns its target, and what releases the output."""
        result = np.empty(output.shape, output.type)
        shared = take_over(output.__dlpack__(max_version=(1, 0), stream=reader))
        source = ctypes.c_void_p(shared.dl_tensor.data)
        self.driver.cuMemcpyAsync(result.ctypes, source, ctypes.c_size_t(result.nbytes), stream)
        return result, lambda: shared.deleter(ctypes.addressof(shared))

    def run_on_gpu(self, feeds):
        """With the inputs still being copied on a stream, and the outputs fed to a second run. Its
        output outlives the model, and is released while a copy from it is still queued."""
        with self.on_a_stream(feeds) as (stream, tensors):
            (output,) = self.model.run(tensors, stream=stream.value)
            allocations = self.count("allocations outside a pool")
            (output,) = self.model.run(dict.fromkeys(feeds, output))
            assert self.count("allocations outside a pool") == allocations
            self.unload()
            device = output.__dlpack_device__()
            output.__dlpack__(max_version=(1, 0))  # which nobody takes
            result, release = self.fetch(output, stream)
            del output
            release()
        return device, result

    def run_ahead(self, feeds, name, times, reader=None):
        """Runs that do not wait, each with the last one's output as input `name`. Returns the
        result, and how much queued work the host waited for before it asked for that."""
        with self.on_a_stream(feeds) as (stream, tensors):
            inputs, before = dict(tensors), self.count("finished work")
            for _ in range(times):
                (inputs[name],) = self.model.run(inputs, stream=stream.value, wait=False)
            waited_for = self.count("finished work") - before
            result, release = self.fetch(inputs.pop(name), stream, reader or stream.value)
            release()
        return result, waited_for


def emulate_every_bundle():
    """For scripts that know nothing of the emulator. It takes one call at a time."""
    Emulator()
    lock, load, run = threading.RLock(), smelt.load, smelt.Model.run
    free = smelt._model._free

    def emulated_load(bundle, threads):
        os.environ["EMULATED_KERNELS"] = str(bundle.with_name(bundle.name + "-emulated.so"))
        return load(bundle, threads)

    def alone(function):
        def call(*arguments, **keywords):
            with lock:
                return function(*arguments, **keywords)

        return call

    smelt.load, smelt.Model.run, smelt._model._free = map(alone, (emulated_load, run, free))
    for name in ("smelt_rt_sequence_create", "smelt_rt_sequence_append", "smelt_rt_sequence_free"):
        setattr(smelt._library.library, name, alone(getattr(smelt._library.library, name)))


def take_over(capsule):
    """As a DLPack consumer does."""
    address = smelt._tensors._capsule_pointer(capsule, b"dltensor_versioned")
    ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), USED)
    return smelt._library.DLManagedTensorVersioned.from_address(address)


class GpuArray:
    """What a framework hands over: numpy's own description of the array, moved to the GPU."""

    def __init__(self, driver, array, stream):
        self.array, self.address, self.stream = array, ctypes.c_void_p(), stream
        driver.cuMemAlloc_v2(ctypes.byref(self.address), ctypes.c_size_t(array.nbytes))
        driver.cuMemcpyAsync(self.address, array.ctypes, ctypes.c_size_t(array.nbytes), stream)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        assert stream == self.stream.value
        capsule = self.array.__dlpack__()
        tensor = smelt._library.DLTensor.from_address(
            smelt._tensors._capsule_pointer(capsule, b"dltensor")
        )
        tensor.data, tensor.device_type = self.address, 2
        return capsule
