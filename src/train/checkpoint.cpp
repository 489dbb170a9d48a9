// A checkpoint is one safetensors file, so it is replaced whole or not at all. docs/learning/training.md lists its
// keys.
#include "train/checkpoint.hpp"

#include <bit>
#include <cmath>

#include "core/control_characters.hpp"
#include "frit/distributions.hpp"
#include "frit/io.hpp"
#include "frit/ops/manipulation.hpp"
#include "io/file.hpp"
#include "optim/state.hpp"
#include "train/ranks.hpp"

namespace frit::train {
namespace {

using optim::insert_under;
using optim::stored;
using optim::take_under;

constexpr const char* version_key = "frit_checkpoint_version";
constexpr const char* version = "1";

template <class T>
std::vector<T> numbers(const StateDict& state, const std::string& key, const Shape& shape) {
  const auto found = state.find(key);
  if (found == state.end() || found->second.shape() != shape || found->second.dtype() != dtype_of<T>())
    fail<ValueError>("it has no ", dtype_of<T>(), " tensor '", without_controls(key), "' of shape ", shape);
  return found->second.to_vector<T>();
}

std::int64_t count(const StateDict& state, const std::string& key) {
  const std::int64_t value = numbers<std::int64_t>(state, key, {})[0];
  if (value < 0 || value > INT64_MAX / 2) fail<ValueError>("'", key, "' is not a count");
  return value;
}

// Each metric is a table of epochs and values, since not every epoch need have it.
StateDict history_state(const std::vector<Metrics>& history) {
  std::map<std::string, std::vector<double>> tables;
  for (std::size_t epoch = 0; epoch < history.size(); ++epoch) {
    for (const auto& [name, value] : history[epoch])
      tables[name].insert(tables[name].end(), {static_cast<double>(epoch), value});
  }
  StateDict state;
  for (const auto& [name, table] : tables) state[name] = reshape(stored(table), {-1, 2});
  return state;
}

std::vector<Metrics> read_history(const StateDict& state) {
  std::vector<Metrics> history(state.contains("loss") ? state.at("loss").numel() / 2 : 0);
  for (const auto& [name, rows] : state) {
    const std::vector<double> table = numbers<double>(state, name, {rows.numel() / 2, 2});
    for (std::size_t i = 0; i < table.size(); i += 2) {
      if (std::isnan(table[i]) || table[i] < 0 || table[i] >= static_cast<double>(history.size()))
        fail<ValueError>("the history of '", without_controls(name), "' has the epoch ", table[i]);
      history[static_cast<std::size_t>(table[i])][name] = table[i + 1];
    }
  }
  return history;
}

StateDict position_state(const Position& position) {
  StateDict state{{"step", stored(position.step)},
                  {"batch", stored(position.batch)},
                  {"batches", stored(position.batches)},
                  {"accumulate", stored(position.accumulate)},
                  {"lr", stored(position.last_rate)}};
  const auto add_loader = [&](const char* key, const std::optional<data::LoaderState>& loader) {
    if (!loader) return;
    state[key] = stored(std::vector{std::bit_cast<std::int64_t>(loader->seed), loader->epoch});
    const auto& [batch_size, examples, shuffle, checksum] = loader->order;
    state[text(key, "_order")] = stored(std::vector<std::int64_t>{batch_size, examples, shuffle ? 1 : 0});
    if (checksum != 0) state[text(key, "_checksum")] = stored(checksum);
  };
  add_loader("training_loader", position.training);
  add_loader("validation_loader", position.validation);
  insert_under(state, "history.", history_state(position.history));
  insert_under(state, "unread.", position.unread.state_dict());
  insert_under(state, "since_log.", position.since_log.state_dict());
  insert_under(state, "since_epoch.", position.since_epoch.state_dict());
  return state;
}

Position read_position(StateDict state) {
  const auto loader = [&](const char* key) -> std::optional<data::LoaderState> {
    if (!state.contains(key)) return std::nullopt;
    const auto pair = numbers<std::int64_t>(state, key, {2});
    const std::string order_key = text(key, "_order");
    const auto order =
        state.contains(order_key) ? numbers<std::int64_t>(state, order_key, {3}) : std::vector<std::int64_t>(3);
    const std::string checksum_key = text(key, "_checksum");
    const std::int64_t checksum = state.contains(checksum_key) ? numbers<std::int64_t>(state, checksum_key, {})[0] : 0;
    return data::LoaderState{.seed = std::bit_cast<std::uint64_t>(pair[0]),
                             .epoch = pair[1],
                             .order = {order[0], order[1], order[2] != 0, checksum}};
  };
  Position position{.step = count(state, "step"),
                    .batch = count(state, "batch"),
                    .batches = count(state, "batches"),
                    .accumulate = count(state, "accumulate"),
                    .last_rate = numbers<double>(state, "lr", {})[0],
                    .history = read_history(take_under(state, "history.")),
                    .training = loader("training_loader"),
                    .validation = loader("validation_loader"),
                    .unread = Meter::from(take_under(state, "unread.")),
                    .since_log = Totals::from(take_under(state, "since_log.")),
                    .since_epoch = Totals::from(take_under(state, "since_epoch."))};
  if (position.batch > position.batches) fail<ValueError>("it is at batch ", position.batch, " of ", position.batches);
  return position;
}

StateDict parts_state(const Run& run) {
  StateDict state;
  insert_under(state, "model.", run.model->state_dict());
  insert_under(state, "optimizer.", run.optimizer->state_dict());
  if (run.step_scheduler != nullptr) insert_under(state, "step_scheduler.", run.step_scheduler->state_dict());
  if (run.epoch_scheduler != nullptr) insert_under(state, "epoch_scheduler.", run.epoch_scheduler->state_dict());
  if (run.scaler) insert_under(state, "scaler.", run.scaler->state_dict());
  return state;
}

void load_parts(Run& run, StateDict state) {
  run.model->load_state_dict(take_under(state, "model."));
  run.optimizer->load_state_dict(take_under(state, "optimizer."));
  const auto load_schedule = [&](optim::LRScheduler* scheduler, std::string_view name) {
    const StateDict part = take_under(state, text(name, "."));
    if (part.empty() != (scheduler == nullptr))
      fail<ValueError>("it was saved ", part.empty() ? "without" : "with", " a schedule as ", name);
    if (scheduler != nullptr) scheduler->load_state_dict(part);
  };
  load_schedule(run.step_scheduler, "step_scheduler");
  load_schedule(run.epoch_scheduler, "epoch_scheduler");
  // A run may go on in another precision.
  if (const StateDict part = take_under(state, "scaler."); run.scaler && !part.empty())
    run.scaler->load_state_dict(part);
}

void check_version(const Metadata& metadata) {
  const auto found = metadata.find(version_key);
  if (found == metadata.end())
    fail<ValueError>("it holds tensors, but is not a checkpoint; load_state_dict takes weights");
  if (found->second != version)
    fail<ValueError>("its format is version ", without_controls(found->second), ", and this frit reads version ",
                     version);
}

}  // namespace

void save_checkpoint(const Run& run, const std::filesystem::path& path) {
  StateDict state = parts_state(run);
  const random::Generator::State random = random::Generator().state();
  state["random"] = stored(std::vector{random.seed, random.draws});
  Position position = run.position;
  const auto world = world_of(*run.model);
  if (world) {
    state["random_by_rank"] = world->stack(state["random"]);
    position.read_metrics(world.get());
  }
  insert_under(state, "trainer.", position_state(position));
  save_spread(state, *run.model, run.optimizer, path, {{version_key, version}}, world.get());
}

void load_checkpoint(Run& run, const std::filesystem::path& path, const std::function<void(const Position&)>& check) {
  const Metadata metadata = safetensors_info(path).metadata;
  const auto world = world_of(*run.model);
  const auto refuse = [&](const Error& error) {
    fail<FileError>("cannot go on from the checkpoint ", io::quoted(path), ": ", error.what());
  };
  try {
    check_version(metadata);
    StateDict state = load_spread(*run.model, run.optimizer, path);
    const auto by_rank = state.find("random_by_rank");
    if (world && by_rank != state.end() && by_rank->second.shape() == Shape{world->size(), 2})
      state["random"] = by_rank->second[world->rank()];
    const auto random = numbers<std::uint64_t>(state, "random", {2});
    Position position = read_position(take_under(state, "trainer."));
    if (world) position.read_metrics(nullptr);  // Else every rank would add them.
    check(position);
    const StateDict before = parts_state(run);
    try {
      load_parts(run, std::move(state));
    } catch (...) {
      load_parts(run, before);
      throw;
    }
    run.position = std::move(position);
    random::Generator().set_state({random[0], random[1]});
  } catch (const ValueError& error) {
    refuse(error);
  } catch (const ShapeError& error) {
    refuse(error);
  }
}

}  // namespace frit::train
