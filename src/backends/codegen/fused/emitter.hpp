#pragma once

#include <map>
#include <string>
#include <vector>

#include "backends/codegen/fused/any_size.hpp"
#include "core/text.hpp"

namespace frit::codegen {

// Writes a kernel program as statements. The caller lays out the threads and loops.
class Emitter {
 public:
  // How many neighbouring points a thread takes at a time, and along which axis.
  struct Lanes {
    int width;
    std::size_t axis;
    bool exclusive = false;  // No other thread touches the elements that this one combines with.
  };

  // A point of the domain, or a thread's lanes from there, with the values already computed there.
  struct Site {
    std::vector<std::string> coordinates;
    std::map<std::pair<int, int>, std::string> values;     // By instruction and lane.
    std::map<int, std::string> positions;                  // By operand.
    std::vector<std::vector<std::string>> anchor_results;  // By result and lane.
    std::map<int, std::vector<std::string>> summands;      // What the site adds to each side sum, by lane.
  };

  Emitter(Module& module, const kernel::Launch& launch, Lanes lanes);

  // 1, 4 or, where that makes full vectors of 16-bit operands and `most` allows it, 8.
  static int width_for(const kernel::Launch& launch, std::size_t axis, int most = 4);

  // The variable that a reduction adds up in.
  static std::string total(int instruction, int lane) { return text("total", instruction, "_", lane); }
  // How many different values an instruction has in one thread's lanes.
  [[nodiscard]] int lanes_of(int instruction) const;

  template <class... Parts>
  void line(const Parts&... parts) {
    body_ += "  ";
    (append_part(body_, parts), ...);
    body_ += '\n';
  }
  // Names an expression.
  std::string let(std::string_view expression);
  std::string take_body() { return std::exchange(body_, {}); }

  // Appends the coordinates along `axes` of the point with the row-major number `flat`.
  void locate(Site& site, std::string flat, const Shape& axes);
  std::string extent(std::size_t axis);
  // An argument for a size. In a kernel for any size, none may be made in another way.
  std::string size(const SizeSource& source);
  std::string derived(int number) { return size({SizeSource::Kind::Derived, number}); }
  AnySizeKernel finish(std::int64_t threads) { return {module_.finish(take_body(), threads, 0), std::move(sizes_)}; }

  // Holds what is the same along a row.
  Site& row() { return row_; }
  // Computes the values that do not vary along a row and are known by `pass`.
  void compute_shared(int pass);
  std::string value(int instruction, Site& site, int lane);
  // The array that a load's lanes are taken from. Empty until it is read, or given.
  static std::string& vector_of(int load, Site& site) { return site.values[{load, -1}]; }
  // Computes what a write needs. All of a site's reads must come before its first write.
  void prepare_write(int instruction, Site& site);
  void write(int instruction, Site& site, std::string_view shift = "");
  // A store for sites that are neighbours in its operand, as one vector for each lane.
  void write_across(int instruction, std::span<Site> sites);
  // Runs a program without reductions at one site.
  void run_at(Site& site);

  [[nodiscard]] const kernel::Schedule& schedule() const { return schedule_; }

  // The condition under which this thread's work from here on counts. Idle threads compute on whatever they read, and
  // must not report a bad index.
  void set_active(std::string condition) { is_active_ = std::move(condition); }

 private:
  std::string operand_of(const kernel::Instruction& user, int position, Site& site, int lane);
  [[nodiscard]] bool moves_vectors(int instruction) const;
  std::string stride(int operand, std::size_t axis);
  std::string limit(const SizeSource& source);
  std::string inside(int instruction, Site& site, int lane);
  std::string position(int operand, Site& site, int lane);
  std::string expression(int instruction, Site& site, int lane);
  std::string load(int instruction, Site& site, int lane);
  std::string indexed_position(int instruction, int index, Site& site, int lane);

  std::string is_active_ = "true";
  Module& module_;
  const kernel::Launch& launch_;
  kernel::Schedule schedule_;
  Lanes lanes_;
  Site row_;
  std::map<std::pair<int, std::size_t>, std::string> arguments_;  // By operand and axis.
  std::vector<SizeArgument> sizes_;
  std::string body_;
  int names_ = 0;
};

// The axes from `first` up to `end`.
Shape axis_range(std::size_t first, std::size_t end);

}  // namespace frit::codegen
