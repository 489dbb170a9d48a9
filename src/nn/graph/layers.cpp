#include "frit/nn/graph.hpp"

#include <numeric>

#include "frit/nn/init.hpp"
#include "ops/recording/axes.hpp"
#include "sparse/assembly.hpp"
#include "sparse/primitives.hpp"

namespace frit::nn {

using ops::beside;
using sparse::Assembly;
using sparse::Lazy;
using sparse::PatternRef;
using sparse::Positions;

// A pattern's rows are the targets, and its columns the sources.
struct Graph::Edges {
  // The edges between different nodes, and one loop at each node: its last, or a new one.
  struct Looped {
    Assembly assembly;
    sparse::IndexList edges;  // -1 for a new loop.
  };

  [[nodiscard]] const Assembly& separate() const {
    return separate_.get([&] { return Assembly(targets, sources, shape, Assembly::Duplicates::Kept); });
  }
  [[nodiscard]] const Assembly& summed() const {
    return summed_.get([&] { return Assembly(targets, sources, shape); });
  }
  [[nodiscard]] const Looped& looped() const {
    return looped_.get([&] { return add_loops(); });
  }

  Shape shape;
  Positions sources, targets;

 private:
  [[nodiscard]] Looped add_loops() const {
    sparse::check_matrix_shape("Graph", shape, std::ssize(sources) + shape[0]);
    Positions rows(shape[0]);
    std::iota(rows.begin(), rows.end(), 0);
    Positions columns = rows;
    Positions edges(shape[0], -1);
    for (std::int32_t edge = 0; edge < std::ssize(sources); ++edge) {
      if (sources[edge] == targets[edge]) {
        edges[sources[edge]] = edge;
      } else {
        rows.push_back(targets[edge]);
        columns.push_back(sources[edge]);
        edges.push_back(edge);
      }
    }
    return {Assembly(rows, columns, shape), sparse::IndexList(edges)};
  }

