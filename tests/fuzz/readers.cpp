// A libFuzzer target for each reader: frit_fuzz --reader=NAME --input=SCRATCH_FILE [OPTIONS] CORPUS.
// Whatever a file holds, a reader must return tensors that can be read, or raise `FileError`.
#include <cstdio>
#include <cstdlib>
#include <frit/data/records.hpp>
#include <frit/error.hpp>
#include <frit/inspect.hpp>
#include <frit/nested.hpp>
#include <frit/runtime.hpp>
#include <frit/sparse.hpp>
#include <fstream>
#include <map>
#include <numeric>

using namespace frit;

void read_gguf(const std::filesystem::path& path);
void read_schema(const std::filesystem::path& path);
void read_chat_template(const std::filesystem::path& path);
void read_onnx(const std::filesystem::path& path);

namespace {

using Path = std::filesystem::path;

volatile unsigned sink;

void touch(const Tensor& tensor) {
  const std::shared_ptr<const void> data = tensor.host_data();
  const auto* const bytes = static_cast<const unsigned char*>(data.get());
  sink = std::accumulate(bytes, bytes + tensor.numel() * item_size(tensor.dtype()), 0U);
}

void touch(const StateDict& tensors) {
  for (const auto& [name, tensor] : tensors) touch(tensor);
}

void touch(const Nested& nested) {
  // A view may show one element any number of times.
  if (const auto* const tensor = std::get_if<Tensor>(&nested.value); tensor != nullptr && tensor->numel() < 4096)
    touch(*tensor);
  if (const auto* const list = std::get_if<Nested::List>(&nested.value)) {
    for (const Nested& item : list->items) touch(item);
  }
  if (const auto* const dict = std::get_if<Nested::Dict>(&nested.value)) {
    for (const Nested::Entry& entry : *dict) touch(entry.value);
  }
}

void read_weights(const Path& path) { touch(load_nested(path)); }

void read_records(const Path& path) {
  const data::RecordDataset records(path);
  for (std::int64_t index = 0; index < records.size(); ++index) {
    const auto [input, target] = records.get(index);
    touch(input);
    touch(target);
  }
}

const std::map<std::string_view, void (*)(const Path&)> readers{
    {"safetensors", read_weights},
    {"pt", read_weights},
    {"npy", [](const Path& path) { touch(load_npy(path)); }},
    {"npz", [](const Path& path) { touch(load_npz(path)); }},
    {"idx", [](const Path& path) { touch(read_idx(path)); }},
    {"rrec", read_records},
    {"mtx", [](const Path& path) { touch(sparse::read_matrix_market(path).values()); }},
#ifdef FRIT_HAS_LLM
    {"gguf", read_gguf},
    {"schema", read_schema},
    {"template", read_chat_template},
#endif
#ifdef FRIT_HAS_ONNX
    {"onnx", read_onnx},
#endif
    {"inspect", [](const Path& path) { inspect_file(path); }}};

void (*reader)(const Path&) = nullptr;
Path input;

}  // namespace

// libFuzzer leaves arguments with two dashes alone.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (const std::string_view argument : std::span(*arguments, *count)) {
    const std::string_view value = argument.substr(argument.find('=') + 1);
    if (argument.starts_with("--reader=") && readers.contains(value)) reader = readers.at(value);
    if (argument.starts_with("--input=")) input = value;
  }
  set_memory_limit(Device(), 16 << 20);  // Large tensors bypass malloc, and with it libFuzzer's limit.
  if (reader != nullptr && !input.empty()) return 0;
  std::fputs("frit_fuzz needs --reader=NAME and --input=SCRATCH_FILE\n", stderr);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  std::filesystem::remove(input);  // Some file systems write to the disk when a file is truncated.
  if (!std::ofstream(input, std::ios::binary).write(bytes, static_cast<std::streamsize>(size)).flush()) std::abort();
  try {
    reader(input);
  } catch (const FileError&) {
    return 0;
  }
  return 0;
}
