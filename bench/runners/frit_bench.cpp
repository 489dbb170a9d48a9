// frit's side of the benchmark, which compare.py runs. `frit_bench DEVICE NAME FILE` saves the workload's inputs and
// result to FILE for the peer, and then serves timed blocks.
#include <map>

#include "../../examples/gpt.hpp"
#include "timing.hpp"

using namespace frit;

namespace {

using Inputs = std::vector<Tensor>;

struct Kernel {
  std::vector<Shape> shapes;
  std::function<Tensor(const Inputs&)> run;
  DType dtype = float32;
  std::int64_t index_bound = 0;  // If there is one, the second input holds positions below it.

  [[nodiscard]] Inputs draw() const {
    Inputs inputs;
    for (const Shape& shape : shapes)
      inputs.push_back(inputs.size() == 1 && index_bound > 0 ? randint(0, index_bound, shape) : randn(shape, {dtype}));
    eval(inputs);
    return inputs;
  }
};

Tensor conv_gradient(const Inputs& in, std::size_t of) {
  Inputs leaves = in;
  leaves[of].set_requires_grad();
  conv2d(leaves[0], leaves[1], {}, {.padding = 1, .groups = in[0].size(1) / in[1].size(1)}).backward(in[2]);
  return leaves[of].grad();
}

Tensor attention_gradients(const Inputs& in) {
  Inputs leaves(in.begin(), in.begin() + 3);
  for (Tensor& leaf : leaves) leaf.set_requires_grad();
  scaled_dot_product_attention(leaves[0], leaves[1], leaves[2], {.is_causal = true}).backward(in[3]);
  eval();
  return leaves[0].grad();
}

std::map<std::string, Kernel> kernels(bool on_cpu) {
  const std::vector<Shape> heads(4, {8, 12, 1024, 64});
  const std::int64_t n = on_cpu ? 1024 : 4096;
  const std::int64_t side = on_cpu ? 4096 : 8192;
  const Shape images{32, 128, 56, 56};
  const Shape filters{128, 128, 3, 3};
  const auto product = [](const Inputs& in) { return matmul(in[0], in[1]); };
  const auto rows = [](const Inputs& in) { return softmax(in[0]); };
  return {
      {"matmul", {{{n, n}, {n, n}}, product}},
      {"matmul-bf16", {{{n, n}, {n, n}}, product, bfloat16}},
      {"matmul-f16", {{{n, n}, {n, n}}, product, float16}},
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
      {"depthwise-input-grad",
       {{images, {128, 1, 3, 3}, images}, [](const Inputs& in) { return conv_gradient(in, 0); }}},
      {"depthwise-weight-grad",
       {{images, {128, 1, 3, 3}, images}, [](const Inputs& in) { return conv_gradient(in, 1); }}},
      {"conv3d",
       {{{4, 64, 16, 28, 28}, {64, 64, 3, 3, 3}},
        [](const Inputs& in) { return conv3d(in[0], in[1], {}, {.padding = 1}); }}},
      {"conv-transpose",
       {{{32, 128, 28, 28}, {128, 128, 4, 4}},
        [](const Inputs& in) { return conv_transpose2d(in[0], in[1], {}, {.stride = 2, .padding = 1}); }}},
      {"avg-pool", {{{1280, 112, 112}}, [](const Inputs& in) { return avg_pool2d(in[0], 2); }}},
      {"softmax", {{{16384, 4096}}, rows}},
      {"softmax-10", {{{1 << 22, 10}}, rows}},
      {"softmax-50304", {{{1024, 50304}}, rows}},
      {"max-pool", {{{1280, 112, 112}}, [](const Inputs& in) { return max_pool2d(in[0], 2); }}},
      {"strided-scale", {{{2040, 2040}}, [](const Inputs& in) { return transpose(in[0]) * 1.5; }}},
      {"chain",
       {{{side, side}, {side, side}, {side}},
        [](const Inputs& in) { return gelu(in[0] * in[1] + in[2]) * sigmoid(in[0]) - in[1]; }}},
      {"copy", {{{side, side}}, [](const Inputs& in) { return in[0] * 1; }}},
      {"attention", {heads, attention_gradients}},
      {"attention-bf16", {heads, attention_gradients, bfloat16}},
  };
}

// Computes the indices too, as PyTorch does.
Tensor values_of(const ValuesAndIndices& found) {
  eval();
  return found.values;
}

// On `scale` times 2^24 elements.
std::map<std::string, Kernel> array_functions(std::int64_t scale) {
  const Shape flat{scale << 24};
  const Shape square{scale * 4096, 4096};
  const Shape bins{1 << 20};
  const auto sorting = [](const Inputs& in) { return values_of(sort_with_indices(in[0])); };
  const auto scattering = [&](ScatterReduction how) {
    return Kernel{{bins, flat, flat},
                  [how](const Inputs& in) { return scatter_reduce(in[0], 0, in[1], in[2], how); },
                  float32,
                  bins[0]};
  };
  return {
      {"sum-all", {{square}, [](const Inputs& in) { return sum(in[0]); }}},
      {"sum-columns", {{square}, [](const Inputs& in) { return sum(in[0], 0); }}},
      {"sum-rows", {{square}, [](const Inputs& in) { return sum(in[0], 1); }}},
      {"cumsum", {{flat}, [](const Inputs& in) { return cumsum(in[0], 0); }}},
      {"cumsum-columns", {{square}, [](const Inputs& in) { return cumsum(in[0], 0); }}},
      {"cumsum-rows", {{square}, [](const Inputs& in) { return cumsum(in[0], 1); }}},
      {"sort", {{flat}, sorting}},
      {"sort-rows", {{square}, sorting}},
      {"topk", {{flat}, [](const Inputs& in) { return values_of(topk(in[0], 100)); }}},
      {"topk-rows", {{square}, [](const Inputs& in) { return values_of(topk(in[0], 10)); }}},
      {"gather", {{flat, flat}, [](const Inputs& in) { return gather(in[0], 0, in[1]); }, float32, flat[0]}},
      {"gather-rows", {{square, square}, [](const Inputs& in) { return gather(in[0], 1, in[1]); }, float32, 4096}},
      {"scatter-sum", scattering(ScatterReduction::Sum)},
      {"scatter-max", scattering(ScatterReduction::Max)},
      {"normal", {{flat}, [](const Inputs& in) { return randn(in[0].shape()); }}},
  };
}

// Without a file, nothing is saved.
void time_kernel(const Kernel& kernel, const char* file) {
  std::vector<Inputs> sets{kernel.draw()};
  StateDict saved;
  std::int64_t bytes = 0;
  for (const Tensor& input : sets[0]) {
    saved["input" + std::to_string(saved.size())] = input;
    bytes += 4 * input.numel();
  }
  saved["result"] = kernel.run(sets[0]);
  if (file != nullptr) save(saved, file);
  saved.clear();
  // Enough sets of inputs to exceed any cache.
  while (std::ssize(sets) < std::min<std::int64_t>((200 << 20) / bytes, 12)) sets.push_back(kernel.draw());
  serve_blocks([&](std::int64_t i) { eval(kernel.run(sets[i % sets.size()])); });
}

// `inputs` and `targets` hold four batches.
void time_steps(nn::Module& net, const std::function<Tensor(const Tensor&)>& logits_of, const Tensor& inputs,
                const Tensor& targets, std::optional<DType> dtype, const char* file) {
  optim::AdamW optimizer(net.parameters());
  StateDict saved = net.state_dict();
  for (auto& [name, value] : saved) value = value.to(Device());
  const auto step = [&](std::int64_t i) {
    const Autocast precision(dtype);
    optimizer.zero_grad();
    const Tensor loss = cross_entropy(logits_of(inputs[i % 4]), targets[i % 4]);
    loss.backward();
    optimizer.step();
    return loss.detach();
  };
  Tensor first;
  const double first_step = seconds_for([&](std::int64_t) { first = step(0); }, 1);
  saved.insert({{"inputs", inputs}, {"targets", targets}, {"result", stack({first, step(1), step(0), step(1)})}});
  save(std::exchange(saved, {}), file);
  reset_peak_bytes();
  // A GPU that is idle lets the call return as soon as the host has done its part.
  std::vector<double> host(default_device().is_cpu() ? 1 : 15);
  for (std::size_t i = 0; i < host.size(); synchronize(), ++i)
    host[i] = seconds_of([&] { step(static_cast<std::int64_t>(i)); });
  std::ranges::sort(host);
  std::string facts =
      R"("first_step": )" + std::to_string(first_step) + R"(, "peak_bytes": )" + std::to_string(stats().peak_bytes);
  if (host.size() > 1) facts += R"(, "host": )" + std::to_string(host[host.size() / 2]);
  serve_blocks(step, facts);
}

void time_cnn(const char* file) {
  set_tf32({.convolution = true});
  nn::Sequential net(nn::Conv2d(1, 32, 3, {.padding = 1}), nn::ReLU(), nn::MaxPool2d(2),
                     nn::Conv2d(32, 64, 3, {.padding = 1}), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(),
                     nn::Linear(3136, 128), nn::ReLU(), nn::Linear(128, 10));
  time_steps(net, std::ref(net), randn({4, 128, 1, 28, 28}), randint(0, 10, {4, 128}), {}, file);
}

void time_resnet(int depth, std::optional<DType> dtype, const char* file) {
  const std::int64_t batch = default_device().is_cpu() ? 16 : 128;
  models::ResNet net = models::resnet(depth);
  time_steps(net, std::ref(net), randn({4, batch, 3, 224, 224}), randint(0, 1000, {4, batch}), dtype, file);
}

void time_gpt(const gpt::Config& config, std::optional<DType> dtype, const char* file) {
  gpt::Model net(config);
  time_steps(
      net, [&](const Tensor& tokens) { return flatten(net(tokens), 0, 1); },
      randint(0, config.vocabulary, {4, config.batch, config.context}),
      randint(0, config.vocabulary, {4, config.batch * config.context}), dtype, file);
}

// The cost of recording alone: the results are dropped before anything runs.
void time_recording(bool with_gradients) {
  constexpr int chains = 100;
  constexpr int length = 1000;
  const Tensor x = randn({64, 64}, {.requires_grad = with_gradients});
  eval(x);
  serve(
      [&] {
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
      },
      [](std::int64_t) {});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw ValueError("usage: frit_bench DEVICE NAME FILE");
  set_default_device(argv[1]);
  const std::string name = argv[2];
  std::map<std::string, Kernel> known = kernels(default_device().is_cpu());
  known.merge(array_functions(1));
  for (const auto& [own, kernel] : array_functions(10)) known[own + "-tenfold"] = kernel;
  if (known.contains(name)) {
    time_kernel(known.at(name), name.ends_with("-tenfold") ? nullptr : argv[3]);
  } else if (name == "cnn") {
    time_cnn(argv[3]);
  } else if (name == "gpt-small" || name == "gpt2-f32") {
    time_gpt(name == "gpt-small" ? gpt::small : gpt::gpt2, {}, argv[3]);
  } else if (name == "gpt2") {
    time_gpt(gpt::gpt2, bfloat16, argv[3]);
  } else if (name == "resnet18") {
    time_resnet(18, {}, argv[3]);
  } else if (name == "resnet50") {
    time_resnet(50, bfloat16, argv[3]);
  } else if (name == "record" || name == "record-grad") {
    time_recording(name == "record-grad");
  } else {
    throw ValueError("there is no workload '" + name + "'");
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "frit_bench: %s\n", error.what());
  return 1;
}
