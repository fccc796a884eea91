#include "server/graph/attribute.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace smelt::server {
namespace {

template <typename T>
T GetOr(const Attributes& attributes, std::string_view name, T fallback) {
  const T* value = attributes.Get<T>(name);
  if (value != nullptr) return *value;
  return fallback;
}

bool SameBits(float a, float b) { return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b); }

bool Same(const Attribute& a, const Attribute& b) {
  if (a.name != b.name || a.value.index() != b.value.index()) return false;
  if (const auto* number = std::get_if<float>(&a.value)) {
    return SameBits(*number, std::get<float>(b.value));
  }
  if (const auto* numbers = std::get_if<std::vector<float>>(&a.value)) {
    return std::ranges::equal(*numbers, std::get<std::vector<float>>(b.value), SameBits);
  }
  return a.value == b.value;
}

}  // namespace

Attributes::Attributes(std::initializer_list<Attribute> attributes) {
  for (const Attribute& attribute : attributes) Set(attribute.name, attribute.value);
}

const AttributeValue* Attributes::Find(std::string_view name) const {
  const auto it = std::ranges::lower_bound(items_, name, {}, &Attribute::name);
  return it != items_.end() && it->name == name ? &it->value : nullptr;
}

int64_t Attributes::Int(std::string_view name, int64_t fallback) const {
  return GetOr(*this, name, fallback);
}

float Attributes::Float(std::string_view name, float fallback) const {
  return GetOr(*this, name, fallback);
}

std::string_view Attributes::String(std::string_view name, std::string_view fallback) const {
  const auto* value = Get<std::string>(name);
  return value != nullptr ? *value : fallback;
}

std::vector<int64_t> Attributes::Ints(std::string_view name, std::vector<int64_t> fallback) const {
  return GetOr(*this, name, std::move(fallback));
}

std::vector<float> Attributes::Floats(std::string_view name, std::vector<float> fallback) const {
  return GetOr(*this, name, std::move(fallback));
}

Graph* Attributes::Body(std::string_view name) const { return GetOr<Graph*>(*this, name, nullptr); }

void Attributes::Set(std::string_view name, AttributeValue value) {
  const auto it = std::ranges::lower_bound(items_, name, {}, &Attribute::name);
  if (it != items_.end() && it->name == name) {
    it->value = std::move(value);
  } else {
    items_.insert(it, {std::string(name), std::move(value)});
  }
}

void Attributes::Erase(std::string_view name) {
  const auto it = std::ranges::find(items_, name, &Attribute::name);
  if (it != items_.end()) items_.erase(it);
}

bool operator==(const Attributes& a, const Attributes& b) {
  return std::ranges::equal(a.items_, b.items_, Same);
}

}  // namespace smelt::server
