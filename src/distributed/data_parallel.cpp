#include <algorithm>

#include "autograd/hooks.hpp"
#include "autograd/variable.hpp"
#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "distributed/collectives.hpp"
#include "distributed/replicas.hpp"
#include "distributed/shared_faults.hpp"
#include "distributed/world.hpp"
#include "frit/ops.hpp"
#include "frit/runtime.hpp"
#include "ops/recording/draws.hpp"

namespace frit::distributed {
namespace {

using detail::VariableAccess;

// The variables own their watcher, so it must not own them.
struct WeakVariable {
  WeakVariable(const std::string& key, const Parameter& owner)
      : name(without_controls(key)), variable(VariableAccess::variable(owner)) {}

  [[nodiscard]] Parameter lock() const { return VariableAccess::parameter(variable.lock()); }

  std::string name;
  std::weak_ptr<Tensor> variable;
  Tensor shared = {};  // A buffer's value when all ranks last had it.
};

class Replicas final : public autograd::GradientWatcher {
 public:
  Replicas(Group among, const DataParallelOptions& given, bool averages_gradients)
      : group(std::move(among)), options(given), averages(averages_gradients) {}

  std::unique_ptr<Pass> begin() override;

  void share_buffers() {
    for (WeakVariable& buffer : buffers) {
      const Parameter variable = buffer.lock();
      if (!variable.defined() || variable.value().is(buffer.shared)) continue;
      variable.assign(broadcast_from(text("the broadcast (", buffer.name, ")"), variable, 0, group));
      buffer.shared = variable;
    }
  }

  Group group;
  DataParallelOptions options;
  bool averages;
  std::vector<WeakVariable> parameters;
  std::vector<WeakVariable> buffers;
};

// Buckets fill from the last parameter to the first, much as gradients appear. They leave in that order on every rank,
// whichever parameters its own pass has used.
class Averaging final : public autograd::GradientWatcher::Pass {
 public:
  explicit Averaging(Replicas& replicas) : replicas_(replicas) {
    std::int64_t bytes = 0;
    for (auto each = replicas.parameters.rbegin(); each != replicas.parameters.rend(); ++each) {
      const Parameter variable = each->lock();
      if (!variable.defined() || !variable.requires_grad()) continue;
      const bool joins = !parameters.empty() && bytes < replicas.options.bucket_bytes &&
                         variable.dtype() == parameters.back().dtype() &&
                         variable.device() == parameters.back().device();
      if (!joins) buckets_.push_back({each->name, parameters.size()});
      bytes = (joins ? bytes : 0) + variable.value().numel() * static_cast<std::int64_t>(item_size(variable.dtype()));
      parameters.push_back(variable);
      buckets_.back().end = parameters.size();
    }
    sums_.resize(parameters.size());
    is_used_.resize(parameters.size());
  }

  void ready(std::size_t parameter, const Tensor& share) override {
    if (!replicas_.averages) return;
    const Parameter& variable = parameters[parameter];
    Tensor sum = variable.grad();
    if (share.defined()) sum = sum.defined() ? sum + share : share;
    is_used_[parameter] = sum.defined() ? 1 : 0;
    sums_[parameter] = flatten(sum.defined() ? sum.detach() : zeros_like(variable.value().detach()));
    for (; next_ < buckets_.size(); ++next_) {
      Bucket& bucket = buckets_[next_];
      const std::span own = std::span(sums_).subspan(bucket.begin, bucket.end - bucket.begin);
      if (!std::ranges::all_of(own, &Tensor::defined)) return;
      bucket.mean = reduced(text("the gradients up to ", bucket.name), concat(Tensors(own.begin(), own.end())),
                            ReduceOp::Mean, replicas_.group);
      for (Tensor& sent : own) sent = Tensor();
    }
  }

  void finish() override {
    for (const Bucket& bucket : std::span(buckets_).first(next_)) {
      std::int64_t offset = 0;
      for (std::size_t i = bucket.begin; i < bucket.end; ++i) {
        const Shape shape = parameters[i].shape();
        parameters[i].set_grad(reshape(bucket.mean[Slice{offset, offset + numel(shape)}], shape));
        offset += numel(shape);
      }
    }
    share_gradient_faults(parameters, replicas_.group);
    replicas_.share_buffers();
    if (!replicas_.options.find_unused_parameters) return;
    const Tensor own = asarray(is_used_, {.device = parameters[0].device()});
    is_used_ = reduced("the search for unused parameters", own, ReduceOp::Max, replicas_.group).to_vector<int>();
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (is_used_[i] == 0) parameters[i].set_grad({});
    }
  }

 private:
  struct Bucket {
    std::string name;
    std::size_t begin = 0;
    std::size_t end = 0;
    Tensor mean = {};
  };

  Replicas& replicas_;
  std::vector<Bucket> buckets_;
  std::size_t next_ = 0;
  Tensors sums_;
  std::vector<int> is_used_;
};

std::unique_ptr<autograd::GradientWatcher::Pass> Replicas::begin() { return std::make_unique<Averaging>(*this); }

}  // namespace

void broadcast_parameters(nn::Module& model, int root, const Group& group) {
  require_member("broadcast_parameters", root, group);
  if (is_alone(group)) return;
  ranks_drew_apart() = false;
  for (const auto& [name, variable] : variables_of(model)) {
    variable.assign(broadcast_from(text("the broadcast (", without_controls(name), ")"), variable, root, group));
    eval(variable);  // Else all would be held twice.
  }
}

void replicate(std::string_view op, nn::Module& model, const Group& group, const DataParallelOptions& options,
               bool averages) {
  for (const auto& [name, variable] : variables_of(model)) require_not_averaged(op, variable);
  broadcast_parameters(model, 0, group);
  const auto replicas = std::make_shared<Replicas>(group, options, averages);
  const auto adopt = [&](const NamedParameters& variables, std::vector<WeakVariable>* watched) {
    for (const auto& [name, variable] : variables) {
      Placement placement = placement_now(variable);
      if (watched != nullptr && !placement.is_absent) watched->emplace_back(name, variable);
      placement.is_averaged = true;
      placement.watchers.push_back(replicas);
      autograd::place(variable, std::move(placement), variable);
    }
  };
  adopt(model.named_parameters(), &replicas->parameters);
  adopt(model.named_buffers(), options.broadcast_buffers ? &replicas->buffers : nullptr);
  autograd::watch_gradients(replicas);
  ops::set_dropout_rank(group.rank());
}

void data_parallel(nn::Module& model, const Group& group, const DataParallelOptions& options) {
  if (options.bucket_bytes < 1)
    fail<ValueError>("data_parallel: bucket_bytes ", options.bucket_bytes, " is not positive");
  if (!is_alone(group)) replicate("data_parallel", model, group, options, true);
}

NoSync::NoSync() : before_(std::exchange(autograd::skips_watchers(), true)) {}
NoSync::~NoSync() { autograd::skips_watchers() = before_; }

data::DataLoader sharded(const data::DataLoader& loader, const Group& group) {
  if (loader.options().num_shards != 1) fail<ValueError>("sharded: the loader is a shard already");
  data::LoaderState state = loader.state();
  if (!is_alone(group)) {
    const std::string name = text("sharded (", loader.dataset().size(), " examples in batches of ",
                                  loader.options().batch_size, "), with a seed");
    state.seed = broadcast_from(name, full({}, state.seed, {uint64, Device()}), 0, group).item<std::uint64_t>();
  }
  data::DataLoader own = loader.shard(group.rank(), group.size());
  own.resume(state);
  return own;
}

}  // namespace frit::distributed
