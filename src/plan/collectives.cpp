#include "plan/collectives.hpp"

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <mutex>

#include "core/interrupt.hpp"
#include "core/text.hpp"

namespace frit::plan {
namespace {

using kernel::Block;
using kernel::Launch;
using kernel::Operand;
using kernel::Routine;

// Each keeps its input alive, such as the unsharded gradients of a block.
constexpr std::size_t most_in_flight = 3;

struct Deposits {
  std::mutex mutex;
  std::int64_t next_ticket = 0;
  std::map<std::int64_t, std::unique_ptr<kernel::Collective>> waiting;
};

Deposits& deposits() {
  static auto* const all = new Deposits;  // A thread may flush at exit.
  return *all;
}

std::unique_ptr<kernel::Collective> withdraw(std::int64_t ticket) {
  const std::scoped_lock lock(deposits().mutex);
  auto found = deposits().waiting.extract(ticket);
  if (found.empty()) fail<DeviceError>("a collective belongs to work that has failed, and cannot run again");
  return std::move(found.mapped());
}

// A start or a wait.
struct CollectiveLaunch {
  CollectivePhase kind;
  int ticket_param;
  std::optional<Operand> input;
  std::optional<Operand> output;
  std::int64_t input_bytes = 0;
};

std::optional<CollectiveLaunch> call_of(const Launch& launch) {
  if (!launch.anchor) return std::nullopt;
  const kernel::AnchorOp& anchor = *launch.anchor;
  const Routine* const op = std::get_if<Routine>(&anchor.op);
  if (op == nullptr || op->family != Routine::Family::Collective) return std::nullopt;
  CollectiveLaunch call{static_cast<CollectivePhase>(op->kind), op->first_scalar};
  if (call.kind == CollectivePhase::Wait) return call;
  if (op->options[0] != 0) {
    call.input = anchor.inputs[0];
    call.input_bytes = numel(op->shapes[0]) * static_cast<std::int64_t>(item_size(anchor.inputs[0].dtype));
  }
  if (op->options[1] != 0) call.output = anchor.outputs[0];
  return call;
}

// It counts as reading both operands, so that their slots are neither reused nor overwritten before.
Launch wait_for(const CollectiveLaunch& start) {
  kernel::AnchorOp anchor{.op = Routine{.family = Routine::Family::Collective,
                                        .kind = static_cast<int>(CollectivePhase::Wait),
                                        .first_scalar = start.ticket_param}};
  for (const std::optional<Operand>& operand : {start.input, start.output}) {
    if (operand) anchor.inputs.push_back(*operand);
  }
  return {.domain = {1}, .kept = 1, .anchor = std::move(anchor), .name = "wait for a collective"};
}

// One collective in one run.
class Flight final : public kernel::CollectiveMemory {
 public:
  Flight(Device device, const CollectiveLaunch& call, std::span<const Block> slots, std::span<const Scalar> params)
      : collective(withdraw(params[call.ticket_param].as<std::int64_t>())), device_(device) {
    if (call.input) {
      input_ = slots[call.input->buffer];
      input_offset_ = call.input->offset.resolve(params) * static_cast<std::int64_t>(item_size(call.input->dtype));
      input_bytes_ = call.input_bytes;
    }
    if (call.output) {
      output_ = slots[call.output->buffer];
      output_bytes_ = call.output->bytes;
      if (kernel::DerivedCopies* const copies = kernel::backend(device).memory().derived()) copies->forget(output_);
    }
  }

  const void* host_input() override {
    if (kernel::capabilities(device_).has_host_memory || input_bytes_ == 0) return device_input();
    staged_input_ = kernel::backend(Device()).memory().allocate(input_bytes_);
    kernel::backend(device_).download(staged_input_->block().handle, input_, input_offset_, input_bytes_);
    return staged_input_->block().handle;
  }

  void* host_output() override {
    if (kernel::capabilities(device_).has_host_memory || output_bytes_ == 0) return device_output();
    staged_output_ = kernel::backend(Device()).memory().allocate(output_bytes_);
    return staged_output_->block().handle;
  }

  [[nodiscard]] kernel::SideStream* side_stream() const override {
    return dynamic_cast<kernel::SideStream*>(&kernel::backend(device_));
  }
  [[nodiscard]] const void* device_input() const override {
    return static_cast<const std::byte*>(input_.handle) + input_offset_;
  }
  [[nodiscard]] void* device_output() const override { return output_.handle; }

  void land() {
    collective->wait();
    if (staged_output_) kernel::backend(device_).upload(output_, staged_output_->block().handle, output_bytes_);
  }

  std::unique_ptr<kernel::Collective> collective;

