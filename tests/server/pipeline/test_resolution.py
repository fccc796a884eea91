"""Which passes run, and with what options."""

import pytest

TWICE = """
stages { name: "first" passes { name: "remove-no-ops" } passes { name: "fold-constants" }
                       passes { name: "fold-constants" } }
stages { name: "second" passes { name: "fold-constants" } }
"""


def that_ran(passes):
    return [name for name, each in passes.items() if each["outcome"] != "SKIPPED"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--disable all", []),
        ("--disable all --enable second", ["second.fold-constants"]),
        ("--enable first --disable fold-constants", ["first.remove-no-ops"]),
        ("--disable first --disable second --enable remove-no-ops", ["first.remove-no-ops"]),
        (
            "--disable fold-constants --enable first.fold-constants.2",
            ["first.remove-no-ops", "first.fold-constants.2"],
        ),
        ("-O0 --enable first.fold-constants", ["first.fold-constants"]),
        ("--stop-after 2", ["first.remove-no-ops", "first.fold-constants"]),
    ],
)
def test_the_more_specific_selection_wins(jobs, flags, expected):
    assert that_ran(jobs.passes(jobs.pipeline(TWICE), *flags.split())) == expected


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("-O1", "needs level O2"),
        ("--mode train", "not for train mode"),
        ("--disable combine", "disabled by the job's options"),
        ("--stop-after 1", "stopped after 1 passes"),
    ],
)
def test_the_report_says_why_a_pass_was_skipped(jobs, flags, reason):
    skipped = jobs.passes(*flags.split())["combine.fold-batch-norm"]
    assert (skipped["outcome"], skipped["skip_reason"]) == ("SKIPPED", reason)


def test_a_pipeline_narrows_the_modes_of_a_pass(jobs):
    pipeline = jobs.pipeline('stages { name: "s" passes { name: "remove-no-ops" modes: TRAIN } }')
    assert that_ran(jobs.passes(pipeline)) == []
    assert that_ran(jobs.passes(pipeline, "--mode", "train")) == ["s.remove-no-ops"]


def test_a_stage_takes_in_the_passes_registered_for_it(jobs):
    pipeline = 'stages { name: "finish" with_default_passes: true passes { name: "scale-tanh" } }'
    names = list(jobs.passes(jobs.pipeline(pipeline)))
    assert names[0] == "finish.scale-tanh"
    assert "finish.merge-small-constants" in names


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--disable fold-constnats", 'the nearest is "fold-constants"'),
        ("--pipeline cleanup", 'unknown pipeline "cleanup"; the nearest is "clean-up"'),
        ("--option fold-constants.max-grwth=1", 'the nearest is "fold-constants.max-growth"'),
        ("--option fold-constants.max-growth=lots", 'takes an integer, not "lots"'),
        ("--enable simplify --disable simplify", "both enabled and disabled"),
        ("--mode train --enable fold-batch-norm", "it is not for train mode"),
        ("--enable plan-nothing", "plan-nothing is a backend pass and needs a target"),
    ],
)
def test_wrong_options_are_refused(jobs, flags, message):
    assert message in jobs.error(*flags.split())


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ('stages { name: "a" passes { name: "plan-nothing" } }', "needs a target"),
        ('stages { name: "a" passes { name: "remove-noops" } }', 'nearest is "remove-no-ops"'),
        ('stages { name: "a" } stages { name: "a" }', 'two stages are named "a"'),
        ('stages { name: "../a" }', "needs a name of letters"),
        (
            'stages { name: "a" passes { name: "plan-nothing" } passes { name: "scale-tanh" } }',
            "before any backend pass",
        ),
    ],
)
def test_wrong_pipelines_are_refused(jobs, pipeline, message):
    assert message in jobs.error(jobs.pipeline(pipeline))


def test_passes_that_the_result_needs_always_run(jobs):
    target = ("--target", "nothing")
    error = jobs.error(*target, "--disable", "plan-nothing", command="compile")
    assert "cannot disable schedule.plan-nothing: the result needs it" in error
    for flags in (["--disable", "all"], ["--stop-after", 0], ["--pipeline", "clean-up"]):
        assert "schedule.plan-nothing" in that_ran(jobs.passes(*target, *flags, command="compile"))


def test_the_full_name_overrides_the_option_of_a_pass(jobs):
    options = (
        "--option=fold-constants.max-growth=+7",
        "--option=second.fold-constants.max-growth=9",
    )
    stages = jobs.report(jobs.pipeline(TWICE), *options)["pipeline"]["stages"]
    assert [stage["passes"][-1]["options"]["max-growth"] for stage in stages] == ["7", "9"]


def test_a_printed_pipeline_is_the_same_job(jobs):
    flags = ("-O1", "--disable=remove-no-ops", "--enable=scale-tanh", "--enable=form-gemm")
    flags += ("--option=scale-tanh.factor=1.50",)
    printed = jobs.smelt("optimize", "--print-pipeline", *flags).stdout
    assert jobs.smelt("optimize", "--print-pipeline", jobs.pipeline(printed)).stdout == printed

    first = jobs.result(*flags)
    again = jobs.smelt("optimize", jobs.source, "-o", jobs.output, jobs.pipeline(printed))
    assert "(cached)" in again.stdout
    assert jobs.result(jobs.pipeline(printed), "--no-cache") == first
