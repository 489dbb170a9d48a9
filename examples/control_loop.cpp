// A controller answers one observation at a time, while another thread trains a copy of it and hands the weights over.
#include "control_loop.hpp"

#include <CLI/CLI.hpp>
#include <frit/frit.hpp>
#include <thread>

using namespace frit;

namespace {

struct Policy : nn::Module {
  nn::Linear first{sensors, 256};
  nn::Linear second{256, 256};
  nn::Linear head{256, motors};
  FRIT_MEMBERS(first, second, head)

  Tensor forward(const Tensor& x) { return head(relu(second(relu(first(x))))); }
};

void train(const std::stop_token& stop, Mailbox<StateDict>& mailbox) {
  set_num_threads(1);  // Leaves the controller its core.
  Policy student;
  optim::AdamW optimizer(student.parameters());
  for (int step = 1; !stop.stop_requested(); ++step) {
    const Tensor readings = randn({64, sensors});
    optimizer.zero_grad();
    mse_loss(student(readings), tanh(readings[{ellipsis, Slice{0, motors}}])).backward();
    optimizer.step();
    if (step % 10 == 0) mailbox.put(student.state_dict());  // A snapshot: later steps do not change it.
  }
}

}  // namespace

int main(int argc, char** argv) try {
  int ticks = 200000;
  CLI::App app("Times a small controller on the CPU while another thread trains it.");
  app.add_option("--ticks", ticks, "Observations to answer")->check(CLI::Range(1, 100000000))->capture_default_str();
  CLI11_PARSE(app, argc, argv);

  set_num_threads(1);
  Policy controller;
  Mailbox<StateDict> mailbox;
  const std::jthread trainer(train, std::ref(mailbox));
  const NoGrad inference;
  const CompiledFunction control = compile(controller);  // It reads the present weights in each call.
  run_ticks(ticks, [&](std::span<const float> readings, std::span<float> commands) {
    if (const std::optional<StateDict> weights = mailbox.take()) controller.load_state_dict(*weights);
    control(asarray(readings, {1, sensors})).copy_to(commands);
  });
} catch (const std::exception& error) {
  std::fprintf(stderr, "control_loop: %s\n", error.what());
  return 1;
}