 private:
  Device device_;
  Block input_;
  Block output_;
  std::int64_t input_offset_ = 0;
  std::int64_t input_bytes_ = 0;
  std::int64_t output_bytes_ = 0;
  kernel::BufferRef staged_input_;
  kernel::BufferRef staged_output_;
};

class Interleaved final : public kernel::Executable {
 public:
  Interleaved(Device device, std::vector<kernel::Batch> batches, int slots) : device_(device), slots_(slots) {
    for (auto first = batches.begin(); first != batches.end();) {
      const auto last = std::find_if(first, batches.end(), is_collective);
      if (last == first) {
        parts_.push_back({.call = call_of((*first++)[0])});
        continue;
      }
      std::vector<kernel::Batch> segment(std::make_move_iterator(first), std::make_move_iterator(last));
      parts_.push_back({.kernels = kernel::backend(device).compile(std::move(segment), slots)});
      workspace_bytes_ = std::max(workspace_bytes_, parts_.back().kernels->workspace_bytes());
      first = last;
    }
  }

  [[nodiscard]] std::int64_t workspace_bytes() const override { return workspace_bytes_; }

  void keep_apart(const std::function<kernel::Overlaps()>& overlaps) override {
    std::optional<kernel::Overlaps> known;
    for (const Part& part : parts_) {
      if (part.kernels) part.kernels->keep_apart([&] { return known ? *known : known.emplace(overlaps()); });
    }
  }

  void run(kernel::Run& whole) override { run_parts(whole, nullptr); }

  std::vector<double> run_timed(const kernel::Run& whole) override {
    std::vector<double> seconds;
    run_parts(whole, &seconds);
    return seconds;
  }

 private:
  struct Part {
    std::unique_ptr<kernel::Executable> kernels;
    std::optional<CollectiveLaunch> call;
  };
  using Flights = std::map<int, Flight>;  // By the parameter that holds the ticket.

  void run_parts(const kernel::Run& whole, std::vector<double>* seconds) const {
    const OwnInterruptCheck never(nullptr);  // The other ranks count on all of it.
    Flights flights;
    try {
      for (const Part& part : parts_) {
        if (part.call) {
          const auto start = std::chrono::steady_clock::now();
          advance(flights, *part.call, whole.slots, whole.params);
          const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
          if (seconds != nullptr) seconds->push_back(taken.count());
          continue;
        }
        kernel::Run own = whole;
        if (part.kernels->workspace_bytes() == 0) own.slots = whole.slots.first(slots_);
        if (seconds == nullptr) {
          part.kernels->run(own);
        } else {
          std::ranges::copy(part.kernels->run_timed(own), std::back_inserter(*seconds));
        }
      }
    } catch (const std::exception& error) {
      if (!flights.empty()) flights.begin()->second.collective->abandon(error.what());
      throw;
    }
  }

  void advance(Flights& flights, const CollectiveLaunch& call, std::span<const Block> slots,
               std::span<const Scalar> params) const {
    if (call.kind == CollectivePhase::Start) {
      Flight& flight = flights.try_emplace(call.ticket_param, device_, call, slots, params).first->second;
      flight.collective->start(flight);
    } else {
      flights.at(call.ticket_param).land();
      flights.erase(call.ticket_param);
    }
  }

  Device device_;
  int slots_;
  std::vector<Part> parts_;
  std::int64_t workspace_bytes_ = 0;
};

}  // namespace

std::int64_t deposit(std::unique_ptr<kernel::Collective> collective) {
  const std::scoped_lock lock(deposits().mutex);
  deposits().waiting[deposits().next_ticket] = std::move(collective);
  return deposits().next_ticket++;
}

bool is_collective(const kernel::Batch& batch) { return call_of(batch[0]).has_value(); }

std::vector<Launch> with_waits(std::vector<Launch> launches) {
  if (std::ranges::none_of(launches, [](const Launch& launch) { return call_of(launch).has_value(); })) return launches;
  std::vector<Launch> result;
  std::deque<CollectiveLaunch> in_flight;
  const auto land = [&](const std::deque<CollectiveLaunch>::iterator& call) {
    result.push_back(wait_for(*call));
    in_flight.erase(call);
  };
  for (Launch& launch : launches) {
    Launch::for_each_buffer(launch, [&](const Operand& operand, bool) {
      const auto source = std::ranges::find_if(in_flight, [&](const CollectiveLaunch& call) {
        return call.output && call.output->buffer == operand.buffer;
      });
      if (source != in_flight.end()) land(source);
    });
    if (const std::optional<CollectiveLaunch> start = call_of(launch)) {
      if (in_flight.size() == most_in_flight) land(in_flight.begin());
      in_flight.push_back(*start);
    }
    result.push_back(std::move(launch));
  }
  while (!in_flight.empty()) land(in_flight.begin());
  return result;
}

std::unique_ptr<kernel::Executable> compile_with_collectives(Device device, std::vector<kernel::Batch> batches,
                                                             int slots) {
  if (std::ranges::none_of(batches, is_collective)) return kernel::backend(device).compile(std::move(batches), slots);
  return std::make_unique<Interleaved>(device, std::move(batches), slots);
}

}  // namespace frit::plan
