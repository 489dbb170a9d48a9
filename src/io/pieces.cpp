#include "io/pieces.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "frit/ops/creation.hpp"
#include "ops/runtime/host.hpp"

namespace frit::io {
namespace {

namespace fs = std::filesystem;
using autograd::Ranks;
using nlohmann::json;
using Numbers = std::vector<std::int64_t>;

constexpr const char* pieces_key = "frit_pieces";
constexpr const char* regions_key = "frit_regions";
constexpr int version = 1;

fs::path folder_of(fs::path path) { return path += ".pieces"; }

fs::path piece_path(const fs::path& path, std::int64_t save_id, std::int64_t rank) {
  return folder_of(path) / text(save_id, "-rank-", rank, ".safetensors");
}

json as_json(const Region& region) {
  json fields{{"shape", Numbers(region.whole.begin(), region.whole.end())}};
  if (!region.slices.empty()) fields["axis"] = region.axis;
  for (const Span& slice : region.slices) fields["slices"].push_back({slice.begin, slice.end});
  if (region.flat) fields["flat"] = {region.flat->begin, region.flat->end};
  return fields;
}

std::int64_t count_from(const json& number) {
  if (!number.is_number_unsigned() || number.get<std::uint64_t>() > INT64_MAX) fail<ValueError>("a count is not one");
  return number.get<std::int64_t>();
}

Region region_from(const json& fields) {
  const auto span_from = [](const json& pair) { return Span{count_from(pair.at(0)), count_from(pair.at(1))}; };
  Region region;
  for (const json& size : fields.at("shape")) region.whole.push_back(count_from(size));
  check_shape("a region", region.whole);
  if (fields.contains("slices")) {
    region.axis = count_from(fields.at("axis"));
    for (const json& pair : fields["slices"]) region.slices.push_back(span_from(pair));
  }
  if (fields.contains("flat")) region.flat = span_from(fields["flat"]);
  if (!region.is_valid()) fail<ValueError>("a region lies outside its tensor");
  return region;
}

// Each rank's numbers, of which all have as many.
Numbers of_all(const Numbers& own, const Ranks* world) {
  return world == nullptr ? own : world->stack(asarray(own, {.device = Device()})).to_vector<std::int64_t>();
}

// The keys that a lower rank has too.
std::set<std::int64_t> held_by_earlier(Numbers keys, const Ranks* world) {
  if (world == nullptr) return {};
  keys.resize(std::ranges::max(of_all({std::ssize(keys)}, world)));
  const Numbers all = of_all(keys, world);
  return {all.begin(), all.begin() + world->rank() * std::ssize(keys)};
}

// Returns what each rank's `work` has. If one raises, all do, so that they stay in step.
template <class Work>
Numbers together(const Ranks* world, const fs::path& path, Work work) {
  std::exception_ptr error;
  std::int64_t result = -1;
  try {
    result = work();
  } catch (...) {
    error = std::current_exception();
  }
  Numbers all = of_all({result}, world);
  if (error) std::rethrow_exception(error);
  if (const auto failed = std::ranges::find(all, -1); failed != all.end())
    fail<FileError>("save: rank ", failed - all.begin(), " could not write its part of ", quoted(path));
  return all;
}

// Also those of a save that was cut short.
void remove_other_pieces(const fs::path& path, std::int64_t save_id) {
  std::error_code error;
  std::vector<fs::path> stale;
  for (fs::directory_iterator item(folder_of(path), error); !error && item != fs::directory_iterator();
       item.increment(error)) {
    const std::string name = item->path().filename().string();
    const std::size_t digits = name.find_first_not_of("0123456789");
    const bool is_piece = digits > 0 && name.ends_with(".safetensors") && name.substr(digits).starts_with("-rank-");
    if (is_piece && name.substr(0, digits) != text(save_id)) stale.push_back(item->path());
  }
  for (const fs::path& file : stale) fs::remove(file, error);
  if (!stale.empty()) fs::remove(folder_of(path), error);  // Only if it is empty.
}

}  // namespace

void save_pieces(const StateDict& tensors, const std::map<std::string, Region>& regions, const fs::path& path,
                 Metadata metadata, const Ranks* world) {
  const int rank = world == nullptr ? 0 : world->rank();
  std::map<std::string, std::pair<Region, std::int64_t>> held;
  Numbers keys;
  for (const auto& [name, tensor] : tensors) {
    const Region region = regions.contains(name) ? regions.at(name) : Region{tensor.shape()};
    if (tensor.numel() == 0 && !region.is_whole()) continue;
    keys.push_back(static_cast<std::int64_t>(std::hash<std::string>()(name + as_json(region).dump())));
    held[name] = {region, keys.back()};
  }
  const std::set<std::int64_t> taken = held_by_earlier(keys, world);
  StateDict wholes;
  StateDict pieces;
  json described = json::object();
  for (const auto& [name, item] : held) {
    if (taken.contains(item.second)) continue;
    const bool is_piece = rank > 0 || !item.first.is_whole();
    (is_piece ? pieces : wholes)[name] = tensors.at(name);
    if (is_piece) described[name] = as_json(item.first);
  }

  std::random_device entropy;
  const std::int64_t save_id = of_all({std::int64_t{entropy()} << 16 ^ entropy()}, world)[0];
  const Numbers counts = together(world, path, [&] {
    if (pieces.empty()) return std::int64_t{0};
    make_folder("save", folder_of(path));
    save(pieces, piece_path(path, save_id, rank), {.metadata = {{regions_key, described.dump()}}});
    return std::int64_t{1};
  });
  together(world, path, [&] {
    if (rank > 0) return 0;
    json list{{"version", version}, {"id", save_id}};
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (counts[i] > 0) list["ranks"].push_back(i);
    }
    if (list.contains("ranks")) metadata[pieces_key] = list.dump();
    save(wholes, path, {.metadata = metadata});
    remove_other_pieces(path, save_id);
    return 0;
  });
}

