#include "plan/pieces.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <set>

#include "core/dtype.hpp"
#include "plan/overlay.hpp"

namespace frit::plan {
namespace {

using kernel::Formula;
using Source = Value::Source;

constexpr std::size_t most_writes = 32;
constexpr std::size_t most_pieces_read = 4;  // A reader loads from each of them at every point.
constexpr int most_instructions = 128;       // That all the readers of one storage gain.
constexpr int most_steps_between = 512;      // The pieces stay alive until the last reader.
constexpr std::size_t most_axes = 12;

const Formula& choice() {
  static const Formula formula(kernel::Prim::Where);
  return formula;
}

// Every piece is computed at all of a reader's points, which these would make costlier than storing it.
bool is_transcendental(const Formula& formula) {
  using enum kernel::Prim;
  return std::ranges::any_of(std::array{Pow, Atan2, Exp, Expm1, Log, Log2, Log1p, Sin, Cos, Tanh, Erf},
                             [&](kernel::Prim prim) { return formula.uses(prim); });
}

class PieceReader {
 public:
  PieceReader(Steps& lowered, const kernel::Capabilities& capabilities)
      : out_(lowered),
        capabilities_(capabilities),
        writes_(lowered.storages.size()),
        reads_pieces_(lowered.steps.size()),
        inserted_(lowered.steps.size()) {}

  void run() {
    for (int heavy = 0; const Step& step : out_.steps) {
      heavy_before_.push_back(heavy);
      heavy += step.kind == Step::Kind::Heavy ? 1 : 0;
      for (const Value& output : step.outputs) writes_[output.id].push_back(&step);
    }
    for (int index = 0; index < std::ssize(out_.steps); ++index) {
      const Step& step = out_.steps[index];
      if (step.outputs.empty() || !(step.partial || reads_pieces_[index])) continue;
      if (const int id = step.outputs[0].id; out_.storages[id].writer == index) try_to_bypass(id);
    }
    if (std::ranges::count(reads_pieces_, true) > 0) relink();
  }

 private:
  struct Piece {
    const Step* write;
    Overlay overlay;
  };
  struct Read {
    int step;
    std::size_t input;
    std::vector<Piece> pieces = {};  // Each lies over those before it.
  };

  [[nodiscard]] std::int64_t elements(const Value& value) const {
    return out_.storages[value.id].bytes / static_cast<std::int64_t>(item_size(value.dtype));
  }

  static bool is_fill(const Step& step) {
    return !step.partial && step.formula == &Formula::copy() && step.inputs[0].source == Source::Inline &&
           step.inputs[0].dtype == step.outputs[0].dtype;
  }

  // Whether it can be done at other points, and later.
  [[nodiscard]] bool can_move(const Step& step) const {
    return step.kind == Step::Kind::Map && !step.checks_index() && !step.closes_kernel &&
           std::ranges::all_of(step.inputs, [&](const Value& input) {
             if (input.source != Source::Storage) return input.source != Source::Index;
             const Storage& storage = out_.storages[input.id];
             return input.writer == storage.writer && capabilities_.bindings_for(storage.bytes) == 1;
           });
  }

  // Whether its reader would load it from memory, even if they could share a kernel.
  [[nodiscard]] bool is_stored_anyway(const Value& value) const {
    if (value.source != Source::Storage || value.limit > 0 || numel(value.shape) != elements(value)) return true;
    const Storage& storage = out_.storages[value.id];
    if (storage.is_input || storage.held || writes_[value.id].size() != 1) return true;
    const auto needs_memory = [&](int reader) {
      const Step& step = out_.steps[reader];
      return step.kind == Step::Kind::Heavy || std::ranges::any_of(step.inputs, [&](const Value& input) {
               return input.source == Source::Storage && input.id == value.id && numel(input.shape) < elements(value);
             });
    };
    return writes_[value.id][0]->is_library_kernel || std::ranges::any_of(storage.readers, needs_memory);
  }

  // The step that makes `value` for its one reader alone, if that step can move along with the reader at no cost.
  [[nodiscard]] const Step* movable_source(const Value& value, int depth) const {
    constexpr int most_depth = 12;
    if (value.source != Source::Storage || value.limit > 0 || depth == most_depth) return nullptr;
    const Storage& storage = out_.storages[value.id];
    if (storage.held || storage.readers.size() > 1 || writes_[value.id].size() != 1) return nullptr;
    const Step& step = *writes_[value.id][0];
    const Value& result = step.outputs[0];
    if (step.partial || !can_move(step) || is_transcendental(*step.formula) || !value.offset.is_zero() ||
        value.shape != result.shape || !same_layout(value.shape, value.strides, result.strides))
      return nullptr;
    return needs_no_store(step, depth + 1) ? &step : nullptr;
  }

