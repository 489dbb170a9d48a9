// frit's side of the benchmark. `frit_bench DEVICE NAME FILE` saves the workload's inputs and result to FILE for the
// peer, and then, for each empty line of input, prints the seconds that one call took in a timed block. compare.py runs
// it.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <frit/frit.hpp>
#include <functional>
#include <map>

using namespace frit;

namespace {

using Inputs = std::vector<Tensor>;
using Call = std::function<void(std::int64_t)>;

struct Kernel {
  std::vector<Shape> shapes;
  std::function<Tensor(const Inputs&)> run;
};

Tensor conv_gradient(const Inputs& in, std::size_t of) {
  Inputs leaves = in;
  leaves[of].set_requires_grad();
  conv2d(leaves[0], leaves[1], {}, {.padding = 1}).backward(in[2]);
  return leaves[of].grad();
}

std::map<std::string, Kernel> kernels(bool on_cpu) {
  const std::int64_t n = on_cpu ? 1024 : 4096;
  const std::int64_t side = on_cpu ? 4096 : 8192;
  const Shape images{32, 128, 56, 56};
  const Shape filters{128, 128, 3, 3};
  const auto product = [](const Inputs& in) { return matmul(in[0], in[1]); };
  const auto rows = [](const Inputs& in) { return softmax(in[0]); };
  return {
      {"matmul", {{{n, n}, {n, n}}, product}},
      {"matmul-odd", {{{n - 1, n - 1}, {n - 1, n - 1}}, product}},
      {"matmul-tn", {{{n, n}, {n, n}}, [](const Inputs& in) { return matmul(transpose(in[0]), in[1]); }}},
      {"matmul-nt", {{{n, n}, {n, n}}, [](const Inputs& in) { return matmul(in[0], transpose(in[1])); }}},
      {"matmul-tt", {{{n, n}, {n, n}}, [](const Inputs& in) { return matmul(transpose(in[0]), transpose(in[1])); }}},
      {"matmul-wide", {{{8192, 768}, {768, 3072}}, product}},
      {"matmul-row", {{{1, 4096}, {4096, 4096}}, product}},
      {"conv2d", {{images, filters}, [](const Inputs& in) { return conv2d(in[0], in[1], {}, {.padding = 1}); }}},
      {"conv2d-input-grad", {{images, filters, images}, [](const Inputs& in) { return conv_gradient(in, 0); }}},
      {"conv2d-weight-grad", {{images, filters, images}, [](const Inputs& in) { return conv_gradient(in, 1); }}},
      {"conv2d-stride-2",
       {{images, filters}, [](const Inputs& in) { return conv2d(in[0], in[1], {}, {.stride = 2, .padding = 1}); }}},
      {"conv2d-depthwise",
       {{images, {128, 1, 3, 3}},
        [](const Inputs& in) { return conv2d(in[0], in[1], {}, {.padding = 1, .groups = 128}); }}},
      {"softmax", {{{16384, 4096}}, rows}},
      {"softmax-10", {{{1 << 22, 10}}, rows}},
      {"softmax-50304", {{{1024, 50304}}, rows}},
      {"max-pool", {{{1280, 112, 112}}, [](const Inputs& in) { return max_pool2d(in[0], 2); }}},
      {"strided-scale", {{{2040, 2040}}, [](const Inputs& in) { return transpose(in[0]) * 1.5; }}},
      {"chain",
       {{{side, side}, {side, side}, {side}},
        [](const Inputs& in) { return gelu(in[0] * in[1] + in[2]) * sigmoid(in[0]) - in[1]; }}},
      {"copy", {{{side, side}}, [](const Inputs& in) { return in[0] * 1; }}},
  };
}

double seconds_for(const Call& call, std::int64_t calls) {
  const auto start = std::chrono::steady_clock::now();
  for (std::int64_t i = 0; i < calls; ++i) call(i);
  synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / static_cast<double>(calls);
}

void serve(const std::function<double()>& time_block) {
  std::puts("ready");
  for (std::fflush(stdout); std::getchar() == '\n'; std::fflush(stdout)) std::printf("%.9g\n", time_block());
}

void serve_blocks(const Call& call) {
  seconds_for(call, 4);
  const auto calls = static_cast<std::int64_t>(std::max(0.1 / seconds_for(call, 4), 1.0));
  serve([&] {
    seconds_for(call, calls / 4 + 1);  // The other side has run in between.
    return seconds_for(call, calls);
  });
}

void time_kernel(const Kernel& kernel, const char* file) {
  Inputs inputs;
  StateDict saved;
  std::int64_t bytes = 0;
  for (const Shape& shape : kernel.shapes) {
    inputs.push_back(saved["input" + std::to_string(inputs.size())] = randn(shape));
    bytes += 4 * inputs.back().numel();
  }
  eval(inputs);
  saved["result"] = kernel.run(inputs);
  save(std::exchange(saved, {}), file);
  // Enough sets of inputs to exceed any cache.
  std::vector<Inputs> sets(std::clamp<std::int64_t>((200 << 20) / bytes, 1, 12), inputs);
  for (Inputs& set : sets) {
    for (Tensor& input : set) input = randn(input.shape());
    eval(set);
  }
  serve_blocks([&](std::int64_t i) { eval(kernel.run(sets[i % sets.size()])); });
}

void time_cnn(const char* file) {
  nn::Sequential net(nn::Conv2d(1, 32, 3, {.padding = 1}), nn::ReLU(), nn::MaxPool2d(2),
                     nn::Conv2d(32, 64, 3, {.padding = 1}), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(),
                     nn::Linear(3136, 128), nn::ReLU(), nn::Linear(128, 10));
  optim::AdamW optimizer(net.parameters());
  StateDict saved = net.state_dict();
  const Tensor images = saved["images"] = randn({4, 128, 1, 28, 28});
  const Tensor labels = saved["labels"] = randint(0, 10, {4, 128});
  const auto step = [&](std::int64_t i) {
    optimizer.zero_grad();
    const Tensor loss = cross_entropy(net(images[i % 4]), labels[i % 4]);
    loss.backward();
    optimizer.step();
    return loss.detach();
  };
  saved["result"] = stack({step(0), step(1), step(0), step(1)});
  save(std::exchange(saved, {}), file);
  serve_blocks(step);
}

// The cost of recording alone: the results are dropped before anything runs.
void time_recording(bool with_gradients) {
  constexpr int chains = 100;
  constexpr int length = 1000;
  const Tensor x = randn({64, 64}, {.requires_grad = with_gradients});
  eval(x);
  serve([&] {
    std::chrono::duration<double> total{};
    for (int chain = 0; chain < chains; ++chain) {
      Tensor y = x;
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < length; i += 4) y = tanh(y * x + x) * 0.5;
      total += std::chrono::steady_clock::now() - start;
      y = {};
      eval();
    }
    return total.count() / (chains * length);
  });
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw ValueError("usage: frit_bench DEVICE NAME FILE");
  set_default_device(argv[1]);
  const std::string name = argv[2];
  const std::map<std::string, Kernel> known = kernels(default_device().is_cpu());
  if (known.contains(name)) {
    time_kernel(known.at(name), argv[3]);
  } else if (name == "cnn") {
    time_cnn(argv[3]);
  } else if (name == "record" || name == "record-grad") {
    time_recording(name == "record-grad");
  } else {
    throw ValueError("there is no workload '" + name + "'");
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "frit_bench: %s\n", error.what());
  return 1;
}
