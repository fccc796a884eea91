#ifndef SERVER_GRAPH_ATTRIBUTE_H_
#define SERVER_GRAPH_ATTRIBUTE_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "server/graph/tensor.h"
#include "server/graph/type.h"

namespace smelt::server {

class Graph;

// A kind of attribute that Smelt only carries through, as a serialized AttributeProto.
struct OpaqueAttribute {
  std::string proto;
  friend bool operator==(const OpaqueAttribute& a, const OpaqueAttribute& b) = default;
};

using AttributeValue = std::variant<int64_t, float, std::string, Tensor, Graph*, Type,
                                    std::vector<int64_t>, std::vector<float>,
                                    std::vector<std::string>, std::vector<Graph*>, OpaqueAttribute>;

struct Attribute {
  std::string name;
  AttributeValue value;
};

// A node's attributes, sorted by name. One that the model leaves out is absent here too.
class Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<Attribute> attributes);

  const AttributeValue* Find(std::string_view name) const;
  bool Has(std::string_view name) const { return Find(name) != nullptr; }
  // Null if the attribute is absent or of another kind.
  template <typename T>
  const T* Get(std::string_view name) const {
    return std::get_if<T>(Find(name));
  }
  int64_t Int(std::string_view name, int64_t fallback) const;
  float Float(std::string_view name, float fallback) const;
  std::string_view String(std::string_view name, std::string_view fallback = "") const;
  std::vector<int64_t> Ints(std::string_view name, std::vector<int64_t> fallback = {}) const;
  std::vector<float> Floats(std::string_view name, std::vector<float> fallback = {}) const;
  Graph* Body(std::string_view name) const;

  void Set(std::string_view name, AttributeValue value);
  void Erase(std::string_view name);

  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }
  size_t size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  const Attribute& operator[](size_t index) const { return items_[index]; }

  // Floats compare by their bits, and bodies by identity.
  friend bool operator==(const Attributes& a, const Attributes& b);

 private:
  std::vector<Attribute> items_;
};

}  // namespace smelt::server

#endif  // SERVER_GRAPH_ATTRIBUTE_H_
