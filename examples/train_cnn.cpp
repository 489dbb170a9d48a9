// Trains a small convolutional network to recognise clothes in Fashion-MNIST.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <frit/frit.hpp>

#include "interrupt.hpp"
#include "ranks.hpp"
#include "stopwatch.hpp"

using namespace frit;

namespace {

struct Net : nn::Module {
  nn::Conv2d conv1{1, 32, 3, {.padding = 1}};
  nn::Conv2d conv2{32, 64, 3, {.padding = 1}};
  nn::Linear hidden{64L * 7 * 7, 128};
  nn::Linear head{128, 10};
  FRIT_MEMBERS(conv1, conv2, hidden, head)

  Tensor forward(Tensor x) {
    x = max_pool2d(relu(conv1(x)), 2);
    x = max_pool2d(relu(conv2(x)), 2);
    return head(relu(hidden(flatten(x, 1))));
  }
};

// The sample lies beside an installed program, and otherwise in the source tree.
std::filesystem::path sample_folder() {
  std::error_code ignored;
  const auto prefix = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  const auto installed = prefix / "share/frit/fashion-mnist";
  return std::filesystem::is_directory(installed, ignored) ? installed : FRIT_SAMPLE_DATA;
}

// Reads the images and labels of "train" or "t10k", packed or not.
data::TensorDataset read_split(const std::filesystem::path& folder, const std::string& split, Device device) {
  const auto read = [&](const std::string& what, const std::string& format) {
    const std::string stem = (folder / (split + what)).string();
    const std::string plain = stem + "-" + format;
    const std::string dotted = stem + "." + format;  // As some archivers unpack it.
    if (std::filesystem::is_regular_file(plain)) return read_idx(plain);
    return read_idx(std::filesystem::is_regular_file(dotted) ? dotted : plain + ".gz");
  };
  const Tensor pixels = read("-images", "idx3-ubyte");
  if (pixels.ndim() != 3 || pixels.size(0) == 0 || pixels.size(1) != 28 || pixels.size(2) != 28) {
    throw ShapeError("the " + split + " images have shape " + to_string(pixels.shape()) + ", not [N, 28, 28]");
  }
  const Tensor images = (pixels.to(device) / 255 - 0.286) / 0.353;  // The set's mean and standard deviation.
  return {expand_dims(images, 1), read("-labels", "idx1-ubyte").to(device)};
}

BatchLoss classify(Net& net, const data::Batch& batch) {
  const Tensor logits = net(batch.inputs);
  return {cross_entropy(logits, batch.targets), {{"accuracy", argmax(logits, 1) == batch.targets}}};
}

}  // namespace

int main(int argc, char** argv) try {
  std::string device_name;
  std::string folder = sample_folder().string();
  std::string weights;
  std::string checkpoint;
  int epochs = 10;
  std::uint64_t seed = 0;
  CLI::App app("Trains a small convolutional network on Fashion-MNIST.");
  app.add_option("--device", device_name, "cpu, cuda[:N], vulkan[:N] or webgpu[:N]; by default the best one present");
  app.add_option("--epochs", epochs, "Passes over the training set")
      ->check(CLI::Range(0, 1000000))
      ->capture_default_str();
  app.add_option("--data", folder, "A folder with the four IDX files; by default a sample of 6,000 and 1,000 images");
  app.add_option("--save", weights, "A safetensors file for the trained weights");
  app.add_option("--checkpoint", checkpoint, "A file that is written after each epoch and on Ctrl-C, and gone on from");
  app.add_option("--seed", seed, "Of the weights and the order")->capture_default_str();
  print_on_first_rank_only();
  CLI11_PARSE(app, argc, argv);

  const Device device = device_name.empty() ? distributed::local_device() : Device(device_name);
  if (!weights.empty() && !is_directory(std::filesystem::absolute(weights).parent_path())) {
    throw FileError("cannot save to '" + weights + "': its folder does not exist");
  }
  const data::TensorDataset train_set = read_split(folder, "train", device);
  const data::TensorDataset test_set = read_split(folder, "t10k", device);
  std::printf("training on %s with %s images\n", to_string(device).c_str(), std::to_string(train_set.size()).c_str());

  manual_seed(seed);
  Net net;
  net.to(device);
  distributed::data_parallel(net);  // Under mpirun, the ranks share each batch.
  auto train_loader = distributed::sharded(data::DataLoader(train_set, {.batch_size = 128, .shuffle = true}));
  auto test_loader = distributed::sharded(data::DataLoader(test_set, {.batch_size = 250}));
  optim::AdamW optimizer(net.parameters(), {.lr = 1e-3});
  Stopwatch watch;
  const auto print_epoch = [&](const TrainingReport& report) {
    std::printf("epoch %d  loss %.4f  %.1f s\n", static_cast<int>(report.epoch), report.metrics.at("loss"),
                watch.lap());
    std::fflush(stdout);
  };
  Trainer trainer(net, optimizer, classify, {.epochs = epochs, .checkpoint = checkpoint, .on_epoch = print_epoch});
  if (const StopOnInterrupt guard(trainer); trainer.fit(train_loader).interrupted) {
    keep_interrupted_run(trainer, "train_cnn", checkpoint);
    return interrupted_status;
  }
  if (!weights.empty() && is_first_rank()) save(net.state_dict(), weights);
  std::printf("test accuracy %.4f\n", trainer.evaluate(test_loader).at("accuracy"));
} catch (const std::exception& error) {
  std::fprintf(stderr, "train_cnn: %s\n", error.what());
  return 1;
}
