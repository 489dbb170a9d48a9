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

class ElementwiseKernel {
 public:
  ElementwiseKernel(const Launch& launch, const Target& target)
      : launch_(launch),
        last_(launch.domain.size() - 1),
        across_(launch.transposed_axis().value_or(last_)),
        is_tiled_(across_ != last_ && std::min(launch.domain[across_], launch.domain[last_]) >= 16),
        transposes_vectors_(is_tiled_ && suits_several_sites(launch) && launch.domain[across_] % most_sites == 0 &&
                            std::ranges::any_of(launch.program, [&](const auto& each) { return stores_across(each); })),
        width_(choose_width(target)),
        module_(target),
        emit_(module_, launch, {width_, last_, true}) {
    for (int i = 0; i < std::ssize(launch.program); ++i) {
      if (launch.program[i].writes()) writes_.push_back(i);
    }
  }

  Kernel generate() {
    const std::int64_t workgroups = is_tiled_ ? by_tiles() : in_order();
    return module_.finish(emit_.take_body(), usual_threads, workgroups);
  }

 private:
  // Whether it stores narrow elements that are neighbours along the transposed axis.
  [[nodiscard]] bool stores_across(const Instruction& instruction) const {
    if (instruction.code != Code::Store || item_size(instruction.dtype) > 2) return false;
    const kernel::Operand& target = launch_.operands[instruction.ref];
    // WebGPU cannot bind a buffer both for vectors and for single elements.
    return is_vectorizable(target, across_, most_sites) &&
           std::ranges::count(launch_.operands, target.buffer, &kernel::Operand::buffer) == 1;
  }

  // Where arithmetic far outweighs the memory traffic, lanes would only multiply the time to compile.
  [[nodiscard]] int choose_width(const Target& target) const {
    if (launch_.program.size() > 256 + 32 * launch_.operands.size()) return 1;
    return Emitter::width_for(launch_, last_, across_ == last_ || transposes_vectors_ ? target.vector_lanes : 4);
  }

  void prepare(Site& site) {
    for (const int write : writes_) emit_.prepare_write(write, site);
  }

  // One element at a time leaves the memory idle, so a thread without lanes takes several, a workgroup apart.
  std::int64_t in_order() {
    const int count = width_ == 1 && suits_several_sites(launch_) ? most_sites : 1;
    const std::string points = module_.size(numel(launch_.domain));
    const std::string first = emit_.let(text("(group * ", count * usual_threads, "u + thread) * ", width_, "u"));
    emit_.line("if (", first, " >= ", points, ") { return; }");
    std::vector<Site> sites(count);
    std::vector<std::string> is_inside;
    for (Site& site : sites) {
      const std::string at = text(first, " + ", std::ssize(is_inside) * usual_threads, "u");
      emit_.set_active(is_inside.emplace_back(is_inside.empty() ? "true" : emit_.let(text(at, " < ", points))));
      emit_.locate(site, &site == sites.data() ? first : emit_.let(text("min(", at, ", ", points, " - 1u)")),
                   axis_range(0, last_ + 1));
      prepare(site);
    }
    for (int i = 0; i < count; ++i) {
      if (i > 0) emit_.line("if (", is_inside[i], ") {");
      for (const int write : writes_) emit_.write(write, sites[i]);
      if (i > 0) emit_.line("}");
    }
    return ceil_div(numel(launch_.domain), usual_threads * width_ * count);
  }

  // Tiles in which 32 neighbouring threads cover whole memory sectors along both axes.
  std::int64_t by_tiles() {
    const int count = transposes_vectors_ ? most_sites : 1;
    const std::int64_t warps_wide = width_ > 1 && count == 1 ? 2 : 4;
    const std::int64_t tile_width = warps_wide * 4 * width_;
    const std::int64_t tile_height = 64 / warps_wide * count;
    const std::int64_t wide = ceil_div(launch_.domain[last_], tile_width);
    const std::int64_t high = ceil_div(launch_.domain[across_], tile_height);
    const std::string tiles_wide = module_.size(wide);
    const std::string tiles_high = module_.size(high);
    const std::string band = emit_.let(text("group / ", tiles_wide));
    Shape others = axis_range(0, last_);
    others.erase(others.begin() + across_);
    Site corner;
    emit_.locate(corner, emit_.let(text(band, " / ", tiles_high)), others);
    corner.coordinates[last_] =
        emit_.let(text("group % ", tiles_wide, " * ", tile_width, "u + (thread % 4u + thread / 32u % ", warps_wide,
                       "u * 4u) * ", width_, "u"));
    corner.coordinates[across_] =
        emit_.let(text(band, " % ", tiles_high, " * ", tile_height, "u + (thread / 4u % 8u + thread / ",
                       32 * warps_wide, "u * 8u) * ", count, "u"));
    for (const std::size_t axis : {across_, last_})
      emit_.line("if (", corner.coordinates[axis], " >= ", emit_.extent(axis), ") { return; }");
    std::vector<Site> sites(count, corner);
    for (int i = 0; i < count; ++i) {
      if (i > 0) sites[i].coordinates[across_] = emit_.let(text(corner.coordinates[across_], " + ", i, "u"));
      prepare(sites[i]);
    }
    for (const int write : writes_) {
      if (transposes_vectors_ && stores_across(launch_.program[write])) {
        emit_.write_across(write, sites);
        continue;
      }
      for (Site& site : sites) emit_.write(write, site);
    }
    return numel(launch_.domain) / launch_.domain[last_] / launch_.domain[across_] * wide * high;
  }

  const Launch& launch_;
  std::size_t last_, across_;
  bool is_tiled_, transposes_vectors_;
  int width_;
  Module module_;
  Emitter emit_;
  std::vector<int> writes_;
};

}  // namespace

Kernel elementwise_kernel(const Launch& launch, const Target& target) {
  return ElementwiseKernel(launch, target).generate();
}

}  // namespace frit::codegen
