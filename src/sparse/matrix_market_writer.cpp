#include <zlib.h>

#include <charconv>

#include "io/file.hpp"
#include "ops/recording/axes.hpp"
#include "sparse/matrix_market.hpp"
#include "sparse/primitives.hpp"

namespace frit::sparse {
namespace {

constexpr std::string_view op = "write_matrix_market";

// Collects text, and writes it in chunks, which it packs if the file's name asks for that.
class Sink {
 public:
  explicit Sink(const std::filesystem::path& path) : file_(op, path), packs_(path.extension() == ".gz") {
    constexpr int gzip_window = 16 + MAX_WBITS;
    if (packs_ && deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, gzip_window, 8, Z_DEFAULT_STRATEGY) != Z_OK)
      fail<OutOfMemory>(op, ": out of memory");
  }
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;
  ~Sink() { deflateEnd(&stream_); }

  void add(std::string_view part) {
    pending_ += part;
    if (pending_.size() >= chunk) flush(Z_NO_FLUSH);
  }

  // The fewest digits that give the number back.
  template <class T>
  void add_number(T number, char after) {
    std::array<char, 40> digits;
    char* const end = std::to_chars(digits.data(), digits.data() + digits.size() - 1, number).ptr;
    *end = after;
    add({digits.data(), end + 1});
  }

  void commit() {
    flush(Z_FINISH);
    file_.commit();
  }

 private:
  static constexpr std::size_t chunk = 1 << 16;

  void flush(int mode) {
    if (packs_) {
      std::vector<Bytef> packed(chunk);
      stream_.next_in = reinterpret_cast<Bytef*>(pending_.data());
      stream_.avail_in = static_cast<uInt>(pending_.size());
      do {
        stream_.next_out = packed.data();
        stream_.avail_out = chunk;
        deflate(&stream_, mode);
        file_.write(packed.data(), static_cast<std::int64_t>(chunk - stream_.avail_out));
      } while (stream_.avail_out == 0);
    } else {
      file_.write(pending_.data(), std::ssize(pending_));
    }
    pending_.clear();
  }

  io::ReplacedFile file_;
  bool packs_;
  z_stream stream_{};
  std::string pending_;
};

// The part of `a` that the file holds.
Matrix stored_part(const Matrix& a, Symmetry symmetry) {
  if (symmetry == Symmetry::General) return a;
  if (a.shape()[0] != a.shape()[1])
    fail<ShapeError>(op, ": a ", name_of(symmetry), " matrix must be square, not ", a.shape());
  const Matrix numbers = eliminate_zeros(a);
  Matrix mirrored = transpose(numbers).to(Format::Csr);
  if (symmetry != Symmetry::Symmetric) mirrored = symmetry == Symmetry::Hermitian ? conj(mirrored) : -mirrored;
  const bool fits = std::ranges::equal(pattern_of(numbers)->starts(), pattern_of(mirrored)->starts()) &&
                    std::ranges::equal(pattern_of(numbers)->indices(), pattern_of(mirrored)->indices()) &&
                    all(numbers.values() == mirrored.values()).item<bool>();
  if (!fits) fail<ValueError>(op, ": the matrix is not ", name_of(symmetry), "; write it as general");
  return tril(a, symmetry == Symmetry::SkewSymmetric ? -1 : 0);
}

template <class T>
void add_entries(Sink& sink, const Matrix& a) {
  const Pattern& pattern = *pattern_of(a);
  const std::shared_ptr<const void> memory = a.values().host_data();
  const auto* next = static_cast<const T*>(memory.get());
  for (std::int64_t row = 0; row < pattern.rows(); ++row) {
    for (std::int32_t k = pattern.starts()[row]; k < pattern.starts()[row + 1]; ++k) {
      sink.add_number(row + 1, ' ');
      sink.add_number(pattern.indices()[k] + 1, ' ');
      if (is_complex(a.dtype())) sink.add_number(*next++, ' ');
      sink.add_number(*next++, '\n');
    }
  }
}

}  // namespace

void write_matrix_market(const Matrix& a, const std::filesystem::path& path, const MatrixMarketOptions& options) {
  const NoGrad off_the_tape;
  // The format knows only complex Hermitian matrices.
  const Symmetry symmetry =
      options.symmetry == Symmetry::Hermitian && !is_complex(a.dtype()) ? Symmetry::Symmetric : options.symmetry;
  const Matrix stored = stored_part(a.to(Device()).to(Format::Csr).to(working_dtype(a.dtype())), symmetry);
  Sink sink(path);
  sink.add(
      text("%%MatrixMarket matrix coordinate ", is_complex(a.dtype()) ? "complex " : "real ", name_of(symmetry), "\n"));
  for (std::string_view rest = options.comment; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    sink.add(text("%", line, "\n"));
    rest.remove_prefix(std::min(rest.size(), line.size() + (rest.substr(line.size()).starts_with("\r\n") ? 2 : 1)));
  }
  sink.add(text(a.shape()[0], " ", a.shape()[1], " ", stored.nnz(), "\n"));
  component(stored.dtype()) == float64 ? add_entries<double>(sink, stored) : add_entries<float>(sink, stored);
  sink.commit();
}

}  // namespace frit::sparse
