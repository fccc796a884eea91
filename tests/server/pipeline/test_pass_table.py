"""Checks the tables at the end of docs/pipelines.md. Run as a module, it rewrites them."""

import json

from tests.programs import ROOT, run_smelt

PAGE = ROOT / "docs" / "pipelines.md"
MARK = "<!-- Generated: ./dev exec python -m tests.server.pipeline.test_pass_table -->\n"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def limits(info):
    targets = ["`optimize`" if name == "onnx" else f"`{name}`" for name in info["targets"]]
    modes = [mode.lower() for mode in info["modes"]] if len(info["modes"]) == 1 else []
    return ", ".join(targets + modes)


def page_for(catalog):
    passes = sorted(catalog["passes"], key=lambda info: (info["kind"] != "IR", info["order"]))
    pass_rows = [
        [
            f"`{info['name']}`",
            ", ".join(info["stages"]),
            "needed" if info["required"] else info["level"],
            limits(info),
            info["description"],
        ]
        for info in passes
    ]
    option_rows = [
        [f"`{info['name']}.{option['name']}`", option["default_value"], option["description"]]
        for info in passes + catalog["backends"]
        for option in info["options"]
    ]
    return "".join(
        [
            PAGE.read_text().partition(MARK)[0] + MARK,
            table(["Pass", "Stages", "Level", "Only for", "Effect"], pass_rows),
            table(["Option", "Default", "Meaning"], option_rows),
        ]
    )


def describe(smelt):
    return json.loads(smelt("describe", "--json").stdout)["catalog"]


def test_the_page_lists_the_registered_passes(smelt):
    assert PAGE.read_text() == page_for(describe(smelt)), f"stale; see its line {MARK}"


if __name__ == "__main__":
    PAGE.write_text(page_for(describe(run_smelt)))
