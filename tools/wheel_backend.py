"""Lets pip install Smelt from a checkout or a git URL, by way of `./dev package`."""

import os
import shutil
import subprocess
from pathlib import Path


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    # pip's isolated PYTHONPATH would hide the packages of the environments that ./dev makes.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(["./dev", "package", "--only", "wheel"], env=environment, check=True)
    wheel = max(Path("build/dist").glob("*.whl"), key=os.path.getmtime)
    shutil.copy(wheel, wheel_directory)
    return wheel.name
