// An event file is a series of TFRecords, each with one `Event` in the wire format of Protocol Buffers.
#include "frit/tensorboard.hpp"

#include <array>
#include <bit>
#include <cerrno>
#include <chrono>
#include <mutex>

#include "core/os.hpp"
#include "io/file.hpp"

namespace frit {
namespace {

static_assert(std::endian::native == std::endian::little);

// The fields' numbers in TensorBoard's event.proto and summary.proto.
constexpr int event_wall_time = 1;
constexpr int event_step = 2;
constexpr int event_file_version = 3;
constexpr int event_summary = 5;
constexpr int event_session_log = 7;
constexpr int session_log_status = 1;
constexpr int session_log_start = 1;
constexpr int summary_value = 1;
constexpr int value_tag = 1;
constexpr int value_simple_value = 2;

template <class T>
std::string bytes_of(T value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(value);
  return {bytes.begin(), bytes.end()};
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string integer_field(int number, std::int64_t value) { return varint(number << 3) + varint(value); }
std::string double_field(int number, double value) { return varint(number << 3 | 1) + bytes_of(value); }
std::string float_field(int number, float value) { return varint(number << 3 | 5) + bytes_of(value); }
std::string bytes_field(int number, std::string_view value) {
  return text(varint(number << 3 | 2), varint(value.size()), value);
}

// CRC-32C, rotated and offset as TFRecords have it.
std::string checksum(std::string_view bytes) {
  std::uint32_t crc = UINT32_MAX;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82F63B78;
  }
  return bytes_of<std::uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8);
}

std::int64_t microseconds_now() {
  return std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::system_clock::now().time_since_epoch())
      .count();
}

}  // namespace

class SummaryWriter::File {
 public:
  explicit File(const std::filesystem::path& folder) {
    io::make_folder("SummaryWriter", folder);
    do {
      // TensorBoard reads a folder's files in the order of their names.
      const std::int64_t now = microseconds_now();
      path_ = folder /
              text("events.out.tfevents.", now / 1'000'000, ".", text(now % 1'000'000 + 1'000'000).substr(1), ".frit");
      file_.reset(os::open(path_.c_str(), "wbx"));
    } while (!file_ && errno == EEXIST);
    if (!file_) refuse();
  }

  void add_event(std::int64_t step, const std::string& content) {
    const std::string event = double_field(event_wall_time, static_cast<double>(microseconds_now()) / 1e6) +
                              integer_field(event_step, step) + content;
    const std::string length = bytes_of<std::uint64_t>(event.size());
    const std::string record = length + checksum(length) + event + checksum(event);
    const std::scoped_lock lock(mutex_);
    if (std::fwrite(record.data(), record.size(), 1, file_.get()) != 1 || std::fflush(file_.get()) != 0) refuse();
  }

 private:
  [[noreturn]] void refuse() const {
    const std::string reason = std::generic_category().message(errno);
    fail<FileError>("SummaryWriter: ", io::quoted(path_), ": ", reason);
  }

  std::filesystem::path path_;
  io::FileHandle file_{nullptr, std::fclose};
  std::mutex mutex_;
};

SummaryWriter::SummaryWriter(const std::filesystem::path& log_dir, const SummaryWriterOptions& options)
    : file_(std::make_shared<File>(log_dir)) {
  file_->add_event(0, bytes_field(event_file_version, "brain.Event:2"));
  if (options.purge_step)
    file_->add_event(*options.purge_step,
                     bytes_field(event_session_log, integer_field(session_log_status, session_log_start)));
}

void SummaryWriter::add_scalar(std::string_view tag, double value, std::int64_t step) {
  io::require_utf8("add_scalar: the tag", tag);
  const std::string point = bytes_field(value_tag, tag) + float_field(value_simple_value, static_cast<float>(value));
  file_->add_event(step, bytes_field(event_summary, bytes_field(summary_value, point)));
}

}  // namespace frit
