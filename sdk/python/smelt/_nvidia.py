"""NVIDIA's libraries from pip, which lie where the system's loader does not look."""

import ctypes
import importlib.util
import os
from pathlib import Path

_LIBRARIES = {"cublaslt": "libcublasLt.so.13", "cudnn": "libcudnn.so.9"}


def _is_loaded(name: str) -> bool:
    try:
        ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def preload_for(bundle: str | os.PathLike[str]) -> None:
    """A bundle asks for a library by its name, which finds one that is loaded already."""
    description = Path(os.fsdecode(bundle), "cuda.json")
    package = importlib.util.find_spec("nvidia") if os.path.isfile(description) else None
    if package is None:
        return
    # The runtime judges whether the file is whole.
    text = description.read_bytes()
    for routine, name in _LIBRARIES.items():
        if f'"{routine}"'.encode() not in text or _is_loaded(name):
            continue
        folders = package.submodule_search_locations or []
        if found := [path for folder in folders for path in Path(folder).glob(f"*/lib/{name}")]:
            ctypes.CDLL(found[0])
