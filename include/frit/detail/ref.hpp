#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "frit/export.hpp"

namespace frit::detail {

/// The base of objects that `Ref` shares. Destruction never recurses, however long a chain of them is.
class FRIT_API Counted {
 public:
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  virtual ~Counted() = default;

  [[nodiscard]] std::uint32_t use_count() const { return count_.load(std::memory_order_acquire); }
  void retain() { count_.fetch_add(1, std::memory_order_relaxed); }
  void release() noexcept {
    // The only owner needs no atomic write.
    if (use_count() == 1 || count_.fetch_sub(1, std::memory_order_acq_rel) == 1) destroy();
  }

 private:
  void destroy() noexcept;

  std::atomic<std::uint32_t> count_{1};
  Counted* next_to_destroy_ = nullptr;
};

/// An intrusive shared pointer. `T` may be incomplete wherever the pointer is only copied or destroyed.
template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) : object_(other.object_) {
    if (object_ != nullptr) object_->retain();
  }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr) object_->release();
  }

  template <class... Args>
  static Ref make(Args&&... args) {
    Ref ref;
    ref.object_ = new T(std::forward<Args>(args)...);
    return ref;
  }
  static Ref share(T* object) {
    Ref ref;
    ref.object_ = object;
    object->retain();
    return ref;
  }

  [[nodiscard]] T* get() const { return static_cast<T*>(object_); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  explicit operator bool() const { return object_ != nullptr; }
  friend bool operator==(const Ref&, const Ref&) = default;

 private:
  Counted* object_ = nullptr;
};

}  // namespace frit::detail
