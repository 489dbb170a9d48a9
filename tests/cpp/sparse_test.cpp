#include <gtest/gtest.h>

#include <frit/frit.hpp>
#include <frit/nn/graph.hpp>
#include <frit/sparse.hpp>

using namespace frit;

namespace {

using Floats = std::vector<float>;

// [[2, 0], [1, 4]], with a duplicate.
sparse::Matrix example(const Tensor& values = asarray({3.0, 1.0, 2.0, 1.0})) {
  return sparse::coo_matrix(values, asarray({1, 1, 0, 1}), asarray({1, 0, 0, 1}), {2, 2});
}

TEST(Sparse, MultipliesAndSolves) {
  const sparse::Matrix a = example();
  const Tensor x = asarray({1.0, 2.0});
  EXPECT_EQ(a.nnz(), 3);
  EXPECT_EQ(matmul(a, x).to_vector<float>(), (Floats{2, 9}));
  EXPECT_EQ(matmul(x, a).to_vector<float>(), (Floats{4, 8}));
  EXPECT_EQ(solve_triangular(a, matmul(a, x)).to_vector<float>(), (Floats{1, 2}));
  EXPECT_EQ((matmul(a, transpose(a)) - 2 * sparse::identity(2)).to_dense().to_vector<float>(), (Floats{2, 2, 2, 15}));
  EXPECT_THROW(solve_triangular(a * 0, x), LinAlgError);
  EXPECT_THROW(sparse::coo_matrix(x, asarray({0, 2}), asarray({0, 0}), {2, 2}), IndexError);
}

TEST(Sparse, PassesGradientsToTheValues) {
  const Tensor values = ones({4}, {.requires_grad = true});
  sum(matmul(example(values), asarray({5.0, 7.0}))).backward();
  EXPECT_EQ(values.grad().to_vector<float>(), (Floats{7, 5, 5, 7}));
}

TEST(Sparse, ReadsTheFilesThatItWrites) {
  const std::filesystem::path path = std::filesystem::path(testing::TempDir()) / "frit_sparse_test.mtx.gz";
  write_matrix_market(example() + transpose(example()), path, {.symmetry = sparse::Symmetry::Symmetric});
  EXPECT_EQ(sparse::read_matrix_market(path).to_dense().to_vector<float>(), (Floats{4, 1, 1, 8}));
  std::filesystem::remove(path);
}

TEST(Graph, AggregatesAndConvolves) {
  const nn::Graph graph(reshape(asarray({0, 1, 2, 2}), {2, 2}), 3);
  const Tensor x = reshape(asarray({1.0, 3.0, 8.0}), {3, 1});
  EXPECT_EQ(graph.aggregate(x, nn::Aggregation::Max).to_vector<float>(), (Floats{0, 0, 3}));

  nn::GCNConv gcn(1, 1);
  gcn.load_state_dict({{"lin.weight", ones({1, 1})}, {"bias", ones({1})}});
  EXPECT_NEAR(gcn(x, graph).to_vector<float>()[2], 1 + 4 / 1.7320508 + 8.0 / 3, 1e-5);

  nn::SAGEConv sage(1, 1, {.bias = false});
  sage.load_state_dict({{"lin_l.weight", ones({1, 1})}, {"lin_r.weight", full({1, 1}, 10.0)}});
  EXPECT_EQ(sage.clone()(x, graph).to_vector<float>(), (Floats{10, 30, 82}));
}

}  // namespace
