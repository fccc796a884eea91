"""Finds the `smelt` program."""

import os
import shutil
from pathlib import Path

from smelt._errors import Error

_PACKAGE = Path(__file__).parent

# A wheel has its own programs. A build folder and an installation have them beside python/.
_OWN_FOLDERS = (_PACKAGE / "_home" / "bin", _PACKAGE.parent.parent / "bin")


def find_program(name: str) -> str:
    own = shutil.which(name, path=os.pathsep.join(map(str, _OWN_FOLDERS)))
    if found := own or shutil.which(name):
        return found
    raise Error(
        f"cannot find the program `{name}`, which optimizing and compiling need. Install Smelt's "
        "wheel, or put the bin folder of its archive or of `./dev install PREFIX` on the PATH"
    )
