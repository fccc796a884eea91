// The host as a plugin sees it, through the C++ SDK. This program is its own plugin.
#include "server/host/host.h"

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/graph/verifier.h"
#include "server/onnx/import.h"
#include "server/ops/evaluate.h"
#include "server/ops/infer.h"
#include "server/ops/lower.h"
#include "smelt/plugin/backend.h"
#include "smelt/plugin/fusion.h"
#include "smelt/plugin/operator.h"
#include "smelt/plugin/pass.h"
#include "smelt/plugin/pattern.h"
#include "smelt/plugin/visitor.h"

namespace smelt {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

std::function<Outcome(Node, Rewriter&)> the_rule;
std::function<Outcome(Graph, Rewriter&)> the_walk;
std::function<Outcome(Graph, BundleWriter&)> the_compiler;

Outcome Walk(Graph graph, Rewriter& rewriter) { return the_walk(graph, rewriter); }

const Registered kRule(Pass{
    .name = "rule",
    .options = {{"size", OptionType::kInt, "3"}},
    .rules = {{+[](Node node, Rewriter& graph) { return the_rule(node, graph); }}},
});
const Registered kWalk(Pass{.name = "walk", .run = Walk});
const Registered kLoweredWalk(Pass{.name = "lowered", .kind = PassKind::kBackend, .run = Walk});
const Registered kBackend(Backend{
    .name = "toy",
    .keeps_whole = [](Node node, const Context&) { return node.Is("Softmax"); },
    .supports = [](Node node, const Context&) { return node.Is("Tan") ? Decline("no") : Ok(); },
    .compile = [](Graph graph, BundleWriter& bundle) { return the_compiler(graph, bundle); },
});
const Registered kCount(Operator{
    .domain = "toy",
    .type = "Count",
    .infer =
        [](Node, OutputTypes& outputs) {
          outputs.Set(0, ElementType::kI64, {});
          return Ok();
        },
    .evaluate =
        [](Node node, OutputBuilder& graph) {
          return graph.Return({graph.Int(std::ssize(*node.input(0).floats()))});
        },
});

}  // namespace
}  // namespace smelt

SMELT_PLUGIN("test", "1")

namespace smelt {
namespace {

class HostTest : public testing::Test {
 protected:
  HostTest() { EXPECT_TRUE(plugins_.Add(smelt_plugin, "test").ok()); }

  void Load(const std::string& graph, int opset = 17) {
    const std::string header =
        "<ir_version: 8, opset_import: [\"\": " + std::to_string(opset) + ", \"toy\": 1]> g ";
    model_ = server::ImportModelBytes(header + graph, {.format = server::ModelFormat::kText})
                 .value()
                 .model;
    ASSERT_EQ(InferModel(plugins_.ops(), *model_), absl::OkStatus());
  }
  server::Host MakeHost() { return {plugins_, *model_, settings_}; }
  void UseBackend() {
    settings_.backend = plugins_.FindBackend("toy");
    settings_.target = "toy:one";
  }

  server::PassResult Run(const char* pass, const server::OptionValues& options = {}) {
    server::PassResult result = MakeHost().RunPass(*plugins_.FindPass(pass), options);
    EXPECT_EQ(Verify(*model_), absl::OkStatus());
    return result;
  }
  server::PassResult Apply(const char* op, const decltype(the_rule)& rule) {
    the_rule = [=](Node node, Rewriter& graph) {
      return node.Is(op) ? rule(node, graph) : NoMatch();
    };
    return Run("rule");
  }

  std::string Operators() const {
    std::string all;
    for (const server::Node* node : AllNodes(model_->graph())) {
      all += (all.empty() ? "" : " ") + node->op_type();
    }
    return all;
  }

  server::PluginSet plugins_;
  server::HostSettings settings_;
  std::unique_ptr<server::Model> model_;
};

Outcome CancelPairs(Node outer, Rewriter& graph) {
  const Node inner = outer.input(0).producer();
  return inner.Is("Neg") ? graph.Replace(outer, inner.input(0)) : NoMatch();
}

constexpr char kBranches[] = R"((float[2] x, bool c) => (float[2] y) {
  a = Neg(x)
  y = If<then_branch = t () => (float[2] p) { b = Neg(a) p = Exp(b) },
         else_branch = e () => (float[2] q) { q = Abs(x) }>(c)
})";

TEST_F(HostTest, RulesReachIntoBodiesAndDeadNodesGo) {
  Load(kBranches);
  const server::PassResult result = Apply("Neg", CancelPairs);
  EXPECT_TRUE(result.changed);
  EXPECT_EQ(result.rewrites, 1);
  EXPECT_EQ(Operators(), "If Abs Exp");
}

