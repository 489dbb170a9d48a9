#pragma once

#include "ops/recording/record.hpp"

// Lowerings for norms that sum each channel over its pixels.
namespace frit::ops {

// A guess at the mean over `axes`, from a sixteenth of the elements. Sums around the guess need one pass over the rest,
// and whatever the data is, the variance loses at most four bits to cancellation.
Value rough_mean(Builder& builder, Value x, AxisMask axes, DType wide);

// A channel is too much for one workgroup, so the pass that applies the statistics is a kernel of its own.
Value for_later_kernels(Builder& builder, const Value& statistic);

// For group norm's [batch, groups, channels of a group, pixels]. A group of such an image is scattered over its memory,
// so the two below sum each channel first, along the grain, and then add up those few sums.
bool has_channels_innermost(const Value& groups);

// The result, each group's mean, and its reciprocal deviation.
Values group_norm_by_channels(Builder& builder, const Value& x, const Value& weight, const Value& bias,
                              const Value& eps, DType dtype);

// From the result's gradient, x, the mean, the reciprocal deviation and the weight: the gradients of x, weight and
// bias.
Values group_norm_gradients_by_channels(Builder& builder, const Values& inputs, DType dtype);

}  // namespace frit::ops