  Lazy<Assembly> separate_, summed_;
  Lazy<Looped> looped_;
};

Graph::Graph(const Tensor& edge_index, std::int64_t num_sources, std::int64_t num_targets) {
  constexpr std::string_view op = "Graph";
  if (ops::rank_of(op, edge_index) != 2 || edge_index.size(0) != 2)
    fail<ShapeError>(op, ": edge_index must have the shape [2, edges], not ", edge_index.shape());
  const auto edges = std::make_shared<Edges>();
  edges->shape = {num_targets, num_sources};
  sparse::check_matrix_shape(op, edges->shape, edge_index.size(1));
  const Tensor on_host = edge_index.to(Device());
  edges->sources = sparse::read_indices(op, "edge_index[0]", on_host[0], num_sources);
  edges->targets = sparse::read_indices(op, "edge_index[1]", on_host[1], num_targets);
  edges_ = edges;
}

std::int64_t Graph::num_sources() const { return edges_->shape[1]; }

std::int64_t Graph::num_targets() const { return edges_->shape[0]; }

std::int64_t Graph::num_edges() const { return std::ssize(edges_->sources); }

Tensor Graph::aggregate(const Tensor& x, Aggregation aggregation, const Tensor& edge_weight) const {
  constexpr std::string_view op = "Graph.aggregate";
  sparse::check_rows(op, x, num_sources(), "the features");
  const Assembly& assembly = edges_->separate();
  const PatternRef& pattern = assembly.pattern();
  const Tensor features = sparse::rows_first(x).to(inexact(x.dtype()));
  const Tensor weights = edge_weight.defined() ? assembly.arrange(sparse::checked_values(op, edge_weight, num_edges()))
                                               : ones({num_edges()}, beside(x, component(features.dtype())));
  if (aggregation == Aggregation::Sum || num_edges() == 0)
    return sparse::rows_back(sparse::product(pattern, weights, features));
  if (aggregation == Aggregation::Mean) {
    const DType dtype = result_type(weights.dtype(), features.dtype());
    const Tensor sums = sparse::product(pattern, weights, features.to(sparse::working_dtype(features.dtype())));
    const Tensor degrees = ops::along_axis(maximum(pattern->row_lengths(x.device()), 1), 0, x.ndim());
    return sparse::rows_back((sums / degrees).to(dtype));
  }
  ops::require_real(op, features);
  ops::require_real(op, weights);
  const Tensor entries = sparse::winners(pattern, aggregation == Aggregation::Max ? weights : -weights, features);
  Tensor extremes = gather(features, 0, take(pattern->indices(x.device()), entries));
  if (edge_weight.defined()) extremes = extremes * sparse::values_or_zero(weights, entries);
  return sparse::rows_back(where(entries < 0, 0, extremes));
}

sparse::Matrix Graph::adjacency(const Tensor& edge_weight) const {
  const Tensor weights = sparse::checked_values("Graph.adjacency", edge_weight, num_edges());
  return sparse::MatrixAccess::make(edges_->summed().pattern(), edges_->summed().arrange(weights));
}

sparse::Matrix Graph::normalized_adjacency(const Tensor& edge_weight, const NormalizedAdjacencyOptions& options) const {
  constexpr std::string_view op = "Graph.normalized_adjacency";
  if (num_sources() != num_targets())
    fail<ShapeError>(op, ": needs as many sources as targets, not ", num_sources(), " and ", num_targets());
  const Tensor given = sparse::checked_values(op, edge_weight, num_edges());
  ops::require_real(op, given);
  const Tensor weights = given.to(widened(given.dtype()));  // A degree soon passes what 16 bits can count.
  sparse::Matrix matrix;
  if (options.loop_weight == 0) {
    matrix = adjacency(weights);
  } else {
    const auto& [assembly, edges] = edges_->looped();
    const Tensor all = concat({weights, full({1}, options.loop_weight, beside(weights, weights.dtype()))});
    matrix = sparse::MatrixAccess::make(assembly.pattern(), assembly.arrange(take(all, edges.on(all.device()))));
  }
  const Tensor degrees = sum(matrix, 1);
  const Tensor factors = where(degrees == 0, 0, rsqrt(where(degrees == 0, 1, degrees)));
  return scale(matrix, factors, factors).to(given.dtype());
}

GCNConv::GCNConv(std::int64_t in_channels, std::int64_t out_channels, const GCNConvOptions& options)
    : lin(in_channels, out_channels, {false, options.dtype, options.device}), options_(options) {
  if (options.add_self_loops.value_or(false) && !options.normalize)
    fail<ValueError>("GCNConv: add_self_loops needs normalize");
  init::xavier_uniform(lin.weight);
  if (options.bias) bias = Parameter(zeros({out_channels}, {options.dtype, options.device}));
}

Tensor GCNConv::forward(const Tensor& x, const Graph& graph, const Tensor& edge_weight) {
  sparse::check_rows("GCNConv", x, graph.num_sources(), "the features");
  Tensor result = lin(x);
  if (options_.normalize) {
    const double loop_weight = options_.improved ? 2 : 1;
    const sparse::Matrix matrix =
        cached_ ? *cached_
                : graph.normalized_adjacency(
                      edge_weight.defined() ? edge_weight : ones({graph.num_edges()}, beside(x, x.dtype())),
                      {options_.add_self_loops.value_or(true) ? loop_weight : 0});
    if (options_.cached) cached_ = matrix;
    result = matmul(matrix, result);
  } else {
    result = graph.aggregate(result, Aggregation::Sum, edge_weight);
  }
  return bias.defined() ? result + bias : result;
}

namespace {

Linear linear_if(bool wanted, std::int64_t in_features, std::int64_t out_features, const LinearOptions& options) {
  return {wanted ? in_features : 0, wanted ? out_features : 0, options};
}

}  // namespace

SAGEConv::SAGEConv(std::int64_t in_channels, std::int64_t out_channels, const SAGEConvOptions& options)
    : lin(linear_if(options.project, in_channels, in_channels, {true, options.dtype, options.device})),
      lin_l(in_channels, out_channels, {options.bias, options.dtype, options.device}),
      lin_r(linear_if(options.root_weight, options.target_channels.value_or(in_channels), out_channels,
                      {false, options.dtype, options.device})),
      options_(options) {}

void SAGEConv::visit_members(MemberVisitor& visitor) {
  if (options_.project) visitor.visit("lin", lin);
  visitor.visit("lin_l", lin_l);
  if (options_.root_weight) visitor.visit("lin_r", lin_r);
}

Tensor SAGEConv::forward(const Tensor& sources, const Tensor& targets, const Graph& graph) {
  Tensor result = lin_l(graph.aggregate(options_.project ? relu(lin(sources)) : sources, options_.aggr));
  if (options_.root_weight && targets.defined()) {
    sparse::check_rows("SAGEConv", targets, graph.num_targets(), "the targets' features");
    result = result + lin_r(targets);
  }
  return options_.normalize ? normalize(result, {.dim = -1}) : result;
}

}  // namespace frit::nn