TEST_F(HostTest, WhatARuleBuildsIsOfferedToo) {
  Load("(float[2] x) => (float[2] y) { a = Neg(x) y = Abs(a) }");
  the_rule = [](Node node, Rewriter& graph) {
    if (node.Is("Abs")) return graph.Replace(node, graph.Build("Neg", {node.input(0)}));
    return node.Is("Neg") ? CancelPairs(node, graph) : NoMatch();
  };
  EXPECT_EQ(Run("rule").rewrites, 2);
  EXPECT_EQ(Operators(), "");
  EXPECT_EQ(model_->graph().output_info(0).name, "y");
}

TEST_F(HostTest, ADeclinedRuleLeavesNoNodeAndNoFact) {
  Load("(float[N] x, float[4] z) => (float[N] y, float[4] w) { y = Abs(x) w = Neg(z) }");
  const server::PassResult result = Apply("Abs", [](Node node, Rewriter& graph) {
    EXPECT_TRUE(graph.MatMul(node.input(0), node.graph().inputs()[1]));
    return Decline("second thoughts");
  });
  EXPECT_FALSE(result.changed);
  EXPECT_EQ(result.matches, 1);
  EXPECT_THAT(result.declined, ElementsAre(Pair("second thoughts", 1)));
  EXPECT_EQ(Operators(), "Abs Neg");
  EXPECT_THAT(model_->dims().facts(), testing::IsEmpty());
}

TEST_F(HostTest, BuildingTheSameAgainIsNoChange) {
  Load("(float[N] x) => (float[N] y) <float two = {2}> { y = Mul(x, two) }");
  EXPECT_FALSE(Apply("Mul", [](Node node, Rewriter& graph) {
                 return graph.Replace(node,
                                      graph.Mul(node.input(0), graph.Scalar(ElementType::kF32, 2)));
               }).changed);
}

TEST_F(HostTest, RulesThatUndoEachOtherAreStopped) {
  Load("(float[2] x, float[2] z) => (float[2] y) { y = Add(x, z) }");
  const server::PassResult result = Apply("Add", [](Node node, Rewriter& graph) {
    return graph.Replace(node, graph.Add(node.input(1), node.input(0)));
  });
  EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("were stopped")));
  EXPECT_EQ(Operators(), "Add");
}

TEST_F(HostTest, BadReplacementsAreDeclined) {
  using Make = Value (*)(Node, Rewriter&);
  const std::pair<Make, const char*> cases[] = {
      {[](Node n, Rewriter& g) { return g.Cast(n.input(0), ElementType::kI32); }, "of type"},
      {[](Node n, Rewriter& g) { return g.Build("Neg", {n.output()}); }, "cycle"},
      {[](Node n, Rewriter& g) { return g.Build("Gelu", {n.input(0)}); }, "opset 17"},
      {[](Node n, Rewriter&) { return n.input(7); }, "null"},
      // A refused value must not pass for an optional input that is left out.
      {[](Node n, Rewriter& g) {
         return g.Build("Clip", {n.input(0), g.Build("Gelu", {n.input(0)})});
       },
       "opset 17"},
  };
  for (const auto& [make, reason] : cases) {
    Load("(float[2] x) => (float[2] y) { y = Abs(x) }");
    const server::PassResult result = Apply(
        "Abs", [&](Node node, Rewriter& graph) { return graph.Replace(node, make(node, graph)); });
    EXPECT_THAT(result.declined, ElementsAre(Pair(HasSubstr(reason), 1)));
    EXPECT_EQ(Operators(), "Abs");
  }
}

TEST_F(HostTest, ABuilderLackingAnOperandDeclines) {
  Load("(float[2] x) => (float[2] y) { y = Abs(x) }");
  for (const char* op : {"Add", "Reshape", "Conv", "Gather", "Concat", "NoSuchOperator"}) {
    const server::PassResult result = Apply("Abs", [&](Node node, Rewriter& graph) {
      return graph.Replace(node, graph.Build(op, {Value(), node.input(0)}));
    });
    EXPECT_FALSE(result.changed) << op;
  }
}

TEST_F(HostTest, FailuresNameTheNodeAndKeepTheGraph) {
  Load("(float[2] x) => (float[2] y) { [mine] y = Abs(x) }");
  server::PassResult result = Apply("Abs", [](Node node, Rewriter& graph) -> Outcome {
    graph.Build("Neg", {node.input(0)});
    throw std::range_error("ouch");
  });
  EXPECT_EQ(result.status.message(), "ouch");
  EXPECT_THAT(result.failed_node, HasSubstr("mine"));
  EXPECT_EQ(Operators(), "Abs");

  result = Apply("Abs", [](Node, Rewriter& graph) {
    return graph.StringOption("size").empty() ? Ok() : NoMatch();
  });
  EXPECT_THAT(result.status.message(), HasSubstr("no option \"size\""));
}

