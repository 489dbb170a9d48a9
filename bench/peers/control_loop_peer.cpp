// examples/control_loop.cpp on libtorch. control_loop.py builds it.
#include <torch/torch.h>

#include <thread>

#include "../../examples/control_loop.hpp"

namespace {

using Weights = std::vector<torch::Tensor>;

torch::Tensor forward(const Weights& w, const torch::Tensor& x) {
  return torch::linear(torch::linear(torch::linear(x, w[0], w[1]).relu_(), w[2], w[3]).relu_(), w[4], w[5]);
}

Weights snapshot(const Weights& weights) {
  Weights copies;
  for (const torch::Tensor& weight : weights) copies.push_back(weight.detach().clone());
  return copies;
}

void train(const std::stop_token& stop, const Weights& student, Mailbox<Weights>& mailbox) {
  torch::set_num_threads(1);
  torch::optim::AdamW optimizer(student);
  for (int step = 1; !stop.stop_requested(); ++step) {
    const torch::Tensor readings = torch::randn({64, sensors});
    optimizer.zero_grad();
    torch::mse_loss(forward(student, readings), readings.slice(1, 0, motors).tanh()).backward();
    optimizer.step();
    if (step % 10 == 0) mailbox.put(snapshot(student));
  }
}

}  // namespace

int main() {
  using torch::nn::Linear;
  torch::set_num_threads(1);
  const Weights student =
      torch::nn::Sequential(Linear(sensors, 256), Linear(256, 256), Linear(256, motors))->parameters();
  Weights controller = snapshot(student);
  Mailbox<Weights> mailbox;
  const std::jthread trainer(train, std::cref(student), std::ref(mailbox));
  const c10::InferenceMode inference;
  run_ticks(200000, [&](std::span<const float> readings, std::span<float> commands) {
    if (std::optional<Weights> weights = mailbox.take()) controller = std::move(*weights);
    const torch::Tensor result =
        forward(controller, torch::from_blob(const_cast<float*>(readings.data()), {1, sensors}));
    std::copy_n(result.const_data_ptr<float>(), motors, commands.begin());
  });
}
