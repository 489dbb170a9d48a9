#include "core/dtype.hpp"

#include <array>

namespace frit {
namespace {

struct DTypeFacts {
  std::string_view name;
  std::size_t size;
};

constexpr std::array<DTypeFacts, 8> facts{{{"bool", 1},
                                           {"uint8", 1},
                                           {"int32", 4},
                                           {"int64", 8},
                                           {"float16", 2},
                                           {"bfloat16", 2},
                                           {"float32", 4},
                                           {"float64", 8}}};

}  // namespace

std::string_view to_string(DType dtype) { return facts[static_cast<std::size_t>(dtype)].name; }

std::size_t item_size(DType dtype) { return facts[static_cast<std::size_t>(dtype)].size; }

DType result_type(DType a, DType b) {
  if (a == b) return a;
  if (kind_rank(a) != kind_rank(b)) return kind_rank(a) > kind_rank(b) ? a : b;
  if (item_size(a) == item_size(b)) return float32;  // Neither 16-bit float holds the other.
  return item_size(a) > item_size(b) ? a : b;
}

}  // namespace frit
