// A node's attribute, as it is read and as it is given to a builder.
#ifndef SMELT_PLUGIN_ATTRIBUTE_H_
#define SMELT_PLUGIN_ATTRIBUTE_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "smelt/plugin/abi.h"

namespace smelt {

// Like std::string_view it refers to its name and its lists, so write it in the call that uses it:
//   graph.Build("Transpose", {x}, {{"perm", perm}})
class Attribute {
 public:
  enum class Kind {
    kNone = SMELT_ATTRIBUTE_NONE,
    kInt = SMELT_ATTRIBUTE_INT,
    kFloat = SMELT_ATTRIBUTE_FLOAT,
    kString = SMELT_ATTRIBUTE_STRING,
    kInts = SMELT_ATTRIBUTE_INTS,
    kFloats = SMELT_ATTRIBUTE_FLOATS,
    kStrings = SMELT_ATTRIBUTE_STRINGS,
    kTensor = SMELT_ATTRIBUTE_TENSOR,
    kOther = SMELT_ATTRIBUTE_OTHER,
  };

  // From an integer, a bool, an ElementType, or a floating-point number.
  template <typename Number>
    requires std::is_arithmetic_v<Number> || std::is_enum_v<Number>
  Attribute(std::string_view name, Number value) {
    if constexpr (std::is_floating_point_v<Number>) {
      c_ = {abi::ToC(name), SMELT_ATTRIBUTE_FLOAT, nullptr, 1};
      float_ = static_cast<float>(value);
    } else {
      c_ = {abi::ToC(name), SMELT_ATTRIBUTE_INT, nullptr, 1};
      int_ = static_cast<int64_t>(value);
    }
  }
  Attribute(std::string_view name, std::string_view text)
      : c_{abi::ToC(name), SMELT_ATTRIBUTE_STRING, text.data(), text.size()} {}
  Attribute(std::string_view name, std::span<const int64_t> ints)
      : c_{abi::ToC(name), SMELT_ATTRIBUTE_INTS, ints.data(), ints.size()} {}
  Attribute(std::string_view name, std::span<const float> floats)
      : c_{abi::ToC(name), SMELT_ATTRIBUTE_FLOATS, floats.data(), floats.size()} {}
  Attribute(std::string_view name, const SmeltTensor& tensor)
      : c_{abi::ToC(name), SMELT_ATTRIBUTE_TENSOR, &tensor, 1} {}

  explicit Attribute(const SmeltAttribute& c) : c_(c) {
    if (kind() == Kind::kInt) int_ = *static_cast<const int64_t*>(c.data);
    if (kind() == Kind::kFloat) float_ = *static_cast<const float*>(c.data);
  }

  // For Rewriter::Clone: leaves the attribute out.
  static Attribute Without(std::string_view name) {
    return Attribute(SmeltAttribute{abi::ToC(name), SMELT_ATTRIBUTE_NONE, nullptr, 0});
  }

  std::string_view name() const { return abi::FromC(c_.name); }
  Kind kind() const { return static_cast<Kind>(c_.kind); }
  explicit operator bool() const { return kind() != Kind::kNone; }

  // An attribute that is absent, or of another kind, gives the fallback or nothing.
  int64_t Int(int64_t fallback = 0) const { return kind() == Kind::kInt ? int_ : fallback; }
  float Float(float fallback = 0) const { return kind() == Kind::kFloat ? float_ : fallback; }
  std::string_view String(std::string_view fallback = {}) const {
    const std::span<const char> chars = As<char>(Kind::kString);
    return kind() == Kind::kString ? std::string_view(chars.data(), chars.size()) : fallback;
  }
  std::vector<int64_t> Ints() const {
    const std::span<const int64_t> ints = As<int64_t>(Kind::kInts);
    return {ints.begin(), ints.end()};
  }
  std::vector<float> Floats() const {
    const std::span<const float> floats = As<float>(Kind::kFloats);
    return {floats.begin(), floats.end()};
  }
  std::vector<std::string_view> Strings() const {
    std::vector<std::string_view> strings;
    for (SmeltString text : As<SmeltString>(Kind::kStrings)) strings.push_back(abi::FromC(text));
    return strings;
  }
  const SmeltTensor* Tensor() const { return As<SmeltTensor>(Kind::kTensor).data(); }

  // Refers to this object.
  SmeltAttribute ToC() const {
    SmeltAttribute c = c_;
    if (kind() == Kind::kInt) c.data = &int_;
    if (kind() == Kind::kFloat) c.data = &float_;
    return c;
  }

 private:
  template <typename T>
  std::span<const T> As(Kind wanted) const {
    if (kind() != wanted) return {};
    return {static_cast<const T*>(c_.data), c_.count};
  }

  SmeltAttribute c_{};
  int64_t int_ = 0;
  float float_ = 0;
};

}  // namespace smelt

#endif  // SMELT_PLUGIN_ATTRIBUTE_H_
