#pragma once

#include <functional>
#include <optional>

#include "frit/nested.hpp"
#include "io/pickle.hpp"

// What the objects in a pickle of `torch.save` mean.
namespace frit::io {

struct StorageId {
  std::string key;
  DType dtype;
};

// Nothing unless the persistent object is a whole storage of a dtype that frit has.
std::optional<StorageId> storage_id(const Pickle& pickle, const Pickle::Object& persistent);

struct Stored {
  std::uint64_t bytes;
  std::function<void(void* target)> read;
};
using StoredBytes = std::function<std::optional<Stored>(const std::string& key)>;

// Without a device, no storage is read.
Nested rebuild(const Pickle& pickle, const InputFile& file, const StoredBytes& stored, std::optional<Device> device);

}  // namespace frit::io
