// Finds the communities of a generated graph from a few labelled nodes. A node's own features say little about its
// community, so the network has to consult the neighbours.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <frit/frit.hpp>
#include <frit/nn/graph.hpp>

#include "stopwatch.hpp"

using namespace frit;

namespace {

constexpr std::int64_t communities = 8;
constexpr std::int64_t channels = 32;

struct Problem {
  nn::Graph graph;
  Tensor features;
  Tensor labels;
};

// Node i belongs to community i modulo their number. Early nodes attract far more edges, as hubs do in real networks.
Problem generate(std::int64_t nodes, Device device) {
  const std::int64_t edges = 8 * nodes;
  const Tensor from = randint(0, nodes, {edges});
  const Tensor rank = (pow(rand({edges}), 3) * (nodes / communities - 1)).to(int64);
  const Tensor community = where(rand({edges}) < 0.7, from % communities, randint(0, communities, {edges}));
  const Tensor to = rank * communities + community;
  const Tensor labels = arange(nodes) % communities;
  const Tensor features = 0.2 * take(randn({communities, channels}), labels) + randn({nodes, channels});
  return {nn::Graph(stack({concat({from, to}), concat({to, from})}), nodes), features.to(device), labels.to(device)};
}

template <class Conv>
struct Net : nn::Module {
  Conv first{channels, 64};
  Conv second{64, communities};
  FRIT_MEMBERS(first, second)

  Tensor forward(const Tensor& x, const nn::Graph& graph) {
    return second(dropout(relu(first(x, graph)), 0.5, training()), graph);
  }
};

// Trains on the last twentieth of the nodes, and returns the accuracy on the others.
template <class Conv>
double train(const Problem& problem, int epochs) {
  const std::int64_t unknown = problem.labels.size(0) * 19 / 20;
  const Slice labelled{.start = unknown};
  const Slice held_out{.stop = unknown};
  Net<Conv> net;
  net.to(problem.features.device());
  optim::AdamW optimizer(net.parameters(), {.lr = 1e-2});
  Stopwatch watch;
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    optimizer.zero_grad();
    const Tensor loss = cross_entropy(net(problem.features, problem.graph)[labelled], problem.labels[labelled]);
    loss.backward();
    optimizer.step();
    if (epoch % 10 != 0) continue;
    const auto value = loss.item<double>();
    std::printf("epoch %d  loss %.4f  %.2f s\n", epoch, value, watch.lap());
  }
  net.eval();
  const auto guard = no_grad();
  const Tensor right = argmax(net(problem.features, problem.graph), 1) == problem.labels;
  return mean(right[held_out]).item<double>();
}

}  // namespace

int main(int argc, char** argv) try {
  std::string device_name;
  std::string layer = "gcn";
  std::int64_t nodes = 20000;
  int epochs = 50;
  std::uint64_t seed = 0;
  CLI::App app("Trains a graph network to classify the nodes of a generated graph.");
  app.add_option("--device", device_name, "cpu, cuda[:N], vulkan[:N] or webgpu[:N]; by default the best one present");
  app.add_option("--layer", layer, "The kind of layer")->check(CLI::IsMember({"gcn", "sage"}))->capture_default_str();
  app.add_option("--nodes", nodes, "Of the graph")->check(CLI::Range(100, 100000000))->capture_default_str();
  app.add_option("--epochs", epochs, "Steps over the whole graph")
      ->check(CLI::Range(0, 1000000))
      ->capture_default_str();
  app.add_option("--seed", seed, "Of the graph and the weights")->capture_default_str();
  CLI11_PARSE(app, argc, argv);

  const Device device = device_name.empty() ? best_device() : Device(device_name);
  manual_seed(seed);
  const Problem problem = generate(nodes, device);
  std::printf("training on %s with %s nodes and %s edges\n", to_string(device).c_str(), std::to_string(nodes).c_str(),
              std::to_string(problem.graph.num_edges()).c_str());
  std::printf("test accuracy %.4f\n",
              layer == "gcn" ? train<nn::GCNConv>(problem, epochs) : train<nn::SAGEConv>(problem, epochs));
} catch (const std::exception& error) {
  std::fprintf(stderr, "classify_nodes: %s\n", error.what());
  return 1;
}
