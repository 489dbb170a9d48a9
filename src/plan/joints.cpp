#include "plan/joints.hpp"

#include <algorithm>
#include <queue>

#include "core/dtype.hpp"
#include "core/text.hpp"
#include "plan/step_queries.hpp"

namespace frit::plan {
namespace {

using Source = Value::Source;

constexpr int most_distance = 8;
constexpr int phase_distance = 1024;
constexpr int most_searched = 1024;
constexpr std::int64_t most_bytes = 1 << 30;

std::int64_t bytes_of(const Value& value) {
  return numel(value.shape) * static_cast<std::int64_t>(item_size(value.dtype));
}

std::size_t inner_axis(const Value& matrix) { return matrix.strides[1] == 1 ? 1 : 0; }

Shape joint_shape(Joints::Matrices parts, std::size_t axis) {
  Shape shape = parts[0].shape;
  for (const Value& part : parts.subspan(1)) shape[axis] += part.shape[axis];
  return shape;
}

bool reads(const Value& input, int storage) { return input.source == Source::Storage && input.id == storage; }

template <class Visit>
void for_each_producer(const Step& step, Visit visit) {
  for (const Value& input : step.inputs) {
    if (input.writer >= 0) visit(input.writer);
  }
  std::ranges::for_each(step.after, visit);
}

}  // namespace

Joints::Joints(Steps& lowered, const kernel::Capabilities& capabilities)
    : lowered_(lowered),
      steps_(lowered.steps),
      storages_(lowered.storages),
      capabilities_(capabilities),
      is_awaited_(steps_.size()) {
  for (int heavy = 0; const Step& step : steps_) {
    heavy += step.opens_phase ? phase_distance : 0;
    place_.push_back(static_cast<int>(place_.size()));
    heavy_before_.push_back(heavy);
    heavy += step.kind == Step::Kind::Heavy ? 1 : 0;
  }
}

int Joints::distance(int a, int b) const { return std::abs(heavy_before_[place_[a]] - heavy_before_[place_[b]]); }

const Value& Joints::output_for(const Value& matrix) const {
  return *std::ranges::find(steps_[storages_[matrix.id].writer].outputs, matrix.id, &Value::id);
}

// In an order that its writer can follow. A map's own shape may lack the cut between the rows.
Value Joints::as_written(const Value& matrix) const {
  Value written = output_for(matrix);
  written.writer = storages_[matrix.id].writer;
  if (steps_[written.writer].anchor || !is_dense(written.shape, written.strides)) return written;
  written.shape = {matrix.shape[1 - inner_axis(matrix)], matrix.shape[inner_axis(matrix)]};
  written.strides = dense_strides(written.shape);
  return written;
}

bool Joints::is_movable(const Value& matrix) const {
  const Storage& storage = storages_[matrix.id];
  if (storage.held || storage.kept || storage.is_joint || storage.writer < 0 || storage.readers.empty()) return false;
  const std::size_t inner = inner_axis(matrix);
  const Step& writer = steps_[storage.writer];
  return !writer.partial && !writer.outputs.empty() && bytes_of(output_for(matrix)) == storage.bytes &&
         bytes_of(matrix) == storage.bytes && matrix.offset.is_zero() && matrix.strides[inner] == 1 &&
         matrix.strides[1 - inner] == matrix.shape[inner];
}

bool Joints::live_alike(const Value& a, const Value& b) const {
  const auto last_reader = [&](const Value& value) {
    return std::ranges::max(storages_[value.id].readers, {}, [&](int step) { return place_[step]; });
  };
  return distance(storages_[a.id].writer, storages_[b.id].writer) <= most_distance &&
         distance(last_reader(a), last_reader(b)) <= most_distance;
}

bool Joints::can_follow(const Value& a, const Value& b, std::size_t axis) const {
  if (a.id == b.id) {
    return storages_[a.id].is_joint && a.strides == b.strides && a.offset.param < 0 && b.offset.param < 0 &&
           b.offset.constant == a.offset.constant + a.shape[axis] * a.strides[axis];
  }
  const auto has_free_layout = [&](const Value& matrix) {
    if (!is_movable(matrix)) return false;
    const Step& writer = steps_[storages_[matrix.id].writer];
    // The copy that follows a map then shares its kernel, and takes the place of its store.
    if (writer.kind == Step::Kind::Map) return !writer.closes_kernel;
    const auto* const attention = writer.anchor ? std::get_if<kernel::Attention>(&writer.anchor->op) : nullptr;
    return attention != nullptr && attention->gradient;
  };
  return a.dtype == b.dtype && inner_axis(a) == inner_axis(b) && has_free_layout(a) && has_free_layout(b) &&
         live_alike(a, b);
}

Joints::Placement Joints::placement_of(Matrices parts, std::size_t part, std::size_t axis) {
  const std::int64_t before = part == 0 ? 0 : joint_shape(parts.first(part), axis)[axis];
  if (axis == inner_axis(parts[0])) return {before, parts[part].shape[axis], joint_shape(parts, axis)[axis]};
  return {before * parts[0].shape[1 - axis], 1, 1};
}

// Nothing if an axis would run from one of the storage's runs into the next.
std::optional<Value> Joints::moved(Value value, const Placement& placement) const {
  const auto [start, width, pitch] = placement;
  if (width != pitch) {
    if (value.offset.param >= std::ssize(lowered_.known_params)) return std::nullopt;
    const std::int64_t first = value.offset.resolve(lowered_.known_params);
    std::int64_t reach = first % width;
    value.offset = {.constant = first / width * pitch + reach};
    for (std::size_t axis = 0; axis < value.shape.size(); ++axis) {
      std::int64_t& stride = value.strides[axis];
      if (stride < 0) return std::nullopt;
      if (stride % width == 0) {
        stride = stride / width * pitch;
      } else {
        reach += stride * (value.shape[axis] - 1);
      }
    }
    if (reach >= width) return std::nullopt;
  }
  value.offset.constant += start;
  return value;
}

bool Joints::takes_any_pitch(const Step& step, std::size_t input) const {
  if (!step.anchor) return step.reads_pointwise(input) && !step.is_updated_in_part;
  if (std::holds_alternative<kernel::Attention>(step.anchor->op)) return input < 3;
  const auto* const matmul = matmul_of(step);
  if (matmul == nullptr || !matmul->batch.empty() || input >= 2) return false;
  const std::optional<kernel::MatmulSupport> support = support_for(*matmul, step, capabilities_);
  return support && (input == 0 ? support->left : support->right).order != kernel::Order::Dense;
}

bool Joints::can_redirect(Matrices parts, std::size_t axis) const {
  std::int64_t bytes = 0;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    const Value& matrix = parts[part];
    bytes += bytes_of(matrix);
    if (matrix.shape[axis] % kernel::Offset::alignment != 0 || std::ranges::count(parts, matrix.id, &Value::id) > 1)
      return false;
    const Placement placement = placement_of(parts, part, axis);
    for (const int reader : storages_[matrix.id].readers) {
      const Step& step = steps_[reader];
      for (std::size_t i = 0; i < step.inputs.size(); ++i) {
        if (reads(step.inputs[i], matrix.id) && (!takes_any_pitch(step, i) || !moved(step.inputs[i], placement)))
          return false;
      }
    }
  }
  return bytes <= std::min(most_bytes, capabilities_.binding_bytes);
}

