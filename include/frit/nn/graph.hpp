#pragma once

#include <memory>
#include <optional>

#include "frit/nn/layers.hpp"
#include "frit/sparse.hpp"

// Graph networks, with PyTorch Geometric's arguments, initialisation and state-dict keys.
namespace frit::nn {

enum class Aggregation : std::uint8_t { Sum, Mean, Max, Min };

struct NormalizedAdjacencyOptions {
  double loop_weight = 1;  ///< Of the loop that is added to each node without one. With 0, none is added.
};

/// Directed edges, analysed once. It serves every device, and copies are cheap.
class FRIT_API Graph {
 public:
  /// Edge e goes from node `edge_index[0, e]` to node `edge_index[1, e]`. The indices are evaluated and checked.
  Graph(const Tensor& edge_index, std::int64_t num_nodes) : Graph(edge_index, num_nodes, num_nodes) {}
  /// A bipartite graph, whose sources and targets are numbered separately.
  Graph(const Tensor& edge_index, std::int64_t num_sources, std::int64_t num_targets);

  [[nodiscard]] std::int64_t num_sources() const;
  [[nodiscard]] std::int64_t num_targets() const;
  [[nodiscard]] std::int64_t num_edges() const;

  /// Reduces, for each target, the rows of `x` [..., sources, features] that its edges bring, each times its edge's
  /// weight if there are any. A node without edges gets zeros. Of equal extremes, the lowest source gets the gradient.
  [[nodiscard]] Tensor aggregate(const Tensor& x, Aggregation aggregation = Aggregation::Sum,
                                 const Tensor& edge_weight = {}) const;

  /// The matrix [targets, sources] of the edges' weights. Those of parallel edges are summed.
  [[nodiscard]] sparse::Matrix adjacency(const Tensor& edge_weight) const;
  /// The adjacency with loops, scaled on both sides by the inverse square roots of its rows' sums.
  [[nodiscard]] sparse::Matrix normalized_adjacency(const Tensor& edge_weight,
                                                    const NormalizedAdjacencyOptions& options = {}) const;

 private:
  struct Edges;
  std::shared_ptr<const Edges> edges_;
};

struct GCNConvOptions {
  bool improved = false;                    ///< The loops that are added weigh 2.
  bool cached = false;                      ///< The first call's normalized adjacency serves all later ones.
  std::optional<bool> add_self_loops = {};  ///< By default as `normalize`, which it needs.
  bool normalize = true;
  bool bias = true;
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
};

/// Kipf and Welling's graph convolution: the normalized adjacency times `lin(x)`, plus `bias`.
class FRIT_API GCNConv : public Module {
 public:
  GCNConv(std::int64_t in_channels, std::int64_t out_channels, const GCNConvOptions& options = {});

  Parameter bias;
  Linear lin;
  FRIT_MEMBERS(bias, lin)

  [[nodiscard]] Tensor forward(const Tensor& x, const Graph& graph, const Tensor& edge_weight = {});

 private:
  friend struct detail::Binding<GCNConv>;

  GCNConvOptions options_;
  std::optional<sparse::Matrix> cached_;
};

struct SAGEConvOptions {
  Aggregation aggr = Aggregation::Mean;
  bool normalize = false;   ///< Each node's output has the Euclidean length 1.
  bool root_weight = true;  ///< Adds `lin_r` of each node's own features.
  bool project = false;     ///< The sources' features first pass `lin` and a ReLU.
  bool bias = true;
  std::optional<std::int64_t> target_channels = {};  ///< In a bipartite graph; by default as the sources'.
  std::optional<DType> dtype = {};
  std::optional<Device> device = {};
};

/// GraphSAGE: `lin_l` of the aggregated neighbours, plus `lin_r` of the node itself.
class FRIT_API SAGEConv : public Module {
 public:
  SAGEConv(std::int64_t in_channels, std::int64_t out_channels, const SAGEConvOptions& options = {});

  Linear lin;  ///< Without `project` it is empty, and no member.
  Linear lin_l;
  Linear lin_r;  ///< Without `root_weight` it is empty, and no member.
  void visit_members(MemberVisitor& visitor) override;
  FRIT_CALLABLE

  [[nodiscard]] Tensor forward(const Tensor& x, const Graph& graph) { return forward(x, x, graph); }
  /// For a bipartite graph. The targets' features may be undefined.
  [[nodiscard]] Tensor forward(const Tensor& sources, const Tensor& targets, const Graph& graph);

 private:
  friend struct detail::Binding<SAGEConv>;

  SAGEConvOptions options_;
};

}  // namespace frit::nn
