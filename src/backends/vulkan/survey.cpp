#include "backends/vulkan/survey.hpp"

#include <cmath>
#include <cstring>

#include "backends/codegen/matrices/declare.hpp"
#include "backends/codegen/tuning/conversions.hpp"
#include "backends/codegen/tuning/tuner.hpp"
#include "core/disk_cache.hpp"
#include "core/settings.hpp"

namespace frit::vulkan {
namespace {

using codegen::TrialData;
using kernel::Operand;

class Survey {
 public:
  Survey(Context& context, kernel::Backend& backend, const Profile& claimed)
      : context_(context), backend_(backend), found_(claimed) {}

  Profile run() {
    codegen::Matrices& matrices = found_.target.matrices;
    try_out(found_.extensions.converts_float16, [&] { return converts(float16); });
    try_out(found_.extensions.converts_bfloat16, [&] { return converts(bfloat16); });
    try_out(matrices.has_float16, [&] { return multiplies(float16); });
    try_out(matrices.has_bfloat16, [&] { return multiplies(bfloat16); });
    bool has_layout = matrices.has_float16 || matrices.has_bfloat16;
    try_out(has_layout, [&] {
      const DType dtype = matrices.has_bfloat16 ? bfloat16 : float16;
      matrices.layout = probe(dtype);
      return matrices.layout.is_known && attends(dtype);
    });
    if (!has_layout) matrices.layout = {};
    return found_;
  }

 private:
  // A feature that the driver cannot compile is broken too.
  static void try_out(bool& feature, const std::function<bool()>& works) {
    try {
      feature = feature && works();
    } catch (const OutOfMemory&) {
      throw;
    } catch (const DeviceLost&) {
      throw;
    } catch (const DeviceError& error) {
      if (settings().dump) log_message(error.what());
      feature = false;
    }
  }

  // Runs it, and reads the start of a slot.
  template <class Item>
  std::vector<Item> results_of(kernel::Executable& executable, std::span<const kernel::Block> slots, std::size_t slot,
                               std::int64_t count) {
    kernel::Run run{.slots = slots};
    executable.run(run);
    std::vector<Item> results(count);
    backend_.download(results.data(), slots[slot], 0, count * std::int64_t{sizeof(Item)});
    return results;
  }

  bool converts(DType dtype) {
    return codegen::converts_rightly(backend_, dtype, [&](const auto& batches, int slots, bool natively) {
      Profile profile = found_;
      if (!natively) profile.extensions.converts_float16 = profile.extensions.converts_bfloat16 = false;
      return compile(context_, profile, batches, slots);
    });
  }

  bool multiplies(DType dtype) {
    constexpr std::int64_t side = 64;
    const codegen::TestBed bed{backend_, [&](const auto& batches, int slots, const codegen::TileSpeeds& speeds) {
                                 Profile profile = found_;
                                 profile.target.tile_speeds = speeds;
                                 return compile(context_, profile, batches, slots);
                               }};
    const TrialData data(backend_, dtype, side * codegen::Trial::depth, 4 * side * side);
    codegen::Trial trial(bed, data, side, codegen::only_matrix_tile(codegen::TileSpeeds::matrix_tiles.size() - 1));
    trial.run();
    return trial.is_right();
  }

  codegen::MatrixLayout probe(DType dtype) {
    const std::int64_t count = std::int64_t{2} * found_.target.matrices.m * found_.target.matrices.n;
    const kernel::BufferRef buffer = backend_.memory().allocate(4 * count);
    const auto executable = make_executable(
        context_, {{.dispatches = {.list = {{probe_layout(found_.target, dtype)}}}}}, found_.extensions);
    codegen::MatrixLayout layout =
        layout_from(results_of<float>(*executable, {&buffer->block(), 1}, 0, count), found_.target);
    layout.is_left_alike = layout.is_left_alike && context_.gpu.features.keeps_sums_in_registers;
    return layout;
  }

  // One head, whose queries, keys and values follow each other in the trial's numbers. Slot 1 gets float32 results.
  bool attends(DType dtype) {
    constexpr std::int64_t side = 32;
    constexpr std::int64_t count = side * side;
    constexpr double scale = 1.0 / 32;
    const TrialData data(backend_, dtype, 3 * count, 4 * (count + side));
    const auto matrix = [&](int slot, DType of, std::int64_t start) {
      return Operand{.buffer = slot,
                     .dtype = of,
                     .strides = {count, count, side, 1},
                     .offset = {.constant = start},
                     .bytes = 6 * count};
    };
    const kernel::BufferRef log_sums = backend_.memory().allocate(4 * side);
    kernel::Launch launch{.domain = {count}, .kept = 1};
    launch.anchor = {.op = kernel::Attention{.batch = 1,
                                             .heads = 1,
                                             .key_heads = 1,
                                             .queries = side,
                                             .keys = side,
                                             .size = side,
                                             .value_size = side,
                                             .scale = scale},
                     .inputs = {matrix(0, dtype, 0), matrix(0, dtype, count), matrix(0, dtype, 2 * count)},
                     .outputs = {matrix(1, float32, 0), matrix(2, float32, 0)}};
    const std::array slots{data.slots()[0], data.slots()[1], log_sums->block()};
    const std::vector<float> results = results_of<float>(*compile(context_, found_, {{launch}}, 3), slots, 1, count);
    for (std::int64_t at = 0; at < count; ++at) {
      double sum = 0;
      double total = 0;
      for (std::int64_t key = 0; key < side; ++key) {
        double score = 0;
        for (std::int64_t k = 0; k < side; ++k)
          score += TrialData::at(at / side * side + k) * TrialData::at(count + key * side + k);
        total += std::exp(scale * score);
        sum += std::exp(scale * score) * TrialData::at(2 * count + key * side + at % side);
      }
      if (std::isnan(results[at]) || std::abs(results[at] - sum / total) > 0.03) return false;
    }
    return true;
  }

  Context& context_;
  kernel::Backend& backend_;
  Profile found_;
};

// What a survey can change.
struct Findings {
  codegen::glsl::Extensions extensions;
  codegen::Matrices matrices;
};

}  // namespace

Profile survey(Context& context, kernel::Backend& backend, const Profile& claimed) {
  const std::string key = text("survey of ", context.gpu.identity(), ", ", sizeof(Findings), " bytes\n",
                               codegen::embedded_source("glsl_frame.wgsl"), codegen::embedded_source("matrices.wgsl"),
                               codegen::embedded_source("matrix_attention.wgsl"));
  Profile found = claimed;
  Findings findings{};
  if (const std::optional<std::string> record = disk_cache::find(key); record && record->size() == sizeof(findings)) {
    std::memcpy(&findings, record->data(), sizeof(findings));
    found.extensions = findings.extensions;
    found.target.matrices = findings.matrices;
    return found;
  }
  found = Survey(context, backend, claimed).run();
  findings = {found.extensions, found.target.matrices};
  disk_cache::insert(key, {reinterpret_cast<const char*>(&findings), sizeof(findings)});
  if (settings().dump) {
    const codegen::Matrices& matrices = findings.matrices;
    log_message(text("surveyed ", context.gpu.name, ": conversions float16 ", findings.extensions.converts_float16,
                     " bfloat16 ", findings.extensions.converts_bfloat16, ", matrices float16 ", matrices.has_float16,
                     " bfloat16 ", matrices.has_bfloat16, ", attention ", matrices.layout.is_known, " in registers ",
                     matrices.layout.is_left_alike));
  }
  return found;
}

}  // namespace frit::vulkan
