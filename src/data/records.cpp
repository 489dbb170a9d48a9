#include "frit/data/records.hpp"

#include "data/dataset.hpp"
#include "io/rrec.hpp"
#include "ops/array/creation.hpp"

namespace frit::data {
namespace {

constexpr std::string_view closed = "RecordWriter: it is closed, since it has finished or failed";

io::RecordPart stored(const Tensor& tensor, const std::shared_ptr<const void>& elements) {
  const auto bytes = static_cast<std::size_t>(ops::node_of(tensor)->bytes());
  return {tensor.shape(), tensor.dtype(), {static_cast<const std::byte*>(elements.get()), bytes}};
}

// The file aligns elements to 4 bytes only.
Tensor copied(const io::RecordPart& tensor) {
  return ops::upload(tensor.bytes.data(), tensor.shape, tensor.dtype, Device());
}

}  // namespace

RecordWriter::RecordWriter(const std::filesystem::path& path)
    : file_(std::make_unique<io::RecordFileWriter>("RecordWriter", path)) {}
RecordWriter::RecordWriter(RecordWriter&&) noexcept = default;
RecordWriter& RecordWriter::operator=(RecordWriter&&) noexcept = default;
RecordWriter::~RecordWriter() = default;

void RecordWriter::append(const Tensor& input, const Tensor& target) {
  if (!file_) fail<ValueError>(closed);
  if (!input.defined() || !target.defined()) fail<ValueError>("RecordWriter: the input or the target is undefined");
  const std::shared_ptr<const void> input_elements = input.host_data();
  const std::shared_ptr<const void> target_elements = target.host_data();
  try {
    file_->append({stored(input, input_elements), stored(target, target_elements)});
  } catch (const FileError&) {
    file_.reset();  // It holds a part of a record.
    throw;
  }
}

void RecordWriter::finish() {
  if (!file_) fail<ValueError>(closed);
  std::exchange(file_, nullptr)->commit();
}

RecordDataset::RecordDataset(const std::filesystem::path& path, RecordDatasetOptions options)
    : file_(std::make_shared<io::RecordFile>("RecordDataset", path)), options_(std::move(options)) {}

std::int64_t RecordDataset::size() const { return file_->size(); }

Example RecordDataset::get(std::int64_t index) const {
  check_index("RecordDataset", index, size());
  std::vector<std::byte> bytes;
  const auto [input, target] = file_->record(index, bytes);
  return {options_.transform ? options_.transform(copied(input)) : copied(input), copied(target)};
}

}  // namespace frit::data
