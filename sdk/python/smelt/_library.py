"""libsmelt_rt through ctypes, which works in any Python and releases the GIL during each call.

The structs mirror smelt/runtime.h and dlpack/dlpack.h.
"""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

from smelt._errors import BundleError, Error, InputError, RunError


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("dtype", c_uint32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("manager_ctx", c_void_p),
        ("deleter", ctypes.CFUNCTYPE(None, c_void_p)),
        ("flags", c_uint64),
        ("dl_tensor", DLTensor),
    )


class RawTensorInfo(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("type_name", c_char_p),
        ("type", c_uint32),
        ("optional", c_int32),
        ("rank", c_int64),
        ("sizes", POINTER(c_int64)),
        ("size_names", POINTER(c_char_p)),
    )


class RawBundleInfo(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("target", c_char_p),
        ("input_count", c_int64),
        ("inputs", POINTER(POINTER(RawTensorInfo))),
        ("output_count", c_int64),
        ("outputs", POINTER(POINTER(RawTensorInfo))),
        ("step_count", c_int64),
        ("steps", c_void_p),
        ("is_decoder", c_int64),
        ("token_limit", c_int64),
    )


class ContextOptions(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), ("threads", c_int64))


class RunOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("profile", c_int64),
        ("stream", c_void_p),
        ("seed", POINTER(c_uint64)),
        ("caller", c_void_p),
        ("parallel_for", c_void_p),
        ("allocate_output", c_void_p),
        ("returns_early", c_int64),
    )


class SequenceOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("inputs", c_void_p),
        ("input_count", c_int64),
        ("pairs", POINTER(c_int64)),
        ("pair_count", c_int64),
        ("token_limit", c_int64),
    )


_RUN = (c_void_p, POINTER(RunOptions), c_void_p, c_int64)  # a context, and an array

# The result's type, then the arguments'.
_SIGNATURES = {
    "smelt_rt_last_error": (c_char_p,),
    "smelt_rt_bundle_load": (c_int32, c_char_p, POINTER(c_void_p)),
    "smelt_rt_bundle_free": (None, c_void_p),
    "smelt_rt_bundle_info": (POINTER(RawBundleInfo), c_void_p),
    "smelt_rt_context_create": (c_int32, c_void_p, POINTER(ContextOptions), POINTER(c_void_p)),
    "smelt_rt_context_free": (None, c_void_p),
    "smelt_rt_output_share": (c_int32, c_void_p, POINTER(c_void_p)),
    "smelt_rt_context_threads": (c_int64, c_void_p),
    "smelt_rt_run": (c_int32, *_RUN, c_void_p, c_int64),
    "smelt_rt_sequence_create": (c_int32, c_void_p, POINTER(SequenceOptions), POINTER(c_void_p)),
    "smelt_rt_sequence_free": (None, c_void_p),
    "smelt_rt_sequence_length": (c_int64, c_void_p),
    "smelt_rt_sequence_append": (c_int32, c_void_p, *_RUN, POINTER(c_void_p)),
    "smelt_rt_sequence_run": (c_int32, c_void_p, *_RUN, c_void_p, c_int64),
    "smelt_rt_sequence_truncate": (c_int32, c_void_p, c_int64),
    "smelt_rt_sequence_fork": (c_int32, c_void_p, POINTER(c_void_p)),
}
_EXCEPTIONS = {1: InputError, 2: BundleError, 3: BundleError, 4: MemoryError, 5: RunError}

library = ctypes.CDLL(str(Path(__file__).with_name("libsmelt_rt.so.1")))
for _name, (_result, *_arguments) in _SIGNATURES.items():
    getattr(library, _name).restype = _result
    getattr(library, _name).argtypes = _arguments


def check(status: int) -> None:
    if status != 0:
        message = library.smelt_rt_last_error().decode(errors="replace")
        raise _EXCEPTIONS.get(status, Error)(message)
