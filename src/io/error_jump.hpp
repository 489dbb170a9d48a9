#pragma once

#include <csetjmp>

namespace frit::io {

// Exceptions cannot pass through C, so the errors of a C library jump out of it.
class ErrorJump {
 public:
  // False if `work` was left by `jump`. It must hold nothing that has a destructor.
  template <class Work>
  [[nodiscard]] bool completes(const Work& work) {
    if (setjmp(target_) != 0) return false;
    work();
    return true;
  }

  [[noreturn]] void jump() { std::longjmp(target_, 1); }

 private:
  std::jmp_buf target_{};
};

}  // namespace frit::io
