#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "frit/io.hpp"

namespace frit {

/// Tensors, numbers and strings in lists and dicts, such as a checkpoint that PyTorch has saved.
struct FRIT_API Nested {
  using Key = std::variant<std::int64_t, std::string>;

  struct List {
    std::vector<Nested> items;
    bool is_tuple = false;  ///< For Python.
  };
  struct Entry;
  using Dict = std::vector<Entry>;
  /// A Python object without tensors, which only its own code could have rebuilt.
  struct Unread {
    std::string type;
  };

  /// A dict's value or a list's item. Raises `ValueError` if there is none.
  [[nodiscard]] const Nested& operator[](const Key& key) const;
  /// All the tensors, each named by its keys joined with dots.
  [[nodiscard]] StateDict tensors() const;

  std::variant<std::monostate, bool, std::int64_t, double, std::string, Tensor, List, Dict, Unread> value;
};

struct Nested::Entry {
  Key key;
  Nested value;
};

/// Writes a safetensors file with `nested.tensors()`, and the rest in its metadata. It may be 50 levels deep.
FRIT_API void save_nested(const Nested& nested, const std::filesystem::path& path, const SaveOptions& options = {});

/// Reads whatever `load` reads, with its lists, dicts, numbers and strings.
FRIT_API Nested load_nested(const std::filesystem::path& path, const ReadOptions& options = {});

}  // namespace frit
