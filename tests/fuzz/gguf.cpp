// Reads all that a GGUF file has. A fault in one part does not keep the others from being read.
#include <nlohmann/json.hpp>
#include <numeric>

#include "llm/gguf/small_files.hpp"
#include "llm/gguf/tensors.hpp"

using namespace frit;
using namespace frit::llm::gguf;

namespace {

template <class Read>
bool is_readable(Read read) {
  try {
    read();
    return true;
  } catch (const FileError&) {
    return false;
  }
}

}  // namespace

void read_gguf(const std::filesystem::path& path) {
  std::vector<File> parts = open_parts(path);
  File& file = parts.front();
  is_readable([&] { return model_config(parts).dump(); });
  for (const auto describe : {generation_config, tokenizer_config, tokenizer}) is_readable([&] { describe(file); });
  for (const auto& [name, entry] : file.tensors()) {
    const auto last = entry.shape.end() - (entry.shape.size() > 1 ? 1 : 0);
    const std::int64_t rows = std::reduce(entry.shape.begin(), last, std::int64_t{1}, std::multiplies());
    for (const std::int64_t head_size : {0, 2})
      is_readable([&] { read_tensor(file, name, {.count = rows, .head_size = head_size}); });
  }
}
