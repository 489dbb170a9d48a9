// Trains a small convolutional network on the Fashion-MNIST files in a folder.
#include <frit/frit.hpp>
#include <iostream>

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

Tensor read_images(const std::filesystem::path& file) { return expand_dims(read_idx(file) / 255 - 0.286, 1); }

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("name the folder that holds Fashion-MNIST");
  const std::filesystem::path folder = argv[1];
  const Device device = best_device();
  const data::TensorDataset train_set(read_images(folder / "train-images-idx3-ubyte.gz"),
                                      read_idx(folder / "train-labels-idx1-ubyte.gz"));
  data::DataLoader loader(train_set, {.batch_size = 64, .shuffle = true, .device = device});

  manual_seed(0);
  Net net;
  net.to(device);
  optim::AdamW optimizer(net.parameters(), {.lr = 2e-3});
  for (int epoch = 0; epoch < 3; ++epoch) {
    for (auto [images, labels] : loader) {
      optimizer.zero_grad();
      cross_entropy(net(images), labels).backward();
      optimizer.step();
    }
  }

  const Tensor guesses = argmax(net(read_images(folder / "t10k-images-idx3-ubyte.gz").to(device)), 1);
  const Tensor right = guesses == read_idx(folder / "t10k-labels-idx1-ubyte.gz").to(device);
  std::cout << "test accuracy " << mean(right.to(float32)).item<float>() << '\n';
} catch (const std::exception& error) {
  std::cerr << "quickstart: " << error.what() << '\n';
  return 1;
}
