#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace frit::cpu {

// Room for a matrix, by columns, that LAPACK works in. Columns that are whole kilobytes apart share a few cache sets,
// which makes the routines that walk along rows up to five times slower. So these get a cache line between them.
template <class T>
class SpacedMatrix {
 public:
  // `home`, if not null, is a dense matrix that holds the elements once this object is gone. `contents` fills the
  // leading columns.
  SpacedMatrix(int rows, std::int64_t columns, T* home = nullptr, std::span<const T> contents = {})
      : rows_(rows), columns_(columns), pitch_(rows + gap_for(rows, columns)), home_(home), data_(home) {
    if (home == nullptr || pitch_ != rows) {
      own_.resize(pitch_ * columns);
      data_ = own_.data();
    }
    if (!contents.empty()) copy(std::ssize(contents) / rows_, contents.data(), rows_, data_, pitch_);
  }
  SpacedMatrix(const SpacedMatrix&) = delete;
  SpacedMatrix& operator=(const SpacedMatrix&) = delete;
  ~SpacedMatrix() {
    if (home_ != nullptr && home_ != data_) copy(columns_, data_, pitch_, home_, rows_);
  }

  [[nodiscard]] T* data() const { return data_; }
  [[nodiscard]] int pitch() const { return pitch_; }

 private:
  static int gap_for(int rows, std::int64_t columns) {
    constexpr std::int64_t columns_that_fit = 64;
    return columns > columns_that_fit && rows * sizeof(T) % 1024 == 0 ? 64 / sizeof(T) : 0;
  }

  void copy(std::int64_t columns, const T* from, int from_pitch, T* to, int to_pitch) const {
    for (std::int64_t j = 0; j < columns; ++j) std::copy_n(from + j * from_pitch, rows_, to + j * to_pitch);
  }

  int rows_;
  std::int64_t columns_;
  int pitch_;
  T* home_;
  T* data_;
  std::vector<T> own_;
};

}  // namespace frit::cpu
