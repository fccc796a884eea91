// The element types of a bundle's inputs and outputs, and their names in a manifest.
#ifndef SMELT_SDK_RUNTIME_ELEMENT_TYPE_H_
#define SMELT_SDK_RUNTIME_ELEMENT_TYPE_H_

#include <dlpack/dlpack.h>

#include <cstddef>

namespace smelt::runtime {

struct ElementType {
  const char* name;
  DLDataType type;
};

inline constexpr ElementType kElementTypes[] = {
    {"bool", {kDLBool, 8, 1}},      {"int8", {kDLInt, 8, 1}},
    {"int16", {kDLInt, 16, 1}},     {"int32", {kDLInt, 32, 1}},
    {"int64", {kDLInt, 64, 1}},     {"uint8", {kDLUInt, 8, 1}},
    {"uint16", {kDLUInt, 16, 1}},   {"uint32", {kDLUInt, 32, 1}},
    {"uint64", {kDLUInt, 64, 1}},   {"bfloat16", {kDLBfloat, 16, 1}},
    {"float16", {kDLFloat, 16, 1}}, {"float32", {kDLFloat, 32, 1}},
    {"float64", {kDLFloat, 64, 1}},
};

inline bool SameType(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

inline size_t ElementBytes(DLDataType type) { return type.bits / 8; }

}  // namespace smelt::runtime

#endif  // SMELT_SDK_RUNTIME_ELEMENT_TYPE_H_
