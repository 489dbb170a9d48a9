#pragma once

#include <deque>
#include <map>

#include "autograd/placement.hpp"
#include "io/safetensors.hpp"

// Tensors that several processes have saved together. docs/learning/distributed.md describes the files.
namespace frit::io {

// Each rank gives what it holds; a tensor without a region is whole. Of equal regions the lowest rank's is kept. The
// earlier files stay valid until all of the new ones are. A null `world` is this process alone.
void save_pieces(const StateDict& tensors, const std::map<std::string, Region>& regions,
                 const std::filesystem::path& path, Metadata metadata, const autograd::Ranks* world);

bool has_pieces(const SafetensorsFile& file);

// A safetensors file, with its pieces if it has any.
class PiecedFile {
 public:
  struct Piece {
    Region region;
    const SafetensorsFile* file;
    const SafetensorsFile::Entry* entry;
  };
  struct Whole {
    DType dtype;
    Shape shape;
    std::vector<Piece> pieces;
  };

  PiecedFile(std::string_view op, const std::filesystem::path& path);

  [[nodiscard]] const std::map<std::string, Whole>& tensors() const { return tensors_; }
  [[nodiscard]] SafetensorsInfo info() const;
  // A copy on the CPU. Only the pieces that it overlaps are read.
  [[nodiscard]] Tensor read(const std::string& name, const Region& region) const;

 private:
  void add_file(std::string_view op, const std::filesystem::path& path);

  std::string context_;
  std::vector<std::filesystem::path> paths_;
  std::deque<SafetensorsFile> files_;
  std::map<std::string, Whole> tensors_;
};

}  // namespace frit::io
