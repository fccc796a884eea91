"""Tries seeds, and saves each fault that looks new as a small model."""

import platform
import random
from pathlib import Path

from tests.fuzz.case import generate
from tests.fuzz.judge import NoVerdict
from tests.fuzz.shrink import shrink
from tests.programs import ROOT

FINDINGS = ROOT / "build" / "fuzz"
COMMANDS = ("optimize", "compile")
LEVELS = ("-O0", "-O1", "-O2", "-O2", "-O2", "-O3")


def runnable_targets():
    if platform.machine() != "x86_64":
        return ["cpu"]
    flags = Path("/proc/cpuinfo").read_text().split()
    levels = {"v3": "avx2", "v4": "avx512vl"}
    return [f"cpu:x86-64-{level}" for level, flag in levels.items() if flag in flags] or ["cpu"]


def job_for(command, seed):
    choose = random.Random(f"{command} {seed}").choice
    target = ("--target", choose(runnable_targets())) if command == "compile" else ()
    return command, choose(LEVELS), *target


class Campaign:
    def __init__(self, judge):
        self.judge = judge
        self.signatures = set()
        self.failed_seeds, self.unjudged_seeds = [], []

    def try_seed(self, command, seed):
        """Returns a description of the fault, if there is one of a kind not yet described."""
        case, job = generate(seed), job_for(command, seed)
        try:
            fault = self.judge.fault(case, job)
        except NoVerdict:
            self.unjudged_seeds.append(seed)
            return None
        if fault is None:
            return None
        self.failed_seeds.append(seed)
        if fault.kind != "mismatch" and fault.signature in self.signatures:
            return None
        self.signatures.add(fault.signature)
        case, fault = shrink(case, fault, lambda candidate: self.judge.fault(candidate, job))
        FINDINGS.mkdir(exist_ok=True)
        path = FINDINGS / f"{command}-{seed}.onnxtxt"
        case.save(path, f"job: {' '.join(job)}\n{fault.kind}: {fault.message}")
        operators = " ".join(node.op_type for node in case.model.graph.node)
        return f"{path} ({' '.join(job)}; {operators[:200]})\n  {fault.message[:500]}"
