"""Runs the libFuzzer targets side by side. Corpora, logs and findings stay in build/fuzz."""

import argparse
import os
import shutil
import subprocess
import sys

import onnx

from tests.fuzz.case import generate
from tests.programs import ROOT

BUILD = ROOT / "build" / "address"
FOLDER = ROOT / "build" / "fuzz"
LARGEST_INPUT = 4096


def prepare_import(folder):
    written = (
        onnx.parser.parse_model(p.read_text()) for p in ROOT.glob("tests/data/cases/*.onnxtxt")
    )
    drawn = (generate(seed).model for seed in range(500))
    for number, model in enumerate([*written, *drawn]):
        if model.ByteSize() <= LARGEST_INPUT:
            (folder / "corpus" / f"seed-{number}").write_bytes(model.SerializeToString())


def prepare_bundle(folder):
    shutil.copytree(BUILD / "tests" / "scale.smelt", folder, dirs_exist_ok=True)
    shutil.copy(folder / "manifest.json", folder / "corpus")


TARGETS = {"import": prepare_import, "bundle": prepare_bundle}


def start(name, seconds):
    folder = FOLDER / name
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    TARGETS[name](folder)
    flags = [f"-max_total_time={seconds}", f"-max_len={LARGEST_INPUT}", "-timeout=10"]
    # Protobuf's own code is not instrumented, and so leaves its containers' bounds stale.
    environment = os.environ | {"ASAN_OPTIONS": "detect_container_overflow=0"}
    with (folder / "log").open("w") as log:
        command = [BUILD / "bin" / f"{name}_fuzzer", *flags, "corpus"]
        return subprocess.Popen(command, cwd=folder, env=environment, stderr=log)


def main():
    parser = argparse.ArgumentParser("./dev fuzz-files", description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--only", choices=TARGETS)
    options = parser.parse_args()
    names = [options.only] if options.only else TARGETS
    processes = {name: start(name, options.seconds) for name in names}
    for name, process in processes.items():
        failed, log = process.wait(), FOLDER / name / "log"
        last_line = log.read_text(errors="replace").splitlines()[-1]
        print(f"{name}: " + (f"FAILED, see {log}" if failed else last_line))
    return any(process.returncode for process in processes.values())


if __name__ == "__main__":
    sys.exit(main())
