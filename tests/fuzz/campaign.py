"""Tries seeds, and saves each fault that looks new as a small model."""

import platform
import random
from collections import Counter

from tests.fuzz.case import generate
from tests.fuzz.direct import DirectSmelt
from tests.fuzz.judge import Judge, NoVerdict
from tests.fuzz.shrink import shrink
from tests.plugins.cuda import emulation
from tests.processor import has_feature
from tests.programs import ROOT

FINDINGS = ROOT / "build" / "fuzz"
COMMANDS = ("optimize", "compile")
LEVELS = ("-O0", "-O1", "-O2", "-O2", "-O2", "-O3")


def target_flags():
    """For each kind of code that this machine can run, as often as it deserves."""
    if platform.machine() != "x86_64":
        return [("--target", "cpu:aarch64")]
    v2, v3, v4 = (("--target", f"cpu:x86-64-v{level}") for level in (2, 3, 4))
    if not has_feature("avx2"):
        return [v2]
    if not has_feature("avx512vl"):
        v4 = ("--target", "cpu:x86-64-v3/x86-64-v4")
    return [v2, v3, v3, v3, v4, v4]


def job_for(command, seed):
    choose = random.Random(f"{command} {seed}").choice
    if command == "cuda":
        generated_only = choose([(), ("--disable", "call-nvidia-libraries")])
        return "compile", choose(LEVELS), *emulation.FLAGS, *generated_only
    return command, choose(LEVELS), *(choose(target_flags()) if command == "compile" else ())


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
        # Only a message tells two faults apart without shrinking them.
        if fault.kind in ("job", "run") and fault.signature in self.signatures:
            return None
        self.signatures.add(fault.signature)
        case, fault = shrink(case, fault, lambda candidate: self.judge.fault(candidate, job))
        FINDINGS.mkdir(exist_ok=True)
        path = FINDINGS / f"{command}-{seed}.onnxtxt"
        case.save(path, f"job: {' '.join(job)}\n{fault.kind}: {fault.message}")
        operators = " ".join(node.op_type for node in case.model.graph.node)
        return f"{path} ({' '.join(job)}; {operators[:200]})\n  {fault.message[:500]}"


class Explorer:
    """Keep it Isolated: ONNX Runtime crashes on a few graphs. Smelt's code runs elsewhere."""

    def __init__(self, address, folder):
        self.judge = Judge(DirectSmelt(address), folder)
        self.campaign = Campaign(self.judge)

    def try_seed(self, commands, seed):
        """Returns what it found, and the counts that this adds to."""
        findings = [self.campaign.try_seed(command, seed) for command in commands]
        counts = Counter(
            {
                "Failed": seed in self.campaign.failed_seeds,
                "Not run by ONNX Runtime": seed in self.campaign.unjudged_seeds,
            }
        )
        counts.update(self.judge.excused)
        self.judge.excused.clear()
        return list(filter(None, findings)), counts
