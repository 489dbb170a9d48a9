// Sharded sets of safetensors files, as Hugging Face has them: an index in JSON says which file holds each tensor.
#include "io/shards.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "core/utf8.hpp"
#include "io/file.hpp"
#include "io/nested.hpp"
#include "io/pieces.hpp"
#include "io/pytorch_file.hpp"
#include "io/safetensors.hpp"
#include "ops/recording/record.hpp"

namespace frit {
namespace {

namespace fs = std::filesystem;
using io::SafetensorsFile;
using nlohmann::json;

constexpr const char* single_name = "model.safetensors";
constexpr const char* index_name = "model.safetensors.index.json";
constexpr std::string_view extension = ".safetensors";
constexpr std::string_view spare_mark = ".new";

using WeightMap = std::map<std::string, std::string>;  // From a tensor's name to its shard's.

// Judged by the name alone: in Hugging Face's cache, every shard is a link to another folder.
bool stays_inside(const std::string& name) {
  const fs::path path = utf8_path(name);
  return !name.empty() && name.find_first_of(std::string_view("\\:\0", 3)) == std::string::npos &&
         !path.has_root_path() && std::ranges::count(path, fs::path("..")) == 0;
}

WeightMap read_index(std::string_view op, const fs::path& path) {
  const io::MappedInput file(op, path);
  const json index = io::parse_json_object(file, "the index", file.bytes());
  if (!index.contains("weight_map") || !index["weight_map"].is_object())
    file.refuse("it has no weight_map, so it is not the index of a sharded set");
  WeightMap shards;
  for (const auto& [name, shard] : index["weight_map"].items()) {
    if (!shard.is_string()) file.refuse("the shard of tensor '", without_controls(name), "' is not a file name");
    shards[name] = shard.get<std::string>();
    if (!stays_inside(shards[name]))
      file.refuse("the shard '", without_controls(shards[name]), "' is not a file inside the index's folder");
  }
  return shards;
}

// The folder's file or index. The usual names come first, in the order in which transformers tries them.
fs::path find_in_folder(std::string_view op, const fs::path& folder) {
  std::error_code error;
  for (const char* name : {single_name, index_name}) {
    if (fs::exists(folder / name, error)) return folder / name;
  }
  for (const std::u8string_view ending : {u8".safetensors.index.json", u8".safetensors"}) {
    std::vector<fs::path> found;
    for (fs::directory_iterator item(folder, error); !error && item != fs::directory_iterator();
         item.increment(error)) {
      const std::u8string name = item->path().filename().u8string();
      const bool is_shard = name.find(u8"-of-0") != std::u8string::npos;
      if (name.ends_with(ending) && !name.starts_with(u8'.') && !is_shard) found.push_back(item->path());
    }
    if (found.size() > 1) fail<FileError>(op, ": the folder ", io::quoted(folder), " has several models; name a file");
    if (found.size() == 1) return found[0];
  }
  for (const char* name : {"pytorch_model.bin", "pytorch_model.bin.index.json"}) {
    if (fs::exists(folder / name, error)) return folder / name;
  }
  fail<FileError>(op, ": the folder ", io::quoted(folder), " has neither ", single_name, " nor ", index_name,
                  ", and no pytorch_model.bin");
}

// What a path that `load` is given leads to: one file, or an index and its shards.
class Source {
 public:
  Source(std::string_view operation, const fs::path& given) : op(operation), path(io::find_weights(op, given)) {
    if (path.extension() == ".json") index_ = read_index(op, path);
  }

  [[nodiscard]] bool is_pytorch() const {
    if (!index_) return io::is_pytorch_file(op, path);
    return !index_->empty() && io::is_pytorch_file(op, path_of(index_->begin()->second));
  }

  // Joins what `read(file)` gives for each file, which is a map from its tensors' names.
  template <class Read>
  [[nodiscard]] auto gather(const Read& read) const {
    if (!index_) return read(path);
    decltype(read(path)) all;
    std::set<fs::path> seen;
    for (const auto& [first_name, shard] : *index_) {
      if (!seen.insert(path_of(shard)).second) continue;
      for (const auto& [name, tensor] : read(path_of(shard))) {
        const auto listed = index_->find(name);
        if (listed != index_->end() && listed->second != shard) continue;
        if (!all.emplace(name, tensor).second) refuse(name, "is in two shards, and not in the index");
      }
    }
    for (const auto& [name, shard] : *index_) {
      if (!all.contains(name)) refuse(name, text("is not in its shard '", without_controls(shard), "'"));
    }
    return all;
  }

