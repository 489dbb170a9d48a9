// Since PyTorch 1.6, the file is a zip archive of FOLDER/data.pkl and, for each storage, FOLDER/data/KEY. Before, it
// was five pickles: a magic number, a version, facts of the machine, the value, and the keys of the storages. Then came
// each storage's number of elements, and its bytes.
#include "io/pytorch_file.hpp"

#include <algorithm>
#include <map>

#include "core/control_characters.hpp"
#include "core/mapped_file.hpp"
#include "io/pytorch_objects.hpp"
#include "io/zip.hpp"

namespace frit::io {
namespace {

constexpr std::string_view zip_magic = "PK\3\4";
constexpr std::string_view older_magic = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr std::string_view pickle_name = "/data.pkl";
constexpr std::uint64_t largest_pickle = std::uint64_t{1} << 31;

std::string start_of(const InputFile& file) {
  std::string start(std::min<std::int64_t>(file.size(), 32), '\0');
  file.read_at(0, start.data(), std::ssize(start));
  return start;
}

// The length that starts a safetensors file may spell the mark of a zip archive, but it goes on with four zeros.
bool is_zip(std::string_view start) { return start.starts_with(zip_magic) && start.find_first_not_of('\0', 4) < 8; }

const ZipMember* find_pickle(const std::vector<ZipMember>& members) {
  const auto found = std::ranges::find_if(members, [](const ZipMember& member) {
    return member.name.ends_with(pickle_name) && std::ranges::count(member.name, '/') == 1;
  });
  return found == members.end() ? nullptr : &*found;
}

Nested read_archive(InputFile& file, std::optional<Device> device) {
  ZipReader archive(file, false);  // miniz's check rejects PyTorch's 32-bit data descriptors in a zip64 archive.
  const std::vector<ZipMember> members = archive.members();
  const ZipMember* const pickled = find_pickle(members);
  if (pickled == nullptr) file.refuse("it is a zip archive, but not one of torch.save; for NumPy's, use load_npz");
  const std::string_view folder(pickled->name.data(), pickled->name.find('/') + 1);
  std::map<std::string, const ZipMember*> by_name;
  for (const ZipMember& member : members) {
    if (member.name.starts_with(folder)) by_name[member.name.substr(folder.size())] = &member;
  }
  const auto read = [&](const ZipMember& member, void* target) {
    // PyTorch can be told to write zeros for the checksums.
    archive.read(member, member.checksum != 0,
                 [&](const ReadBytes& next) { next(target, static_cast<std::int64_t>(member.bytes)); });
  };
  const auto contents_of = [&](const ZipMember& member) {
    if (member.bytes > largest_pickle) file.refuse("'", without_controls(member.name), "' is over 2 GiB");
    std::string bytes(member.bytes, '\0');
    read(member, bytes.data());
    return bytes;
  };
  if (by_name.contains("constants.pkl")) file.refuse("it is a TorchScript program; save its state_dict() instead");
  if (by_name.contains("byteorder") && contents_of(*by_name["byteorder"]) != "little")
    file.refuse("it was saved on a big-endian machine");
  const std::string contents = contents_of(*pickled);
  std::string_view bytes = contents;
  const StoredBytes stored = [&](const std::string& key) -> std::optional<Stored> {
    const auto found = by_name.find("data/" + key);
    if (found == by_name.end()) return std::nullopt;
    return Stored{found->second->bytes, [&read, member = found->second](void* target) { read(*member, target); }};
  };
  return rebuild(Pickle(bytes, file), file, stored, device);
}

Nested read_older_file(const InputFile& file, std::string_view bytes, std::optional<Device> device) {
  for (int header = 0; header < 3; ++header) static_cast<void>(Pickle(bytes, file));
  const Pickle value(bytes, file);
  const Pickle keys(bytes, file);
  std::map<std::string, DType> dtypes;
  for (const Pickle::Object& object : value.objects()) {
    if (object.kind != Pickle::Kind::Persistent) continue;
    if (const std::optional<StorageId> storage = storage_id(value, object)) dtypes[storage->key] = storage->dtype;
  }
  std::map<std::string, std::string_view> places;
  for (const Pickle::Id key : keys.root().items) {
    const auto dtype = dtypes.find(keys[key].text);
    if (dtype == dtypes.end()) file.refuse("it has a storage of a dtype that frit does not have, or is damaged");
    std::uint64_t count = 0;
    if (bytes.copy(reinterpret_cast<char*>(&count), 8) < 8 || count > (bytes.size() - 8) / item_size(dtype->second))
      file.refuse("the file ends too early; it may be truncated");
    bytes.remove_prefix(8 + (places[dtype->first] = bytes.substr(8, count * item_size(dtype->second))).size());
  }
  const StoredBytes stored = [&](const std::string& key) -> std::optional<Stored> {
    const auto found = places.find(key);
    if (found == places.end()) return std::nullopt;
    const std::string_view data = found->second;
    return Stored{data.size(), [data](void* target) { data.copy(static_cast<char*>(target), data.size()); }};
  };
  return rebuild(value, file, stored, device);
}

}  // namespace

bool is_pytorch_file(std::string_view op, const std::filesystem::path& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return false;
  const std::string start = start_of(InputFile(op, path));
  return is_zip(start) || (start.starts_with('\x80') && start.find(older_magic) != std::string::npos);
}

bool is_pytorch_archive(InputFile& file) { return find_pickle(ZipReader(file).members()) != nullptr; }

Nested read_pytorch_file(std::string_view op, const std::filesystem::path& path, std::optional<Device> device) {
  InputFile file(op, path);
  if (is_zip(start_of(file))) return read_archive(file, device);
  const os::MappedFile mapping(text(op, ": ", quoted(path), ": "), path);
  return read_older_file(file, {reinterpret_cast<const char*>(mapping.bytes().data()), mapping.bytes().size()}, device);
}

}  // namespace frit::io
