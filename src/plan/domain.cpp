#include "plan/domain.hpp"

namespace frit::plan {
namespace {

// Cuts the axes of `domain` wherever `sizes` has a cut. False if the two shapes have no common refinement.
bool refine(Domain& domain, Shape sizes) {
  const AxisMask skipped = numel(sizes) == domain.points() ? 0 : domain.reduced;
  for (std::size_t axis = domain.shape.size(); axis-- > 0;) {
    if (has_axis(skipped, axis)) continue;
    const std::int64_t size = domain.shape[axis];
    std::int64_t& wanted = sizes.back();
    if (wanted % size == 0) {
      wanted /= size;
      if (wanted == 1) sizes.pop_back();
      continue;
    }
    if (size % wanted != 0) return false;
    domain.shape[axis] = size / wanted;
    domain.shape.insert(domain.shape.begin() + axis + 1, wanted);
    const AxisMask outer = axis_bit(axis + 1) - 1;
    domain.reduced = (domain.reduced & outer) | ((domain.reduced >> axis) << (axis + 1));
    sizes.pop_back();
    ++axis;  // The outer part is looked at again.
  }
  return true;
}

}  // namespace

Strides Domain::spread(const Shape& sizes, const Strides& strides) const {
  const AxisMask skipped = numel(sizes) == points() ? 0 : reduced;
  Strides result(shape.size(), 0);
  std::size_t source = sizes.size();
  std::int64_t covered = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (has_axis(skipped, axis)) continue;
    result[axis] = strides[source - 1] * covered;
    covered *= shape[axis];
    if (covered == sizes[source - 1]) {
      --source;
      covered = 1;
    }
  }
  return result;
}

std::optional<Domain> join(const Domain& a, const Domain& b) {
  if (a.reduced == 0 && b.reduced != 0) return join(b, a);
  const bool covers = b.points() == a.points() || (b.reduced == 0 && b.points() == a.rows());
  Domain joined = a;
  if (!covers || !refine(joined, b.shape)) return std::nullopt;
  if (b.reduced != 0) {
    Domain other = b;
    if (!refine(other, a.shape) || other.reduced != joined.reduced) return std::nullopt;
  }
  return joined;
}

}  // namespace frit::plan