  std::string_view op;
  fs::path path;

 private:
  [[nodiscard]] fs::path path_of(const std::string& shard) const { return path.parent_path() / utf8_path(shard); }

  [[noreturn]] void refuse(const std::string& tensor, std::string_view reason) const {
    fail<FileError>(op, ": ", io::quoted(path), ": tensor '", without_controls(tensor), "' ", reason);
  }

  std::optional<WeightMap> index_;
};

// The safetensors files of a source.
class WeightSet {
 public:
  struct Place {
    const SafetensorsFile* file;
    const SafetensorsFile::Entry* entry;
  };

  explicit WeightSet(const Source& source) {
    places = source.gather([&](const fs::path& path) {
      const SafetensorsFile& file = files.try_emplace(path, source.op, path).first->second;
      std::map<std::string, Place> own;
      for (const auto& entry : file.entries()) own[entry.name] = {&file, &entry};
      return own;
    });
  }

  [[nodiscard]] bool is_in_pieces() const { return files.size() == 1 && io::has_pieces(files.begin()->second); }

  [[nodiscard]] Metadata metadata() const {
    Metadata all;
    for (const auto& [name, file] : files) all.insert(file.metadata().begin(), file.metadata().end());
    return all;
  }

  std::map<fs::path, SafetensorsFile> files;
  std::map<std::string, Place> places;
};

std::int64_t bytes_of(const Tensor& tensor) { return tensor.defined() ? ops::node_of(tensor)->bytes() : 0; }

std::vector<StateDict> split(const StateDict& tensors, std::int64_t limit) {
  std::vector<StateDict> shards(1);
  std::int64_t filled = 0;
  for (const auto& [name, tensor] : tensors) {
    if (!shards.back().empty() && filled + bytes_of(tensor) > limit) {
      shards.emplace_back();
      filled = 0;
    }
    shards.back()[name] = tensor;
    filled += bytes_of(tensor);
  }
  return shards;
}

std::vector<std::string> shard_names(std::size_t count, std::string_view mark) {
  const auto padded = [](std::size_t number) {
    const std::string digits = std::to_string(number);
    return std::string(5 - std::min<std::size_t>(digits.size(), 5), '0') + digits;
  };
  std::vector<std::string> names;
  names.reserve(count);
  for (std::size_t i = 1; i <= count; ++i)
    names.push_back(text("model-", padded(i), "-of-", padded(count), mark, extension));
  return names;
}

bool is_shard_name(std::u8string name) {
  const auto is_digit = [](char8_t letter) { return letter >= u8'0' && letter <= u8'9'; };
  std::ranges::replace_if(name, is_digit, u8'0');
  return name == u8"model-00000-of-00000.safetensors" || name == u8"model-00000-of-00000.new.safetensors";
}

// The shards that the folder's index names at present; nothing if there is one that cannot be read.
std::optional<std::set<std::string>> shards_in_use(const fs::path& folder) {
  std::set<std::string> names;
  if (std::error_code error; !fs::exists(folder / index_name, error) && !error) return names;
  try {
    for (const auto& [tensor, shard] : read_index("save_sharded", folder / index_name)) names.insert(shard);
  } catch (const FileError&) {
    return std::nullopt;
  }
  return names;
}

void remove_unused_shards(const fs::path& folder) {
  const auto used = shards_in_use(folder);
  if (!used) return;
  std::vector<fs::path> unused;
  std::error_code error;
  for (fs::directory_iterator item(folder, error); !error && item != fs::directory_iterator(); item.increment(error)) {
    const fs::path name = item->path().filename();
    if (is_shard_name(name.u8string()) && !used->contains(name.string())) unused.push_back(item->path());
  }
  for (const fs::path& path : unused) fs::remove(path, error);
}

void remove_file(const fs::path& path) {
  std::error_code error;
  if (fs::remove(path, error)) os::sync_folder(path.parent_path());
  if (error) fail<FileError>("save_sharded: cannot remove ", io::quoted(path), ": ", error.message());
}

void write_index(const fs::path& folder, const std::vector<StateDict>& shards, const std::vector<std::string>& names) {
  json index;
  std::int64_t total = 0;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    for (const auto& [name, tensor] : shards[i]) {
      index["weight_map"][name] = names[i];
      total += bytes_of(tensor);
    }
  }
  index["metadata"]["total_size"] = total;
  const std::string source = index.dump(2) + "\n";
  io::ReplacedFile file("save_sharded", folder / index_name);
  file.write(source.data(), std::ssize(source));
  file.commit();
}

// The index switches from the old shards to the new ones, so those must not share a name: a crash would leave a
// mixture. Shards that had to take spare names get the usual ones afterwards, by a second switch.
void write_shards(const fs::path& folder, const std::vector<StateDict>& shards, const SaveOptions& options) {
  const std::vector<std::string> usual = shard_names(shards.size(), "");
  const auto used = shards_in_use(folder);
  const bool is_taken =
      std::ranges::any_of(usual, [&](const std::string& name) { return !used || used->contains(name); });
  const std::vector<std::string> names = is_taken ? shard_names(shards.size(), spare_mark) : usual;
  remove_unused_shards(folder);
  for (std::size_t i = 0; i < shards.size(); ++i) save(shards[i], folder / names[i], options);
  write_index(folder, shards, names);
  remove_file(folder / single_name);
  if (!is_taken) return;
  remove_unused_shards(folder);
  std::error_code error;
  for (std::size_t i = 0; i < shards.size() && !error; ++i)
    fs::create_hard_link(folder / names[i], folder / usual[i], error);
  if (error) return;  // The spare names work as well.
  os::sync_folder(folder);
  write_index(folder, shards, usual);
}

}  // namespace