  [[nodiscard]] bool needs_no_store(const Step& step, int depth = 0) const {
    return std::ranges::all_of(step.inputs, [&](const Value& input) {
      return is_stored_anyway(input) || movable_source(input, depth) != nullptr;
    });
  }

  [[nodiscard]] int instructions_of(const Step& step, int depth = 0) const {
    int count = step.size;
    for (const Value& input : step.inputs) {
      if (const Step* source = movable_source(input, depth)) count += instructions_of(*source, depth + 1);
    }
    return count;
  }

  // With its offset as a constant.
  [[nodiscard]] std::optional<Value> located(Value value, std::vector<int>& assumed) const {
    if (value.offset.param < 0) return value;
    if (value.offset.param >= std::ssize(out_.known_params)) return std::nullopt;
    assumed.push_back(value.offset.param);
    value.offset = {.constant = value.offset.resolve(out_.known_params)};
    return value;
  }

  // Nothing unless every one of them is element by element, and comes soon.
  [[nodiscard]] std::optional<std::vector<Read>> reads_of(int id) const {
    const Storage& storage = out_.storages[id];
    std::vector<Read> reads;
    for (const int index : std::set(storage.readers.begin(), storage.readers.end())) {
      const Step& step = out_.steps[index];
      for (std::size_t i = 0; i < step.inputs.size(); ++i) {
        const Value& input = step.inputs[i];
        if (input.source != Source::Storage || input.id != id) continue;
        const bool is_soon =
            heavy_before_[index] == heavy_before_[storage.writer] && index <= storage.writer + most_steps_between;
        if ((step.kind != Step::Kind::Map && step.kind != Step::Kind::Reduce) || step.is_updated_in_part || !is_soon ||
            input.writer != storage.writer || numel(input.shape) > elements(input) || step.shape.size() > most_axes)
          return std::nullopt;
        reads.push_back({index, i});
      }
    }
    return reads;
  }

  // A piece that is written by the kernel that computes it costs nothing as it is.
  [[nodiscard]] bool saves_work(int id, std::span<const Read> reads) const {
    const Step& first = *writes_[id][0];
    const std::int64_t all = elements(first.outputs[0]);
    // What follows from pieces is computed only where it is read.
    if (!writes_[id].back()->partial)
      return reads.size() == 1 && numel(out_.steps[reads[0].step].shape) < all && needs_no_store(first);
    if (!first.partial) return is_fill(first);
    std::int64_t copied = 0;
    for (const Step* write : writes_[id]) copied += needs_no_store(*write) ? numel(write->shape) : 0;
    return 2 * copied >= all;
  }

  bool find_pieces(Read& read, std::span<const Step* const> writes, std::vector<int>& assumed) {
    Step& reader = out_.steps[read.step];
    const std::optional<Value> input = located(reader.inputs[read.input], assumed);
    for (const Step* write : writes) {
      const std::optional<Value> region = located(write->outputs[0], assumed);
      std::optional<Overlay> overlay = input && region ? Overlay::of(*input, *region) : std::nullopt;
      if (!overlay) return false;
      if (overlay->is_disjoint()) continue;
      if (overlay->bounds().empty()) read.pieces.clear();
      read.pieces.push_back({write, std::move(*overlay)});
    }
    return read.pieces.size() <= most_pieces_read;
  }

  void try_to_bypass(int id) {
    const SmallVector<const Step*, 1> all_writes = writes_[id];
    if (out_.storages[id].held || all_writes.size() > most_writes || elements(all_writes[0]->outputs[0]) > INT32_MAX ||
        !std::ranges::all_of(all_writes, [&](const Step* write) { return can_move(*write); }))
      return;
    std::optional<std::vector<Read>> reads = reads_of(id);
    if (!reads || !saves_work(id, *reads)) return;
    const Value* const fill = is_fill(*all_writes[0]) ? all_writes[0]->inputs.data() : nullptr;
    const std::span writes(all_writes.begin() + (fill != nullptr ? 1 : 0), all_writes.end());
    for (const Read& read : *reads) {
      for (const Step* write : writes) Overlay::split_axes(out_.steps[read.step], read.input, write->outputs[0]);
    }
    std::vector<int> assumed;
    int instructions = 0;
    for (Read& read : *reads) {
      if (!find_pieces(read, writes, assumed) || (read.pieces.empty() && fill == nullptr)) return;
      for (const Piece& piece : read.pieces) instructions += instructions_of(*piece.write);
    }
    if (instructions > most_instructions) return;
    out_.assumed.insert(out_.assumed.end(), assumed.begin(), assumed.end());
    for (const Read& read : *reads) replace(read, fill);
  }

