"""An output that lies on a GPU."""

import ctypes
import weakref
from ctypes import c_char_p, c_int, c_void_p, py_object
from typing import Any

from smelt._library import DLManagedTensorVersioned, check, library

# A consumer renames the capsule that it takes over.
_OFFERED, _TAKEN = b"dltensor_versioned", b"used_dltensor_versioned"


def _python_api(name: str, *types: Any) -> Any:
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


_new_capsule = _python_api("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
_has_name = _python_api("PyCapsule_IsValid", c_int, py_object, c_char_p)
_rename = _python_api("PyCapsule_SetName", c_int, py_object, c_char_p)


def _free(own: int, offers: dict[int, object]) -> None:
    """A destructor in Python could run amid an exception, so the capsules have none."""
    untaken = [share for share, capsule in offers.items() if _has_name(capsule, _OFFERED)]
    for share in untaken:
        _rename(offers[share], _TAKEN)
    for address in (own, *untaken):
        DLManagedTensorVersioned.from_address(address).deleter(address)


def _names_of(stream: int) -> tuple[object, ...]:
    """In DLPack, None and 1 are the default stream too, and -1 is a consumer that orders itself."""
    return (None, 0, 1, -1) if stream in (0, 1) else (stream, -1)


class DeviceTensor:
    """Give it to `torch.from_dlpack` or its like, or to another run. Nothing is copied."""

    shape: tuple[int, ...]
    type: str  # numpy's name, or "bfloat16"

    def __init__(self, address: int, type_name: str, pending_on: int | None = None) -> None:
        self._pending_on = pending_on
        self._address = address
        self._offers: dict[int, object] = {}
        weakref.finalize(self, _free, address, self._offers).atexit = False
        self._tensor = DLManagedTensorVersioned.from_address(address).dl_tensor
        self.shape, self.type = tuple(self._tensor.shape[: self._tensor.ndim]), type_name

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.device_type, self._tensor.device_id

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: object = None,
        copy: bool | None = None,
    ) -> object:
        if self._pending_on is not None and stream not in _names_of(self._pending_on):
            raise BufferError("the output of a run with wait=False is only for that run's stream")
        if max_version is None or max_version[0] < 1:
            raise BufferError("a smelt.DeviceTensor needs a consumer of DLPack 1.0 or later")
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a smelt.DeviceTensor can only be shared where it lies")
        share = c_void_p()
        check(library.smelt_rt_output_share(self._address, share))
        capsule = self._offers[share.value or 0] = _new_capsule(share, _OFFERED, None)
        return capsule

    def __repr__(self) -> str:
        return f"<smelt.DeviceTensor {self.type}{list(self.shape)}>"