// Every reader will wait for all the parts, so that no kernel both reads and writes the storage.
bool Joints::can_gather(Matrices parts, std::size_t axis) {
  if (parts[0].id == parts[1].id) return true;
  if (!can_redirect(parts, axis)) return false;
  std::vector<int> writers, readers;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    const Storage& storage = storages_[parts[part].id];
    if (!moved(as_written(parts[part]), placement_of(parts, part, axis))) return false;
    writers.push_back(storage.writer);
    readers.insert(readers.end(), storage.readers.begin(), storage.readers.end());
  }
  return !needs_any(writers, readers);
}

Value Joints::allocate(Matrices parts, std::size_t axis) {
  Value whole{.id = static_cast<int>(storages_.size()), .dtype = parts[0].dtype, .shape = joint_shape(parts, axis)};
  whole.strides = dense_strides(whole.shape);
  if (whole.shape.size() == 2 && inner_axis(parts[0]) == 0) whole.strides = {1, whole.shape[0]};
  storages_.push_back({.bytes = bytes_of(whole), .is_joint = true});
  has_changed_ = true;
  return whole;
}

void Joints::move_readers(Matrices parts, std::size_t axis, const Value& whole, std::span<const int> writers) {
  const int last = place_[std::ranges::max(writers, {}, [&](int step) { return place_[step]; })];
  for (std::size_t part = 0; part < parts.size(); ++part) {
    const Placement placement = placement_of(parts, part, axis);
    for (const int reader : std::exchange(storages_[parts[part].id].readers, {})) {
      for (Value& input : steps_[reader].inputs) {
        if (!reads(input, parts[part].id)) continue;
        if (input.offset.param >= 0 && placement.width != placement.pitch)
          lowered_.assumed.push_back(input.offset.param);
        input = *moved(input, placement);  // NOLINT(bugprone-unchecked-optional-access)
        input.id = whole.id;
        input.writer = writers.back();
      }
      // The bias gradients then come together, and start as one.
      if (const Step& step = steps_[reader]; step.kind == Step::Kind::Reduce && step.inputs.size() == 1 &&
                                             step.after.empty() && !step.opens_phase && place_[reader] > last &&
                                             distance(reader, writers.back()) <= most_distance)
        place_[reader] = last;
      steps_[reader].after.insert(steps_[reader].after.end(), writers.begin(), writers.end() - 1);
      storages_[whole.id].readers.push_back(reader);
      delay(place_[reader], last);
    }
  }
}

