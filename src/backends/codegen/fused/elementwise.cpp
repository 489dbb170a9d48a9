#include "backends/codegen/fused/elementwise.hpp"

#include <algorithm>

#include "backends/codegen/fused/emitter.hpp"
#include "core/dtype.hpp"

namespace frit::codegen {
namespace {

using kernel::Code;
using kernel::Instruction;
using kernel::Launch;
using Site = Emitter::Site;

constexpr int most_sites = 4;

// Only then are several sites for a thread worth their time to compile.
bool suits_several_sites(const Launch& launch) {
  const auto is_indexed_write = [](const Instruction& each) { return each.code > Code::Store; };
  return numel(launch.domain) >= 1 << 18 && launch.program.size() <= 128 &&
         std::ranges::none_of(launch.program, is_indexed_write);
}

// Whether it stores narrow elements that are neighbours along the transposed axis.
bool stores_across(const Launch& launch, const Instruction& instruction, std::size_t across) {
  if (instruction.code != Code::Store || item_size(instruction.dtype) > 2) return false;
  const kernel::Operand& target = launch.operands[instruction.ref];
  // WebGPU cannot bind a buffer both for vectors and for single elements.
  return is_vectorizable(target, across, most_sites) &&
         std::ranges::count(launch.operands, target.buffer, &kernel::Operand::buffer) == 1;
}

// How the points are shared among threads: in order, or by tiles over the last axis and the one `across` it.
struct Layout {
  Layout(const Launch& launch, const Target& target)
      : last(launch.domain.size() - 1),
        across(launch.transposed_axis().value_or(last)),
        is_tiled(across != last && std::min(launch.domain[across], launch.domain[last]) >= 16),
        transposes_vectors(is_tiled && suits_several_sites(launch) && launch.domain[across] % most_sites == 0 &&
                           std::ranges::any_of(launch.program,
                                               [&](const auto& each) { return stores_across(launch, each, across); })) {
    // Where arithmetic far outweighs the memory traffic, lanes would only multiply the time to compile.
    if (launch.program.size() <= 256 + 32 * launch.operands.size())
      width = Emitter::width_for(launch, last, across == last || transposes_vectors ? target.vector_lanes : 4);
    // One element at a time leaves the memory idle, so a thread without lanes takes several, a workgroup apart.
    if (is_tiled ? transposes_vectors : width == 1 && suits_several_sites(launch)) sites = most_sites;
  }

  // In a tile, 32 neighbouring threads cover whole memory sectors along both axes.
  [[nodiscard]] std::int64_t warps_wide() const { return width > 1 && sites == 1 ? 2 : 4; }
  [[nodiscard]] std::int64_t tile_width() const { return warps_wide() * 4 * width; }
  [[nodiscard]] std::int64_t tile_height() const { return 64 / warps_wide() * sites; }

  std::size_t last, across;
  bool is_tiled, transposes_vectors;
  int width = 1;
  int sites = 1;  // Of each thread.
};

// What the kernel takes as arguments, besides its operands' sizes.
enum Derived : std::uint8_t { Points, TilesWide, TilesHigh };

// Its launch has no sizes.
class ElementwiseKernel {
 public:
  ElementwiseKernel(const Launch& launch, const Layout& layout, const Target& target)
      : launch_(launch), layout_(layout), module_(target), emit_(module_, launch, {layout.width, layout.last, true}) {
    for (int i = 0; i < std::ssize(launch.program); ++i) {
      if (launch.program[i].writes()) writes_.push_back(i);
    }
  }

  AnySizeKernel generate() {
    layout_.is_tiled ? by_tiles() : in_order();
    return emit_.finish(usual_threads);
  }

 private:
  void prepare(Site& site) {
    for (const int write : writes_) emit_.prepare_write(write, site);
  }

  void in_order() {
    const int count = layout_.sites;
    const std::string points = emit_.derived(Points);
    const std::string first = emit_.let(text("(group * ", count * usual_threads, "u + thread) * ", layout_.width, "u"));
    emit_.line("if (", first, " >= ", points, ") { return; }");
    std::vector<Site> sites(count);
    std::vector<std::string> is_inside;
    for (Site& site : sites) {
      const std::string at = text(first, " + ", std::ssize(is_inside) * usual_threads, "u");
      emit_.set_active(is_inside.emplace_back(is_inside.empty() ? "true" : emit_.let(text(at, " < ", points))));
      emit_.locate(site, &site == sites.data() ? first : emit_.let(text("min(", at, ", ", points, " - 1u)")),
                   axis_range(0, layout_.last + 1));
      prepare(site);
    }
    for (int i = 0; i < count; ++i) {
      if (i > 0) emit_.line("if (", is_inside[i], ") {");
      for (const int write : writes_) emit_.write(write, sites[i]);
      if (i > 0) emit_.line("}");
    }
  }

  void by_tiles() {
    const int count = layout_.sites;
    const std::int64_t warps_wide = layout_.warps_wide();
    const std::string tiles_wide = emit_.derived(TilesWide);
    const std::string tiles_high = emit_.derived(TilesHigh);
    const std::string band = emit_.let(text("group / ", tiles_wide));
    Shape others = axis_range(0, layout_.last);
    others.erase(others.begin() + layout_.across);
    Site corner;
    emit_.locate(corner, emit_.let(text(band, " / ", tiles_high)), others);
    corner.coordinates[layout_.last] =
        emit_.let(text("group % ", tiles_wide, " * ", layout_.tile_width(), "u + (thread % 4u + thread / 32u % ",
                       warps_wide, "u * 4u) * ", layout_.width, "u"));
    corner.coordinates[layout_.across] =
        emit_.let(text(band, " % ", tiles_high, " * ", layout_.tile_height(), "u + (thread / 4u % 8u + thread / ",
                       32 * warps_wide, "u * 8u) * ", count, "u"));
    for (const std::size_t axis : {layout_.across, layout_.last})
      emit_.line("if (", corner.coordinates[axis], " >= ", emit_.extent(axis), ") { return; }");
    std::vector<Site> sites(count, corner);
    for (int i = 0; i < count; ++i) {
      if (i > 0)
        sites[i].coordinates[layout_.across] = emit_.let(text(corner.coordinates[layout_.across], " + ", i, "u"));
      prepare(sites[i]);
    }
    for (const int write : writes_) {
      if (layout_.transposes_vectors && stores_across(launch_, launch_.program[write], layout_.across)) {
        emit_.write_across(write, sites);
        continue;
      }
      for (Site& site : sites) emit_.write(write, site);
    }
  }

  const Launch& launch_;
  Layout layout_;
  Module module_;
  Emitter emit_;
  std::vector<int> writes_;
};

}  // namespace

Kernel elementwise_kernel(const Launch& launch, const Target& target) {
  const Layout layout(launch, target);
  const Shape choices{static_cast<std::int64_t>(layout.across), layout.is_tiled, layout.transposes_vectors,
                      layout.width, layout.sites};
  const Shape& domain = launch.domain;
  const std::int64_t points = numel(domain);
  const std::int64_t wide = ceil_div(domain[layout.last], layout.tile_width());
  const std::int64_t high = ceil_div(domain[layout.across], layout.tile_height());
  Kernel kernel = with_sizes(launch, target, choices, std::array{points, wide, high}, [&](const Launch& erased) {
    return ElementwiseKernel(erased, layout, target).generate();
  });
  kernel.workgroups = layout.is_tiled ? points / domain[layout.last] / domain[layout.across] * wide * high
                                      : ceil_div(points, usual_threads * layout.width * layout.sites);
  return kernel;
}

}  // namespace frit::codegen
