#include "backends/cuda/tensor_maps.hpp"

#include <array>

namespace frit::cuda {
namespace {

constexpr cuuint64_t element_bytes = 2;

CUtensorMap encoded(const codegen::TensorMap& layout, void* address) {
  std::array<cuuint64_t, 3> sizes{};
  std::array<cuuint64_t, 2> strides{};
  std::ranges::copy(layout.sizes, sizes.begin());
  for (std::size_t i = 0; i < strides.size(); ++i) strides[i] = element_bytes * layout.strides[i];
  constexpr std::array<cuuint32_t, 3> box{codegen::TensorMap::box, codegen::TensorMap::box, 1};
  constexpr std::array<cuuint32_t, 3> steps{1, 1, 1};
  CUtensorMap map;
  // What lies outside the sizes is read as zeros.
  check(driver().cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, sizes.size(), address, sizes.data(),
                                        strides.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                                        CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                                        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describing a matrix");
  return map;
}

}  // namespace

TensorMaps::TensorMaps(const codegen::Kernel& kernel) : maps_(kernel.tensor_maps.size()) {
  for (const codegen::TensorMap& layout : kernel.tensor_maps)
    sources_.push_back({layout, kernel.buffers[layout.buffer].slot, kernel.arguments[layout.offset]});
}

bool TensorMaps::bind(const Bindings& bindings) {
  bool changed = false;
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    Source& source = sources_[i];
    void* const address = bindings.address_of(source.slot) + element_bytes * source.offset.word(bindings.params);
    if (address == source.address) continue;
    maps_[i] = encoded(source.layout, address);
    source.address = address;
    changed = true;
  }
  return changed;
}

}  // namespace frit::cuda
