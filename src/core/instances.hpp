#pragma once

#include <cstddef>
#include <mutex>
#include <set>
#include <vector>

namespace frit {

// The addresses of a type's live objects. C++ cannot list the members of a class, but these tell which lie inside it.
template <class T>
class Instances {
 public:
  static void add(T* object) {
    const std::scoped_lock lock(all().mutex_);
    all().addresses_.insert(object);
  }

  static void remove(T* object) {
    const std::scoped_lock lock(all().mutex_);
    all().addresses_.erase(object);
  }

  static std::vector<T*> within(void* start, std::size_t bytes) {
    const std::scoped_lock lock(all().mutex_);
    const auto end = all().addresses_.lower_bound(static_cast<std::byte*>(start) + bytes);
    std::vector<T*> found;
    for (auto next = all().addresses_.lower_bound(start); next != end; ++next) found.push_back(static_cast<T*>(*next));
    return found;
  }

 private:
  static Instances& all() {
    static auto* const only = new Instances;  // The objects may be static too.
    return *only;
  }

  std::mutex mutex_;
  std::set<void*> addresses_;
};

}  // namespace frit
