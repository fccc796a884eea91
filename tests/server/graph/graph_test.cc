#include "server/graph/graph.h"

#include <cmath>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "server/graph/edit.h"
#include "server/graph/model.h"
#include "server/graph/printer.h"
#include "server/graph/verifier.h"

namespace smelt::server {
namespace {

class GraphTest : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(Verify(model), absl::OkStatus()); }

  static Value* Op(Graph& in, const std::string& type, std::vector<Value*> inputs) {
    return in.AddNode({type, std::move(inputs)})->output();
  }
  Value* Op(const std::string& type, std::vector<Value*> inputs) {
    return Op(graph, type, std::move(inputs));
  }
  std::string Order() const {
    std::string order;
    for (const Node* node : AllNodes(graph)) order += node->op_type() + " ";
    return order;
  }
  static absl::Status Replace(Value* from, Value* to) { return ReplaceValues({{{from, to}}}); }

  Model model;
  Graph& graph = model.graph();
  Value* x = graph.AddInput("x", Type::TensorOf(ElementType::kFloat32, Shape{2}));
};

TEST_F(GraphTest, ReplacingMovesTheNewValueUpAndKeepsOutputNames) {
  Value* a = Op("A", {x});
  graph.AddOutput(Op("B", {a}));
  graph.AddOutput(a, {"result"});
  Value* d = Op("D", {Op("C", {x})});
  ASSERT_TRUE(Replace(a, d).ok());
  EXPECT_EQ(EraseDeadNodes(graph), 1);
  EXPECT_EQ(Order(), "C D B ");
  EXPECT_EQ(graph.outputs()[1], d);
  EXPECT_EQ(graph.output_info(1).name, "result");
}

TEST_F(GraphTest, ARefusedReplacementChangesNothing) {
  Value* a = Op("A", {x});
  Value* b = Op("B", {a});
  Value* c = Op("C", {b});
  graph.AddOutput(c);
  const std::string before = ToString(graph);
  EXPECT_TRUE(ReplaceValues({{{c, x}, {a, b}}}).message().ends_with("would make a cycle"));
  EXPECT_FALSE(Replace(x, model.NewConstant(Tensor::Of<float>({3}, {1, 2, 3}))).ok());
  EXPECT_EQ(ToString(graph), before);
}

TEST_F(GraphTest, ABodyCapturesOuterValuesAndHidesItsOwn) {
  Value* a = Op("A", {x});
  Graph& body = *model.NewGraph();
  Value* inner = Op(body, "Inner", {a, model.NewConstant(Tensor::Scalar(1.0F))});
  body.AddOutput(inner);
  Node* loop = graph.AddNode({"Loop", {}, {{"body", &body}}});
  graph.AddOutput(loop->output());
  EXPECT_EQ(Captures(body), std::vector{a});
  EXPECT_EQ(EraseDeadNodes(graph), 0);
  EXPECT_FALSE(Replace(loop->output(), inner).ok());
  EXPECT_FALSE(Replace(a, loop->output()).ok());
  EXPECT_EQ(ToString(model.Clone()->graph()), ToString(graph));

  graph.SetOutput(0, x);
  EXPECT_EQ(EraseDeadNodes(graph), 2);
  EXPECT_TRUE(inner->erased());
}

TEST_F(GraphTest, FactsOfABodyStayThereUntilItIsInlined) {
  const Dim n = model.dims().InputSymbol("n");
  Graph& branch = *model.NewGraph();
  branch.AddOutput(Op(branch, "A", {x}));
  Node* node = graph.AddNode({"If", {}, {{"then_branch", &branch}}});
  graph.AddOutput(node->output());
  {
    const FactScope scope(branch);
    model.dims().RequireLessEqual(n, 4);
  }
  EXPECT_EQ(LessEqual(n, 4), Truth::kUnknown);
  ASSERT_TRUE(ReplaceWithBody(*node, branch, {}).ok());
  EXPECT_EQ(LessEqual(n, 4), Truth::kYes);
  EXPECT_EQ(Order(), "A ");
}

TEST_F(GraphTest, OutliningSortsTheNodesInBetweenAndInliningUndoesIt) {
  Value* a = Op("A", {x});
  Value* reader = Op("Reader", {a});
  Value* b = Op("B", {a, Op("Needed", {x})});
  Value* c = Op("C", {b, reader});
  graph.AddOutput(c);
  EXPECT_FALSE(OutlineRegion({{a->producer(), c->producer()}}).ok());

  Node* region = *OutlineRegion({{b->producer(), a->producer()}});
  EXPECT_EQ(Order(), "Needed Region A B Reader C ");
  EXPECT_EQ(region->inputs().size(), 2);
  EXPECT_EQ(region->outputs().size(), 2);
  ASSERT_EQ(Verify(model), absl::OkStatus());

  ASSERT_TRUE(ReplaceWithBody(*region, *region->bodies()[0], region->inputs()).ok());
  EXPECT_EQ(Order(), "Needed A B Reader C ");
}

TEST_F(GraphTest, TheOrderSurvivesManyInsertionsAtOnePlace) {
  constexpr int kCount = 100'000;
  Node* last = Op("Last", {x})->producer();
  Value* tip = x;
  for (int i = 0; i < kCount; ++i) tip = (*InsertNode(graph, {"A", {tip}}, last))->output();
  for (int i = 0; i < kCount; ++i) graph.AddNode({"B", {x}}, graph.first());
  ASSERT_EQ(Verify(model), absl::OkStatus());
  EXPECT_EQ(EraseIfDead({{tip->producer()}}), kCount);
}

TEST_F(GraphTest, TheVerifierNamesANodeThatComesBeforeItsOperand) {
  Value* a = Op("A", {x});
  Node* b = graph.AddNode({.op_type = "B", .inputs = {a}, .name = "early"}, a->producer());
  EXPECT_EQ(Verify(model).message(), "B \"early\": operand 0 is used before its definition");
  graph.MoveNode(b);
}

TEST(TensorTest, ALazyTensorHoldsItsDataOnlyWhileItIsLoaded) {
  int runs = 0;
  const Tensor lazy = Tensor::Lazy(ElementType::kInt64, {2}, [&] {
    ++runs;
    return Tensor::Ints({{4, 5}});
  });
  {
    const Tensor loaded = *lazy.Load();
    EXPECT_EQ(*lazy.Load(), loaded);
    EXPECT_EQ(runs, 1);
  }
  EXPECT_EQ(lazy.Reshaped({1, 2}).IntAt(1), 5);
  EXPECT_EQ(runs, 2);
}

TEST(TensorTest, HalfPrecisionRoundsToNearestEven) {
  const std::vector<double> values = {1 + 0x1p-8, 1 + 0x3p-8, 2049, INFINITY};
  EXPECT_EQ(Tensor::FromDoubles(ElementType::kBfloat16, {4}, values).ToDoubles(),
            (std::vector<double>{1, 1 + 0x1p-6, 2048, INFINITY}));
  EXPECT_EQ(Tensor::FromDoubles(ElementType::kFloat16, {4}, values).ToDoubles(),
            (std::vector<double>{1 + 0x1p-8, 1 + 0x3p-8, 2048, INFINITY}));
}

}  // namespace
}  // namespace smelt::server
