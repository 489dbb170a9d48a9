#pragma once

#include "frit/data.hpp"
#include "frit/distributed/group.hpp"
#include "frit/nn/module.hpp"

// Every rank trains the model on other examples. Apply these after tensor and pipeline parallelism.
namespace frit::distributed {

/// Gives every rank the parameters and buffers of the rank `root`.
FRIT_DISTRIBUTED_API void broadcast_parameters(nn::Module& model, int root = 0, const Group& group = world());

struct DataParallelOptions {
  std::int64_t bucket_bytes = 8 << 20;  ///< Gradients travel in buckets of about this size.
  bool broadcast_buffers = true;        ///< After a backward pass, buffers that have changed become the first rank's.
  /// A parameter that no rank has used keeps no gradient, and not zeros. Each backward pass then waits for all ranks.
  bool find_unused_parameters = false;
};

/// Broadcasts the model. From then on, `backward` averages its gradients over the ranks while it finds them.
FRIT_DISTRIBUTED_API void data_parallel(nn::Module& model, const Group& group = world(),
                                        const DataParallelOptions& options = {});

/// While it lives, this thread's backward passes only accumulate. The next one after it averages the sums.
class FRIT_DISTRIBUTED_API NoSync {
 public:
  NoSync();
  NoSync(const NoSync&) = delete;
  NoSync& operator=(const NoSync&) = delete;
  ~NoSync();

 private:
  bool before_;
};

/// A loader of this rank's part of each of the batches of `loader`, in the first rank's order.
FRIT_DISTRIBUTED_API data::DataLoader sharded(const data::DataLoader& loader, const Group& group = world());

struct ShardingOptions {
  /// The modules that are gathered one at a time; by default the items of the outermost lists and sequences. All other
  /// parameters are gathered together.
  std::optional<std::vector<nn::Module*>> blocks = {};
  bool broadcast_buffers = true;
};

/// FSDP: like `data_parallel`, but each rank keeps only a flat shard of each parameter, and so of its gradient and
/// optimizer state. A module has its whole parameters while it is called.
FRIT_DISTRIBUTED_API void fully_shard(nn::Module& model, const Group& group = world(),
                                      const ShardingOptions& options = {});

/// While it lives, a sharded module has the whole parameters that a call of it would have. Writes to them are kept.
class FRIT_DISTRIBUTED_API Gathered {
 public:
  explicit Gathered(nn::Module& module);
  Gathered(const Gathered&) = delete;
  Gathered& operator=(const Gathered&) = delete;
  ~Gathered() = default;

 private:
  std::shared_ptr<void> scope_;
};

}  // namespace frit::distributed