void save_sharded(const StateDict& tensors, const fs::path& folder, const ShardOptions& options) {
  if (options.max_shard_bytes < 1)
    fail<ValueError>("save_sharded: max_shard_bytes ", options.max_shard_bytes, " is not positive");
  const std::vector<StateDict> shards = split(tensors, options.max_shard_bytes);
  SaveOptions each{options.metadata};
  each.metadata.try_emplace("format", "pt");  // transformers asks for it.
  io::make_folder("save_sharded", folder);
  try {
    if (shards.size() > 1) {
      write_shards(folder, shards, each);
    } else {
      save(tensors, folder / single_name, each);
      remove_file(folder / index_name);
    }
  } catch (...) {
    remove_unused_shards(folder);
    throw;
  }
  remove_unused_shards(folder);
}

fs::path io::find_weights(std::string_view op, const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) ? find_in_folder(op, path) : path;
}

io::Weights io::read_weights(const fs::path& path, const ReadOptions& options) {
  const Source source("load", path);
  if (source.is_pytorch()) {
    return {source.gather([&](const fs::path& file) {
      return tensors_of(read_pytorch_file(source.op, file, options.device), source.op, file);
    })};
  }
  const WeightSet set(source);
  if (set.is_in_pieces()) {
    const io::PiecedFile file("load", set.files.begin()->first);
    StateDict merged;
    for (const auto& [name, whole] : file.tensors()) merged[name] = file.read(name, {whole.shape}).to(options.device);
    return {std::move(merged), file.info().metadata};
  }
  for (const auto& [name, place] : set.places)
    ops::check_placement(text("load: tensor '", without_controls(name), "'"), options.device, place.entry->dtype);
  StateDict tensors;
  for (const auto& [name, place] : set.places) tensors[name] = place.file->read(*place.entry, options);
  return {std::move(tensors), set.metadata()};
}

StateDict load(const fs::path& path, const ReadOptions& options) { return io::read_weights(path, options).tensors; }

StateDict load(const fs::path& path, Device device) { return load(path, ReadOptions{.device = device}); }

SafetensorsInfo safetensors_info(const fs::path& path) {
  const Source source("safetensors_info", path);
  if (source.is_pytorch())
    fail<FileError>(source.op, ": ", io::quoted(source.path), ": it is a PyTorch file, and not safetensors");
  const WeightSet set(source);
  if (set.is_in_pieces()) return io::PiecedFile("safetensors_info", set.files.begin()->first).info();
  SafetensorsInfo info{.metadata = set.metadata()};
  for (const auto& [name, place] : set.places) info.tensors.push_back({name, place.entry->dtype, place.entry->shape});
  for (const auto& [name, file] : set.files) info.files.push_back(name);
  return info;
}

}  // namespace frit
