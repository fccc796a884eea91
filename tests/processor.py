"""What this machine can run."""

from pathlib import Path


def has_feature(name):
    return name in Path("/proc/cpuinfo").read_text().split()
