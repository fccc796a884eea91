"""Rounds, reports, dumps and failures."""

import json

import onnx

from tests.text_models import count_operators


def test_the_report_accounts_for_every_node(jobs):
    report = jobs.report()
    assert report["before"]["nodes"] == 5
    assert report["after"]["nodes_by_type"] == {"Tanh": 1, "Exp": 1, "Mul": 1}
    assert (report["before"]["parameter_bytes"], report["after"]["parameter_bytes"]) == (16, 8)
    changed = {
        each["full_name"]: (each["matches"], each["rewrites"], each["node_change"])
        for each in report["passes"]
        if each["outcome"] == "CHANGED"
    }
    assert changed == {"simplify.remove-no-ops": (1, 1, -1), "simplify.fold-constants": (1, 1, -1)}


def test_a_fused_region_counts_as_one_node(jobs):
    jobs.use("g (float[N] x) => (float[N] y) { a = Sin(x) b = Exp(a) y = Cos(b) }")
    assert jobs.passes(command="compile")["fuse.fuse-regions"]["node_change"] == -2


def test_flops_are_counted_once_the_sizes_are_known(jobs):
    jobs.use("g (float[N,3] x, float[3,5] w) => (float[N,5] y) { y = MatMul(x, w) }")
    assert "flops" not in jobs.report()["before"]
    assert jobs.report("--dim", "N=7")["before"]["flops"] == 2 * 7 * 3 * 5


def test_a_stage_that_hits_its_cap_names_the_passes(jobs):
    passes = 'passes { name: "remove-no-ops" } passes { name: "never-settle" }'
    report = jobs.report(jobs.pipeline(f'stages {{ name: "s" max_rounds: 4 {passes} }}'))
    assert report["stages"] == [{"name": "s", "rounds": 4, "still_changing": ["s.never-settle"]}]
    assert "s.never-settle" in report["warnings"][0]


def test_a_pass_repeats_under_its_own_cap(jobs):
    passes = jobs.passes(
        jobs.pipeline("""stages { name: "s" passes { name: "never-settle" max_rounds: 3 }
                                            passes { name: "fold-constants" max_rounds: 9 } }""")
    )
    assert [(each["rounds"], each["hit_cap"]) for each in passes.values()] == [
        (3, True),
        (2, False),
    ]


def test_dead_code_can_go_before_a_pass(jobs):
    jobs.use("g (float[2] x) => (float[2] y) { dead = Exp(x) y = Tanh(x) }")
    pipeline = 'stages { name: "s" passes { name: "fail-at-exp" remove_dead_code_first: %s } }'
    assert "no exponentials" in jobs.error(jobs.pipeline(pipeline % "false"))
    assert count_operators(jobs.result(jobs.pipeline(pipeline % "true")).graph) == {"Tanh": 1}


def test_dumps_show_the_graph_around_a_pass(jobs):
    pipeline = jobs.pipeline('stages { name: "s" passes { name: "remove-no-ops" } }')
    debug = jobs.folder / "debug"
    jobs.report(pipeline, "--dump-before=s", "--dump-after=remove-no-ops", "--debug-dir", debug)
    assert "Identity" in (debug / "dumps/001-s.remove-no-ops.before.txt").read_text()
    assert "Identity" not in (debug / "dumps/001-s.remove-no-ops.after.txt").read_text()


def test_a_failure_comes_with_a_reproducer(jobs):
    debug = jobs.folder / "debug"
    expected = (
        'extra.fail-at-exp of the plugin pipeline-test failed at Exp "raise": no exponentials'
    )
    assert expected in jobs.error("--enable=fail-at-exp", "--debug-dir", debug)

    jobs.source = debug / "reproducer/model.onnx"
    assert count_operators(onnx.load(jobs.source).graph) == {"Tanh": 1, "Exp": 1, "Mul": 1}
    pipeline = debug / "reproducer/pipeline.txtpb"
    assert "fold-constants" not in pipeline.read_text()
    assert expected in jobs.error("--pipeline", pipeline)


def test_overridable_initializers_fold_only_on_request(jobs):
    jobs.use("""g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> {
                  n = Neg(w)
                  y = Mul(x, n)
                }""")
    assert "--freeze-initializers" in jobs.report()["warnings"][0]
    graph = jobs.result("--freeze-initializers").graph
    assert ([value.name for value in graph.input], count_operators(graph)) == (["x"], {"Mul": 1})


def test_outputs_keeps_only_what_they_need(jobs):
    graph = jobs.result("--outputs", "bent").graph
    assert [value.name for value in graph.output] == ["bent"]
    assert count_operators(graph) == {"Tanh": 1}


def test_the_manifest_describes_inputs_and_outputs(jobs):
    jobs.use("""g (float[N,2] x, int64[?] k, float w) => (float[N,2] y, int64[?] z)
                <float w = {2}> {
                  y = Mul(x, w)
                  z = Concat<axis = 0>(k, k)
                }""")
    jobs.report("--target", "nothing", command="compile")
    manifest = json.loads((jobs.output / "manifest.json").read_text())
    assert manifest["inputs"] == [
        {"name": "x", "type": "float32", "shape": ["N", 2], "optional": False},
        {"name": "k", "type": "int64", "shape": [None], "optional": False},
        {"name": "w", "type": "float32", "shape": [], "optional": True},
    ]
    assert manifest["outputs"] == [
        {"name": "y", "type": "float32", "shape": ["N", 2]},
        {"name": "z", "type": "int64", "shape": [None]},
    ]


def test_compile_lists_all_that_is_unsupported(jobs):
    jobs.use("""<ir_version: 8, opset_import: ["" : 17, "vendor" : 1]>
                g (float[2] x) => (float[2] y, float[2] z) { y = Sin(x) z = vendor.Blend(x) }""")
    error = jobs.error("--target", "nothing", command="compile")
    for part in ("2 operators are not supported", "vendor.Blend", "Sin", "too wavy"):
        assert part in error


def test_a_huge_recipe_is_never_computed(jobs):
    jobs.use("""g (float x) => (float y) <int64[2] size = {1099511627776, 1099511627776}> {
                  filled = ConstantOfShape<value = float[1] {2}>(size)
                  most = ReduceMax<keepdims = 0>(filled)
                  y = Add(x, most)
                }""")
    assert count_operators(jobs.result().graph)["ConstantOfShape"] == 1
