#include "server/graph/printer.h"

#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace smelt::server {
namespace {

constexpr int64_t kMaxPrintedElements = 8;

std::string Quote(std::string_view text) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\"");
}

template <typename Items, typename Print>
std::string Join(const Items& items, std::string_view separator, Print print) {
  return absl::StrJoin(items, separator,
                       [&](std::string* out, const auto& item) { out->append(print(item)); });
}

struct AttributePrinter {
  std::string operator()(int64_t value) const { return absl::StrCat(value); }
  std::string operator()(float value) const { return absl::StrCat(value); }
  std::string operator()(const std::string& value) const { return Quote(value); }
  std::string operator()(const Tensor& value) const { return ToString(value); }
  std::string operator()(const Type& value) const { return value.ToString(); }
  std::string operator()(Graph* /*value*/) const { return "graph"; }
  std::string operator()(const OpaqueAttribute& /*value*/) const { return "opaque"; }
  template <typename T>
  std::string operator()(const std::vector<T>& values) const {
    return absl::StrCat("[", Join(values, ",", *this), "]");
  }
};

class Printer {
 public:
  std::string Print(const Graph& graph) {
    // A graph to open, or the node at which to go on in an open one.
    struct Task {
      const Graph* graph;
      const Node* node;
      size_t indent;
    };
    auto or_return = [](const Graph& in, const Node* node) {
      return node != nullptr ? node : in.return_node();
    };
    auto reference = [this](const Value* value) { return Reference(value); };
    auto definition = [this](const Value* value) { return Definition(value); };

    std::string text;
    std::vector<Task> tasks = {{&graph, nullptr, 0}};
    while (!tasks.empty()) {
      const auto [in, node, indent] = tasks.back();
      tasks.pop_back();
      const std::string margin(indent, ' ');
      if (node == nullptr) {
        absl::StrAppend(&text, margin, "graph(", Join(in->inputs(), ", ", definition), ") {\n");
        tasks.push_back({in, or_return(*in, in->first()), indent});
      } else if (node->is_return()) {
        absl::StrAppend(&text, margin, "  return ", Join(in->outputs(), ", ", reference), "\n",
                        margin, "}\n");
      } else {
        absl::StrAppend(&text, margin, "  ", Join(node->outputs(), ", ", definition), " = ");
        absl::StrAppend(&text, node->QualifiedType(), "(", Join(node->inputs(), ", ", reference),
                        ")", Print(node->attributes()), "\n");
        tasks.push_back({in, or_return(*in, node->next()), indent});
        for (size_t i = node->bodies().size(); i-- > 0;) {
          tasks.push_back({node->bodies()[i], nullptr, indent + 4});
        }
      }
    }
    return text;
  }

 private:
  static std::string Print(const Attributes& attributes) {
    if (attributes.empty()) return "";
    auto print = [](const Attribute& attribute) {
      return absl::StrCat(attribute.name, "=", std::visit(AttributePrinter(), attribute.value));
    };
    return absl::StrCat(" {", Join(attributes, ", ", print), "}");
  }

  std::string Definition(const Value* value) {
    if (value == nullptr) return "_";
    return absl::StrCat(Reference(value), ": ", value->type().ToString(),
                        value->contents() ? " is " + ToString(*value->contents()) : "");
  }

  std::string Reference(const Value* value) {
    if (value == nullptr) return "_";
    if (value->constant() != nullptr) return ToString(*value->constant());
    std::string& name = names_[value];
    if (name.empty()) {
      name = absl::Utf8SafeCEscape(value->name);
      while (name.empty() || !taken_.insert(name).second) name = absl::StrCat(next_number_++);
    }
    return "%" + name;
  }

  absl::flat_hash_map<const Value*, std::string> names_;
  absl::flat_hash_set<std::string> taken_;
  int64_t next_number_ = 0;
};

}  // namespace

std::string ToString(const Graph& graph) { return Printer().Print(graph); }

std::string ToString(const Tensor& tensor) {
  std::string elements = "...";
  if (tensor.size() <= kMaxPrintedElements && !tensor.is_lazy()) {
    if (tensor.type() == ElementType::kString) {
      elements = Join(tensor.strings(), ",", Quote);
    } else if (IsPlain(tensor.type())) {
      elements = IsFloat(tensor.type()) ? absl::StrJoin(tensor.ToDoubles(), ",")
                                        : absl::StrJoin(tensor.ToInts(), ",");
    }
  }
  return absl::StrCat(Name(tensor.type()), "[", absl::StrJoin(tensor.shape(), ","), "]{", elements,
                      "}");
}

}  // namespace smelt::server
