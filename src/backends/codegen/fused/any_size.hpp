#pragma once

#include <functional>
#include <span>

#include "backends/codegen/module.hpp"

// A fused kernel is written once for all sizes. Its generator is shown a launch without them, so its text cannot depend
// on one, and it says where each of its arguments is to be found in the real launch.
namespace frit::codegen {

struct SizeSource {
  enum class Kind : std::uint8_t {
    Extent,      // Of the domain's `axis`.
    Stride,      // Of operand `index`, along `axis`.
    Step,        // This and the next two are the operand's.
    Offset,      //
    Limit,       //
    LastVector,  // Where the last `axis` elements below the operand's limit start.
    Derived,     // Number `index` of those that the generator's caller has worked out.
  };
  Kind kind;
  int index = 0;
  std::size_t axis = 0;

  [[nodiscard]] std::int64_t in(const kernel::Launch& launch, std::span<const std::int64_t> derived) const;
};

// The arguments from `first` up to `end`, which hold one size.
struct SizeArgument {
  std::size_t first, end;
  SizeSource source;
};

struct AnySizeKernel {
  Kernel kernel;
  std::vector<SizeArgument> sizes;
};

// `choices` stands for all that `generate` knows besides its launch and the target. The caller sets the workgroups.
Kernel with_sizes(const kernel::Launch& launch, const Target& target, const Shape& choices,
                  std::span<const std::int64_t> derived,
                  const std::function<AnySizeKernel(const kernel::Launch&)>& generate);

}  // namespace frit::codegen