  void replace(const Read& read, const Value* fill) {
    reader_ = read.step;
    const Shape& shape = out_.steps[reader_].shape;
    std::optional<Value> value;
    if (fill != nullptr) {
      value = *fill;
      value->shape = shape;
      value->strides = Strides(shape.size(), 0);
    }
    for (const auto& [write, overlay] : read.pieces) {
      Value piece = repeat(*write, overlay, 0);
      // With no fill, the first piece covers all that the others leave.
      for (std::size_t i = 0; value && i < overlay.bounds().size(); ++i) {
        const auto& [coordinate, size] = overlay.bounds()[i];
        const Value inside{.source = Source::Inside,
                           .dtype = bool_,
                           .shape = shape,
                           .strides = coordinate.strides,
                           .offset = {.constant = coordinate.start},
                           .limit = size};
        piece = insert({.formula = &choice(),
                        .compute = widened(piece.dtype),
                        .inputs = {inside, piece, *value},
                        .origin = write->origin,
                        .size = static_cast<int>(choice().terms().size())},
                       piece.dtype);
      }
      value = piece;
    }
    out_.steps[reader_].inputs[read.input] = *value;  // NOLINT(bugprone-unchecked-optional-access)
    reads_pieces_[reader_] = true;
  }

  // The result of `step`, computed at the reader's points.
  Value repeat(const Step& step, const Overlay& overlay, int depth) {
    const auto input = [&](std::size_t i) {
      const Step* const source = movable_source(step.inputs[i], depth);
      return source != nullptr ? repeat(*source, overlay, depth + 1) : moved(step.inputs[i], overlay);
    };
    if (step.formula == &choice()) {
      const Value inside = overlay.moved(step.inputs[0]);
      const auto [least, greatest] = Affine{inside.offset.constant, inside.strides}.range(inside.shape);
      if (least >= 0 && greatest < inside.limit) return input(1);
      if (greatest < 0 || least >= inside.limit) return input(2);
    }
    const DType dtype = step.outputs[0].dtype;
    if (step.formula == &Formula::copy() && step.inputs[0].dtype == dtype && step.inputs[0].source != Source::Param)
      return input(0);
    Step again{.formula = step.formula, .compute = step.compute, .origin = step.origin, .size = step.size};
    for (std::size_t i = 0; i < step.inputs.size(); ++i) again.inputs.push_back(input(i));
    return insert(std::move(again), dtype);
  }

  [[nodiscard]] Value moved(const Value& original, const Overlay& overlay) const {
    Value value = overlay.moved(original);
    if (value.source == Source::Storage && !overlay.bounds().empty()) value.limit = elements(value);
    return value;
  }

  // Adds a step over the reader's points, just before it.
  Value insert(Step step, DType dtype) {
    step.shape = out_.steps[reader_].shape;
    step.outputs = {{.id = static_cast<int>(out_.storages.size()),
                     .dtype = dtype,
                     .shape = step.shape,
                     .strides = dense_strides(step.shape)}};
    out_.storages.push_back({.bytes = numel(step.shape) * static_cast<std::int64_t>(item_size(dtype))});
    Step& added = added_.emplace_back(std::move(step));
    writes_.push_back({&added});
    inserted_[reader_].push_back(&added);
    return added.outputs[0];
  }

  void relink() {
    std::vector<Step> old = std::exchange(out_.steps, {});
    std::vector<int> moved_to;
    out_.steps.reserve(old.size() + added_.size());
    for (Storage& storage : out_.storages) storage.writer = -1;
    const auto append = [&](Step& step) {
      for (Value& input : step.inputs)
        input.writer = input.source == Source::Storage ? out_.storages[input.id].writer : -1;
      for (const Value& output : step.outputs) out_.storages[output.id].writer = static_cast<int>(out_.steps.size());
      out_.steps.push_back(std::move(step));
    };
    for (std::size_t index = 0; index < old.size(); ++index) {
      if (!inserted_[index].empty()) std::swap(inserted_[index][0]->opens_phase, old[index].opens_phase);
      for (Step* step : inserted_[index]) append(*step);
      for (int& earlier : old[index].after) earlier = moved_to[earlier];
      moved_to.push_back(static_cast<int>(out_.steps.size()));
      append(old[index]);
    }
    link_readers(out_);
  }

  Steps& out_;
  const kernel::Capabilities& capabilities_;
  std::vector<SmallVector<const Step*, 1>> writes_;  // By storage.
  std::vector<int> heavy_before_;                    // By step, as are these two:
  std::vector<bool> reads_pieces_;
  std::vector<std::vector<Step*>> inserted_;
  std::deque<Step> added_;
  int reader_ = 0;
};

}  // namespace

void read_pieces_in_place(Steps& lowered, const kernel::Capabilities& capabilities) {
  if (std::ranges::any_of(lowered.steps, &Step::partial)) PieceReader(lowered, capabilities).run();
}

}  // namespace frit::plan
