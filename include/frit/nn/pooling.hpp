#pragma once

#include "frit/nn/module.hpp"
#include "frit/ops/pooling.hpp"

// Pooling functions as layers.
namespace frit::nn {

template <class Size, class Options, Tensor (*pool)(const Tensor&, Size, const Options&)>
struct Pool : Module {
  explicit Pool(Size window, const Options& given = {}) : kernel_size(window), options(given) {}

  Size kernel_size;
  Options options;

  [[nodiscard]] Tensor forward(const Tensor& x) const { return pool(x, kernel_size, options); }
};

template <class Size, Tensor (*pool)(const Tensor&, Size)>
struct AdaptivePool : Module {
  explicit AdaptivePool(Size size) : output_size(size) {}

  Size output_size;

  [[nodiscard]] Tensor forward(const Tensor& x) const { return pool(x, output_size); }
};

// Types of their own, so that messages and summaries have their names.
#define FRIT_LAYER(Name, Base, ...) \
  struct Name : Base<__VA_ARGS__> { \
    using Base::Base;               \
    FRIT_CALLABLE                   \
  };

FRIT_LAYER(MaxPool1d, Pool, std::int64_t, MaxPool1dOptions, max_pool1d)
FRIT_LAYER(MaxPool2d, Pool, Size2d, MaxPool2dOptions, max_pool2d)
FRIT_LAYER(AvgPool1d, Pool, std::int64_t, AvgPool1dOptions, avg_pool1d)
FRIT_LAYER(AvgPool2d, Pool, Size2d, AvgPool2dOptions, avg_pool2d)
FRIT_LAYER(AvgPool3d, Pool, Size3d, AvgPool3dOptions, avg_pool3d)
FRIT_LAYER(AdaptiveAvgPool1d, AdaptivePool, std::int64_t, adaptive_avg_pool1d)
FRIT_LAYER(AdaptiveAvgPool2d, AdaptivePool, Size2d, adaptive_avg_pool2d)
FRIT_LAYER(AdaptiveAvgPool3d, AdaptivePool, Size3d, adaptive_avg_pool3d)
FRIT_LAYER(AdaptiveMaxPool1d, AdaptivePool, std::int64_t, adaptive_max_pool1d)
FRIT_LAYER(AdaptiveMaxPool2d, AdaptivePool, Size2d, adaptive_max_pool2d)

#undef FRIT_LAYER

}  // namespace frit::nn
