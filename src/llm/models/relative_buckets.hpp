#pragma once

#include "frit/tensor.hpp"

namespace frit::models {

// T5's and MPNet's relative positions: each small distance has a bucket, and larger ones share buckets that widen.
class RelativeBuckets {
 public:
  // With `is_bidirectional`, half of the buckets are for the keys after a query.
  RelativeBuckets(std::int64_t count, std::int64_t max_distance, bool is_bidirectional);

  // Int64 [queries, keys], for the queries from position `first` on.
  [[nodiscard]] Tensor operator()(std::int64_t first, std::int64_t queries, std::int64_t keys, Device device) const;

 private:
  std::int64_t exact_;
  std::int64_t after_;               // What a key after the query adds.
  std::vector<std::int64_t> edges_;  // The distances at which the later buckets start.
};

}  // namespace frit::models