bool has_pieces(const SafetensorsFile& file) { return file.metadata().contains(pieces_key); }

PiecedFile::PiecedFile(std::string_view op, const fs::path& path) : context_(text(op, ": ", quoted(path), ": ")) {
  const auto refuse = [&](const std::exception& error) {
    fail<FileError>(context_, "its pieces are damaged: ", without_controls(error.what()));
  };
  try {
    add_file(op, path);
    if (!has_pieces(files_[0])) return;
    const json list = json::parse(files_[0].metadata().at(pieces_key));
    if (const std::int64_t found = count_from(list.at("version")); found != version)
      fail<FileError>(context_, "its pieces have version ", found, ", and this frit reads version ", version);
    std::set<std::int64_t> ranks;
    for (const json& rank : list.at("ranks")) ranks.insert(count_from(rank));
    for (const std::int64_t rank : ranks) {
      const fs::path piece = piece_path(path, count_from(list.at("id")), rank);
      if (std::error_code ignored; !fs::exists(piece, ignored))
        fail<FileError>(context_, "its piece ", quoted(piece), " is missing; the file and that folder belong together");
      add_file(op, piece);
    }
  } catch (const json::exception& error) {
    refuse(error);
  } catch (const ValueError& error) {
    refuse(error);
  } catch (const ShapeError& error) {
    refuse(error);
  }
  for (const auto& [name, whole] : tensors_) {
    std::int64_t found = 0;
    std::vector<Region> regions;
    for (const Piece& piece : whole.pieces) found += numel(regions.emplace_back(piece.region).shape());
    if (found != numel(whole.shape))
      fail<FileError>(context_, "the pieces of '", without_controls(name), "' have ", found, " elements, not ",
                      numel(whole.shape));
    if (!are_disjoint(regions)) fail<FileError>(context_, "the pieces of '", without_controls(name), "' overlap");
  }
}

void PiecedFile::add_file(std::string_view op, const fs::path& path) {
  const SafetensorsFile& file = files_.emplace_back(op, paths_.emplace_back(path));
  const bool is_piece = files_.size() > 1;
  const auto described = file.metadata().find(regions_key);
  const json regions = is_piece && described != file.metadata().end() ? json::parse(described->second) : json();
  for (const SafetensorsFile::Entry& entry : file.entries()) {
    const Region region = is_piece ? region_from(regions.at(entry.name)) : Region{entry.shape};
    Whole& whole = tensors_.try_emplace(entry.name, entry.dtype, region.whole).first->second;
    if (region.shape() != entry.shape || region.whole != whole.shape || entry.dtype != whole.dtype)
      fail<ValueError>("those of '", entry.name, "' do not fit together");
    whole.pieces.push_back({region, &file, &entry});
  }
}

SafetensorsInfo PiecedFile::info() const {
  SafetensorsInfo result{.metadata = files_[0].metadata(), .files = paths_};
  result.metadata.erase(pieces_key);
  for (const auto& [name, whole] : tensors_) result.tensors.push_back({name, whole.dtype, whole.shape});
  return result;
}

Tensor PiecedFile::read(const std::string& name, const Region& region) const {
  const Whole& whole = tensors_.at(name);
  const ops::Blank result(region.shape(), whole.dtype);
  if (result.tensor.numel() == 0) return result.tensor;
  for (const Piece& piece : whole.pieces) {
    const ops::HostView source = ops::host_view(piece.file->read(*piece.entry, {.device = Device()}));
    copy_overlap(result.data, region, source.first, piece.region, static_cast<std::int64_t>(item_size(whole.dtype)));
  }
  return result.tensor;
}

}  // namespace frit::io