TEST_F(HostTest, OptionsHaveDefaults) {
  Load("(float[2] x) => (float[2] y) { y = Abs(x) }");
  the_rule = [](Node, Rewriter& graph) {
    graph.Count("seen", graph.IntOption("size"));
    return NoMatch();
  };
  EXPECT_EQ(Run("rule").counters["seen"], 3);
  EXPECT_EQ(Run("rule", {{"size", "5"}}).counters["seen"], 5);
  EXPECT_FALSE(Run("rule", {{"size", "many"}}).status.ok());
}

TEST_F(HostTest, BuildersFoldUnlessThatBloatsOrTheWeightIsTrained) {
  Load("(float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }");
  const auto check = [](Node node, Rewriter& graph) {
    const Value doubled = graph.Add(node.input(1), node.input(1));
    if (graph.mode() == Mode::kTrain) {
      EXPECT_TRUE(doubled.producer().Is("Add"));
      return Decline("checked");
    }
    EXPECT_EQ(doubled.floats(), std::vector<double>({2, 4}));
    EXPECT_FALSE(graph.Build("Expand", {doubled, graph.Ints({100000, 2})}).is_constant());
    EXPECT_EQ(graph.Build("toy.Count", {doubled}).int_scalar(), 2);
    return Decline("checked");
  };
  EXPECT_EQ(Apply("Add", check).matches, 1);
  settings_.train = true;
  EXPECT_EQ(Apply("Add", check).matches, 1);
}

TEST_F(HostTest, UsersLearnFromAReplacement) {
  Load("(float[6] x, int64[2] s) => (float[A,B] y) { t = Abs(s) r = Reshape(x, t) y = Neg(r) }");
  Apply("Abs", [](Node node, Rewriter& graph) { return graph.Replace(node, graph.Ints({2, 3})); });
  EXPECT_EQ(model_->graph().outputs()[0]->type().ToString(), "float32[2,3]");
}

TEST_F(HostTest, ABodyAndItsOwnerLearnFromAReplacement) {
  Load(R"((float[6] x, int64[2] s, bool c) => (float[A,B] y) {
    t = Abs(s)
    r = If<then_branch = a () => (float[C,D] p) { p = Reshape(x, t) },
           else_branch = b () => (float[E,F] q) { u = Abs(s) q = Reshape(x, u) }>(c)
    y = Neg(r)
  })");
  Apply("Abs", [](Node node, Rewriter& graph) { return graph.Replace(node, graph.Ints({2, 3})); });
  EXPECT_EQ(model_->graph().outputs()[0]->type().ToString(), "float32[2,3]");
}

TEST_F(HostTest, SharedNodesMayOutliveAMatch) {
  Load("(float[2] x) => (float[2] y, float[2] a) { a = Neg(x) y = Add(a, x) }");
  const server::PassResult result = Apply("Add", [](Node sum, Rewriter&) {
    Capture x;
    EXPECT_TRUE(Match(sum, Op("Add", {x, Op("Neg", {x}).Shared()})).ok());
    EXPECT_EQ(x->name(), "x");
    return Match(sum, Op("Add", {x, Op("Neg", {x})}));
  });
  EXPECT_THAT(result.declined, ElementsAre(Pair(HasSubstr("used outside"), 1)));
}

TEST_F(HostTest, AFusionPatternKeepsToItsCountsAndItsVeto) {
  FusionPattern pattern = {.steps = {{.ops = {"Abs"}},
                                     {.classes = {OpClass::kElementwise}, .least = 2, .most = 3},
                                     {.ops = {"Exp"}}}};
  const auto fuse = [&](const std::string& nodes) {
    Load("(float[2] x) => (float[2] y) { a = Abs(x) " + nodes + " }");
    Apply("Abs", [&](Node head, Rewriter& graph) { return pattern.Fuse(head, graph); });
    return Operators();
  };
  // The repeat has to give back the Exp.
  const std::string fitting = "b = Neg(a) c = Neg(b) d = Exp(c) y = Sin(d)";
  EXPECT_EQ(fuse(fitting), "Region Abs Neg Neg Exp Sin");
  EXPECT_EQ(model_->graph().num_nodes(), 2);
  EXPECT_EQ(fuse("b = Neg(a) y = Exp(b)"), "Abs Neg Exp");
  EXPECT_EQ(fuse("b = Neg(a) c = Neg(b) d = Neg(c) e = Neg(d) y = Exp(e)"),
            "Abs Neg Neg Neg Neg Exp");
  pattern.veto = [](const std::vector<Node>&, const Context&) { return Decline("never"); };
  EXPECT_EQ(fuse(fitting), "Abs Neg Neg Exp Sin");
}

