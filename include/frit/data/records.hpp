#pragma once

#include <filesystem>
#include <memory>

#include "frit/data.hpp"
#include "frit/data/transforms.hpp"

namespace frit::io {
class RecordFile;
class RecordFileWriter;
}  // namespace frit::io

namespace frit::data {

/// Writes examples to an `.rrec` file. It appears only at `finish()`; until then, a file that was there stays whole.
class FRIT_API RecordWriter {
 public:
  explicit RecordWriter(const std::filesystem::path& path);
  RecordWriter(RecordWriter&&) noexcept;
  RecordWriter& operator=(RecordWriter&&) noexcept;
  /// Discards the records unless they are finished.
  ~RecordWriter();

  /// Adds an example of any shapes and dtypes. After a `FileError`, the writer is closed and its records are gone.
  void append(const Tensor& input, const Tensor& target);
  void finish();

 private:
  std::unique_ptr<io::RecordFileWriter> file_;
};

struct RecordDatasetOptions {
  Transform transform = {};  ///< Of the inputs.
};

/// The examples of an `.rrec` file. Opening it and finding an example take constant time.
class FRIT_API RecordDataset final : public Dataset {
 public:
  explicit RecordDataset(const std::filesystem::path& path, RecordDatasetOptions options = {});

  [[nodiscard]] std::int64_t size() const override;
  [[nodiscard]] Example get(std::int64_t index) const override;

 private:
  std::shared_ptr<const io::RecordFile> file_;
  RecordDatasetOptions options_;
};

}  // namespace frit::data
