"""Conversions between Python's arrays and DLPack tensors, without copies."""

import ctypes
import functools
import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smelt._device_tensor import DeviceTensor
from smelt._library import DLManagedTensorVersioned, DLTensor

_NUMPY_VALUES = (np.ndarray, np.generic)
_CPU, _CUDA = 1, 2
_DEFAULT_STREAM = 1  # as DLPack numbers it
_OPAQUE, _BFLOAT = 3, 4
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.cache
def numpy_type(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        importlib.import_module("ml_dtypes")  # teaches numpy the name
    return np.dtype(name)


@functools.cache
def _typestr(name: str) -> str:
    return np.dtype(name).str


@functools.cache
def _dlpack_type(dtype: np.dtype[Any]) -> int:
    code = _BFLOAT if dtype.name == "bfloat16" else _TYPE_CODES.get(dtype.kind, _OPAQUE)
    return code | (dtype.itemsize * 8 & 0xFF) << 8 | 1 << 16


def borrow(value: Any, type_name: str, keep: list[object], stream: int) -> int:
    """The address of a DLTensor for `value`, valid while what it adds to `keep` lives.

    Python's numbers and lists have no type of their own, and take `type_name`.
    """
    if isinstance(value, _NUMPY_VALUES):
        try:
            keep.append(value.__dlpack__())  # type: ignore[union-attr]
        except (AttributeError, BufferError):
            return _describe(value, keep)
        return int(_capsule_pointer(keep[-1], b"dltensor"))
    if isinstance(value, DeviceTensor):
        keep.append(value)
        return ctypes.addressof(value._tensor)
    if not hasattr(value, "__dlpack__"):
        return borrow(_from_python(value, numpy_type(type_name)), type_name, keep, stream)
    on_gpu = hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == _CUDA
    keep.append(
        value.__dlpack__(stream=stream or _DEFAULT_STREAM) if on_gpu else value.__dlpack__()
    )
    return int(_capsule_pointer(keep[-1], b"dltensor"))


def _describe(value: Any, keep: list[object]) -> int:
    """For what numpy does not export: scalars, bfloat16, and read-only or byte-swapped arrays."""
    array = np.asarray(value, value.dtype.newbyteorder("="), order="C")
    shape = (ctypes.c_int64 * array.ndim)(*array.shape)
    tensor = DLTensor(array.ctypes.data, _CPU, 0, array.ndim, _dlpack_type(array.dtype), shape)
    keep += (array, tensor)
    return ctypes.addressof(tensor)


def _from_python(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Leaves unconverted, for the runtime to refuse, what would lose a fraction or be parsed."""
    array = np.asarray(value)
    allowed = {"b": "b", "i": "biu", "u": "biu"}.get(dtype.kind, "biuf")
    return np.asarray(value, dtype) if array.dtype.kind in allowed or array.size == 0 else array


class _Owner:
    """The base object of an array that the runtime allocated."""

    __slots__ = ("__array_interface__", "_address", "_deleter")

    def __init__(self, address: int, managed: DLManagedTensorVersioned, typestr: str) -> None:
        self._address, self._deleter = address, managed.deleter
        tensor = managed.dl_tensor
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data, False),
            "shape": tuple(tensor.shape[: tensor.ndim]),
            "typestr": typestr,
        }

    def __del__(self) -> None:
        self._deleter(self._address)


def adopt(
    addresses: list[int | None], type_names: list[str], pending_on: int | None = None
) -> list[Any]:
    """Arrays over the DLManagedTensorVersioned at `addresses`, which they free in the end."""
    arrays: list[Any] = []
    for address, name in zip(addresses, type_names, strict=True):
        if address is None:
            continue
        managed = DLManagedTensorVersioned.from_address(address)
        if managed.dl_tensor.device_type != _CPU:
            arrays.append(DeviceTensor(address, name, pending_on))
        elif name == "bfloat16":
            arrays.append(np.asarray(_Owner(address, managed, "|V2")).view(numpy_type(name)))
        else:
            arrays.append(np.asarray(_Owner(address, managed, _typestr(name))))
    return arrays