TEST_F(HostTest, DimensionsBecomeValuesAtAnyOpset) {
  for (int opset : {12, 17}) {
    Load("(float[N,M,1] x, int64[7] s) => (int64[7] y) { y = Abs(s) }", opset);
    Apply("Abs", [](Node node, Rewriter& graph) {
      const Shape x = node.graph().inputs()[0].shape();
      EXPECT_EQ(Less(x[0], x[0] + 1), Answer::kYes);
      EXPECT_EQ(Equal(x[0], x[1]), Answer::kUnknown);
      return graph.Replace(node, graph.Dims({x[0], x[1], 9, FloorDiv(x[0] - x[1], 2), Mod(-x[1], 3),
                                             Max(x[0], x[1]), x[0] * x[1]}));
    });
    const server::Tensor inputs[] = {server::Tensor::Of({2, 5, 1}, std::vector<float>(10)),
                                     server::Tensor::Of({7}, std::vector<int64_t>(7))};
    EXPECT_THAT(EvaluateGraph(plugins_.ops(), model_->graph(), inputs).value()[0].ToInts(),
                ElementsAre(2, 5, 9, -2, 1, 5, 10));
  }
}

TEST_F(HostTest, VisitorsDescendAndMutatorsTally) {
  Load(kBranches);
  std::string seen;
  the_walk = [&](Graph graph, Rewriter& rewriter) {
    if (graph.owner()) return Ok();
    Visit(graph, On({"Abs", "Exp"}, [&](Node) { seen += "*"; }),
          Otherwise([&](Node node) { seen += node.op(); }));
    return Mutate(graph, rewriter, On("If", [](Node) { return Decline("a branch"); }),
                  On("Exp", [&](Node exp) {
                    return rewriter.Replace(exp, rewriter.Build("Sin", exp.inputs()));
                  }));
  };
  EXPECT_THAT(Run("walk").declined, ElementsAre(Pair("a branch", 1)));
  EXPECT_EQ(seen, "NegIf*Neg*");
  EXPECT_EQ(Operators(), "Neg If Abs Neg Sin");
}

TEST_F(HostTest, BackendPassesExpandCopyAndFuse) {
  Load(R"((float[N,4] x) => (float[N,4] y) {
    [first] a = Neg(x) [second] b = Softmax(a) [third] y = Add(a, b) })");
  UseBackend();
  const auto keeps_whole = [&](const server::Node& node) { return *MakeHost().KeepsWhole(node); };
  ASSERT_TRUE(LowerModel(plugins_.ops(), *model_, {.keeps_whole = keeps_whole})->empty());
  ASSERT_EQ(Operators(), "Neg Softmax Add");

  the_walk = [](Graph graph, Rewriter& rewriter) {
    const std::vector<Node> nodes = graph.nodes();
    EXPECT_THAT(rewriter.Fuse({nodes[0], nodes[2]}).reason(), HasSubstr("comes back"));
    const Value copy = rewriter.Clone(nodes[0], nodes[0].inputs());
    SMELT_TRY(rewriter.SetInput(nodes[2], 0, copy));
    SMELT_TRY(rewriter.Expand(nodes[1]));
    Node region;
    SMELT_TRY(rewriter.Fuse({nodes[2], copy.producer()}, {{"kind", "loop"}}, &region));
    EXPECT_EQ(region.attribute("kind").String(), "loop");
    EXPECT_EQ(region.input_count(), 2);
    return Ok();
  };
  EXPECT_EQ(Run("lowered").rewrites, 3);
  EXPECT_THAT(Operators(), testing::MatchesRegex("Neg .*ReduceMax.* Region Neg Add"));

  the_compiler = [](Graph graph, BundleWriter& bundle) {
    bundle.AddStep("last", "loop", {graph.nodes().back()});
    SMELT_TRY(bundle.Append("toy.bin", std::as_bytes(std::span("ab", 2))));
    return bundle.Append("toy.bin", std::as_bytes(std::span("c", 1)));
  };
  const server::CompiledBundle bundle = MakeHost().Compile(testing::TempDir()).value();
  EXPECT_EQ(bundle.target, "toy:one");
  EXPECT_THAT(bundle.file_bytes, ElementsAre(Pair("toy.bin", 3)));
  EXPECT_THAT(bundle.steps[0].nodes, ElementsAre("first", "third"));
}

TEST_F(HostTest, ABackendRefusesNodesAndStaysInItsFolder) {
  Load("(float[2] x) => (float[2] y) { y = Tan(x) }");
  UseBackend();
  EXPECT_EQ(MakeHost().Supports(*model_->graph().first()), absl::UnimplementedError("no"));
  the_compiler = [](Graph, BundleWriter& bundle) { return bundle.Append("../toy.bin", {}); };
  EXPECT_THAT(MakeHost().Compile(testing::TempDir()).status().message(),
              HasSubstr("cannot write a file named"));
}

}  // namespace
}  // namespace smelt
