#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "core/text.hpp"
#include "frit/error.hpp"

// llama.cpp's file format, in versions 2 and 3. Failures raise `FileError`.
namespace frit::llm::gguf {

// By its first bytes, since not every such file has the extension.
bool is_gguf(const std::filesystem::path& path);

struct TensorEntry {
  std::vector<std::int64_t> shape;  // Row-major, so in the opposite order to the file's.
  std::uint32_t type = 0;
  std::uint64_t offset = 0;  // From the start of the tensors' data.
};

// Reads the header at once, but for its lists, and the rest on demand.
class File {
 public:
  explicit File(const std::filesystem::path& path);

  [[nodiscard]] const std::map<std::string, TensorEntry>& tensors() const { return tensors_; }
  [[nodiscard]] std::vector<std::string> keys() const;

  // Each gives nothing if there is no such key, and raises if its value has another type.
  [[nodiscard]] std::optional<std::int64_t> integer(const std::string& key) const;
  [[nodiscard]] std::optional<double> number(const std::string& key) const;
  [[nodiscard]] std::optional<std::string> string(const std::string& key) const;
  std::vector<std::string> strings(const std::string& key);
  std::vector<double> numbers(const std::string& key);

  // Raises unless the file has so many bytes from that offset into the tensors' data.
  void check_data(std::uint64_t offset, std::uint64_t bytes) const;
  void read_data(std::uint64_t offset, std::span<std::uint8_t> bytes);

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<FileError>(source_, ": ", parts...);
  }

 private:
  struct List {
    std::uint32_t type;
    std::uint64_t count, position;
  };
  using Value = std::variant<std::int64_t, double, std::string, List>;

  void seek(std::uint64_t position);
  void advance(std::uint64_t count, std::uint64_t size = 1);
  void read(void* target, std::uint64_t bytes);
  template <class T>
  T read();
  std::string read_string();
  Value read_value(std::uint32_t type);
  List skip_list();
  void read_tensor_entry();
  template <class T>
  const T* find(const std::string& key, const char* kind) const;

  std::string source_;
  std::ifstream stream_;
  std::uint64_t size_ = 0, position_ = 0, data_start_ = 0;
  std::map<std::string, Value> metadata_;
  std::map<std::string, TensorEntry> tensors_;
};

}  // namespace frit::llm::gguf
