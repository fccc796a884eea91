"""Runs the formatters, linters and the type checker over the project.

clang-tidy takes seconds a file, so a clean result is remembered under a digest of everything
that decides it: the checks, the command, and the contents of the file and its project headers.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
TOOLCHAIN = Path(os.environ["SMELT_TOOLCHAIN"])
CLEAN_RESULTS = Path(os.environ["SMELT_CACHE"]) / "lint"


@dataclass(frozen=True)
class TranslationUnit:
    source: Path
    command: str
    project_files: list[Path]

    def digest(self) -> str:
        configs = [folder / ".clang-tidy" for folder in self.source.parents]
        inputs = [
            *(c for c in configs if c.is_relative_to(ROOT) and c.exists()),
            *self.project_files,
        ]
        text = self.command.replace(str(ROOT), "") + "".join(map(file_digest, inputs))
        return hashlib.sha256(text.encode()).hexdigest()


@functools.cache
def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def output_of(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def passes(*command: str) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def sources(paths: list[str], *suffixes: str) -> list[str]:
    listed = output_of("git", "ls-files", "-z", "-co", "--exclude-standard", "--", *paths)
    return [
        name for name in listed.split("\0") if name.endswith(suffixes) and (ROOT / name).exists()
    ]


def project_files_by_object() -> dict[str, list[Path]]:
    """What each object was compiled from, as the last build recorded it."""
    files: dict[str, list[Path]] = {}
    resolve = functools.cache(lambda name: (BUILD / name).resolve())
    for record in output_of("ninja", "-C", str(BUILD), "-t", "deps").strip().split("\n\n"):
        header, *lines = record.splitlines()
        names = [line.strip() for line in lines if TOOLCHAIN.name not in line]
        files[header.split(": #deps")[0]] = sorted(map(resolve, names))
    return files


def translation_units(names: list[str]) -> list[TranslationUnit]:
    wanted = {ROOT / name for name in names}
    files = project_files_by_object()
    units = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if source in wanted:
            words = shlex.split(entry["command"])
            built = words[words.index("-o") + 1]
            units[source] = TranslationUnit(source, entry["command"], files[built])
    return list(units.values())


def tidy(unit: TranslationUnit) -> bool:
    clean = CLEAN_RESULTS / unit.digest()
    if clean.exists():
        return True
    include = f"--extra-arg=-isystem{TOOLCHAIN}/include"
    command = ["clang-tidy", "--quiet", "-p", str(BUILD), include, str(unit.source)]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    clean.touch()
    return True


def includes_stay_in_their_layer(names: list[str]) -> bool:
    """A path through ".." would get around the include folders that CMake gives each layer."""
    offenders = [name for name in names if '#include "../' in (ROOT / name).read_text()]
    for name in offenders:
        print(f"{name}: include by the path from the project's root, without '..'")
    return not offenders


def check_cpp(names: list[str]) -> bool:
    CLEAN_RESULTS.mkdir(exist_ok=True)
    results = [
        passes("clang-format", "--dry-run", "--Werror", *names),
        includes_stay_in_their_layer(names),
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results += pool.map(tidy, translation_units(names))
    return all(results)


def check_python(names: list[str]) -> bool:
    results = [passes("ruff", "format", "--check", *names), passes("ruff", "check", *names)]
    return all([*results, passes("mypy")])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", help="files or folders; the default is everything")
    parser.add_argument("--format", action="store_true", help="rewrite files instead of checking")
    args = parser.parse_args()
    cpp, python = sources(args.paths, ".cc", ".c", ".h"), sources(args.paths, ".py")
    if args.format:
        results = [
            passes("clang-format", "-i", *cpp),
            passes("ruff", "check", "--quiet", "--select=I", "--fix", *python),
            passes("ruff", "format", "--quiet", *python),
        ]
    else:
        results = [not python or check_python(python), not cpp or check_cpp(cpp)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
