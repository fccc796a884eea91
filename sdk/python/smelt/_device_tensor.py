"""An output that lies on a GPU."""

import ctypes
from typing import Any

from smelt._library import DLManagedTensorVersioned, DLTensor

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_NAME = b"dltensor"  # a consumer renames the capsule that it takes over


class _Loan(ctypes.Structure):
    """A DLManagedTensor, the form that every consumer knows."""

    _fields_ = (("dl_tensor", DLTensor), ("manager_ctx", ctypes.c_void_p), ("deleter", _Callback))


def _python_api(name: str, *types: Any) -> Any:
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


_new_capsule = _python_api(
    "PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, _Callback
)
_has_name = _python_api("PyCapsule_IsValid", ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p)
_pointer = _python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)

_loans: dict[int, tuple[_Loan, "DeviceTensor"]] = {}


@_Callback
def _end_loan(address: int) -> None:
    del _loans[address]


@_Callback
def _drop_capsule(capsule: int) -> None:
    if _has_name(capsule, _NAME):
        del _loans[_pointer(capsule, _NAME)]


class DeviceTensor:
    """Give it to `torch.from_dlpack` or its like, or to another run. Nothing is copied."""

    shape: tuple[int, ...]
    type: str  # numpy's name, or "bfloat16"

    def __init__(self, address: int, type_name: str) -> None:
        self._address, self._managed = address, DLManagedTensorVersioned.from_address(address)
        self._tensor = self._managed.dl_tensor
        self.shape, self.type = tuple(self._tensor.shape[: self._tensor.ndim]), type_name

    def __del__(self) -> None:
        self._managed.deleter(self._address)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.device_type, self._tensor.device_id

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: object = None,
        dl_device: object = None,
        copy: bool | None = None,
    ) -> object:
        """The data is complete, so no stream has to wait for it."""
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a smelt.DeviceTensor can only be shared where it lies")
        loan = _Loan(self._tensor, None, _end_loan)
        _loans[ctypes.addressof(loan)] = loan, self
        return _new_capsule(ctypes.addressof(loan), _NAME, _drop_capsule)

    def __repr__(self) -> str:
        return f"<smelt.DeviceTensor {self.type}{list(self.shape)}>"