int Joints::add_write(const Value& source, const Value& target, int beside) {
  static const kernel::Formula zero("unused", "0");
  Step step{.shape = target.shape,
            .formula = source.id < 0 ? &zero : &kernel::Formula::copy(),
            .compute = widened(target.dtype),
            .outputs = {target},
            .partial = true,
            .origin = steps_[beside].origin};
  if (source.id >= 0) step.inputs = {source};
  steps_.push_back(std::move(step));
  place_.push_back(place_[beside]);
  return static_cast<int>(steps_.size()) - 1;
}

Value Joints::gather(Matrices parts, std::size_t axis, std::vector<int>& writers) {
  if (parts[0].id == parts[1].id) {
    Value whole = parts[0];
    whole.shape = joint_shape(parts, axis);
    return whole;
  }
  Value whole = allocate(parts, axis);
  std::vector<int> own;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    const int writer = storages_[parts[part].id].writer;
    const bool is_map = !steps_[writer].anchor;
    const Value source = as_written(parts[part]);
    Value target = *moved(source, placement_of(parts, part, axis));  // NOLINT(bugprone-unchecked-optional-access)
    target.id = whole.id;
    target.writer = -1;
    own.push_back(is_map ? add_write(source, target, writer) : writer);
    if (!is_map) *std::ranges::find(steps_[writer].outputs, source.id, &Value::id) = target;
  }
  move_readers(parts, axis, whole, own);
  whole.writer = own.back();
  writers.insert(writers.end(), own.begin(), own.end());
  return whole;
}

Value Joints::redirect(Matrices parts, std::size_t axis, int writer) {
  Value whole = allocate(parts, axis);
  move_readers(parts, axis, whole, {&writer, 1});
  return whole;
}

Value Joints::concatenate(Matrices parts, int reader, std::vector<int>& writers) {
  Value whole = allocate(parts, 0);
  Value target = whole;
  for (const Value& part : parts) {
    target.shape = part.shape;
    writers.push_back(whole.writer = add_write(part, target, reader));
    if (part.id >= 0) storages_[part.id].readers.push_back(whole.writer);
    target.offset.constant += part.shape[0];
  }
  return whole;
}

bool Joints::needs_any(std::span<const int> steps, std::span<const int> sources) {
  int first = place_[std::ranges::min(sources, {}, [&](int step) { return place_[step]; })];
  int budget = most_searched;
  while (is_awaited_[first] && budget-- > 0) --first;
  visits_.resize(steps_.size());
  const int is_source = ++search_;
  for (const int source : sources) visits_[source] = is_source;
  std::vector<int> unread;
  bool is_needed = false;
  const auto visit = [&, is_met = ++search_](int step) {
    is_needed = is_needed || visits_[step] == is_source;
    if (place_[step] >= first && std::exchange(visits_[step], is_met) != is_met) unread.push_back(step);
  };
  std::ranges::for_each(steps, visit);
  while (!unread.empty() && !is_needed && budget-- > 0) {
    const int step = unread.back();
    unread.pop_back();
    for_each_producer(steps_[step], visit);
  }
  return is_needed || budget < 0;
}

void Joints::delay(int first, int last) {
  for (int place = first + 1; place <= last; ++place) is_awaited_[place] = true;
}

void Joints::remove(int step) {
  steps_[step] = {.opens_phase = steps_[step].opens_phase};
  has_changed_ = true;
}

// Each step keeps its place, unless it has to wait.
void Joints::finish() {
  if (!has_changed_) return;
  std::vector<Step> old = std::exchange(steps_, {});
  std::vector<SmallVector<int, 4>> users(old.size());
  std::vector<int> awaited(old.size()), moved_to(old.size());
  std::priority_queue<std::pair<int, int>, std::vector<std::pair<int, int>>, std::greater<>> ready;
  for (int index = 0; index < std::ssize(old); ++index) {
    for_each_producer(old[index], [&](int producer) {
      users[producer].push_back(index);
      ++awaited[index];
    });
    if (awaited[index] == 0) ready.emplace(place_[index], index);
  }
  for (Storage& storage : storages_) storage.writer = -1;
  steps_.reserve(old.size());
  while (!ready.empty()) {
    const int index = ready.top().second;
    ready.pop();
    moved_to[index] = static_cast<int>(steps_.size());
    Step& step = steps_.emplace_back(std::move(old[index]));
    for (int& earlier : step.after) earlier = moved_to[earlier];
    for (Value& input : step.inputs) {
      if (input.writer < 0) continue;
      input.writer = moved_to[input.writer];
      const Storage& storage = storages_[input.id];
      if (storage.is_joint && storage.writer != input.writer)
        step.after.push_back(std::exchange(input.writer, storage.writer));
    }
    for (const Value& output : step.outputs) storages_[output.id].writer = moved_to[index];
    for (const int user : users[index]) {
      if (--awaited[user] == 0) ready.emplace(place_[user], user);
    }
  }
  if (steps_.size() != old.size()) fail<Error>("plan: joining matmuls has left a cycle; please report this");
  link_readers(lowered_);
}

}  // namespace frit::plan
