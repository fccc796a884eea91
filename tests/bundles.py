"""Reads what a compiled bundle says of itself."""

import json


def manifest_of(bundle):
    return json.loads((bundle / "manifest.json").read_text())


def step_kinds(bundle):
    return [step["kind"] for step in manifest_of(bundle)["steps"]]
