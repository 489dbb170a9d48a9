#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include "frit/export.hpp"

namespace frit {

struct SummaryWriterOptions {
  /// Makes TensorBoard forget what the folder's earlier files have from this step on, as after a crash.
  std::optional<std::int64_t> purge_step = {};
};

/// Writes a new TensorBoard event file into a folder, which is made if need be. Any thread may use it.
class FRIT_API SummaryWriter {
 public:
  explicit SummaryWriter(const std::filesystem::path& log_dir, const SummaryWriterOptions& options = {});

  /// Adds a point to the curve `tag`. It is in the file when this returns.
  void add_scalar(std::string_view tag, double value, std::int64_t step);

 private:
  class File;

  std::shared_ptr<File> file_;
};

}  // namespace frit
