#include "backends/cpu/heavy.hpp"

namespace frit::cpu {
namespace {

class UsersFunction final : public HeavyKernel {
 public:
  UsersFunction(kernel::Custom op, const kernel::AnchorOp& anchor) : op_(std::move(op)) {
    for (const kernel::Operand& input : anchor.inputs) dtypes_.push_back(input.dtype);
    for (const kernel::Operand& output : anchor.outputs) dtypes_.push_back(output.dtype);
  }

  void run(const HeavyArgs& args) const override {
    const std::size_t inputs = op_.source->inputs.size();
    try {
      std::vector<kernel::Custom::Buffer> buffers;
      buffers.reserve(dtypes_.size());
      for (std::size_t i = 0; i < dtypes_.size(); ++i)
        buffers.push_back({i < inputs ? const_cast<std::byte*>(args.inputs[i]) : args.results[i - inputs],
                           op_.shapes[i], dtypes_[i]});
      op_.source->cpu(buffers, args.params.subspan(op_.first_scalar, op_.scalars.size()));
    } catch (...) {
      args.keep_exception();
    }
  }

 private:
  kernel::Custom op_;
  std::vector<DType> dtypes_;
};

}  // namespace

std::unique_ptr<HeavyKernel> make_heavy(const kernel::Custom& op, const kernel::AnchorOp& anchor, int) {
  return std::make_unique<UsersFunction>(op, anchor);
}

}  // namespace frit::cpu
