#pragma once

#include "frit/models/model.hpp"
#include "llm/models/peft.hpp"

// Adding an adapter to the weights of its base model.
namespace frit::models {

struct DecoderLayout;
struct StoredWeights;

// For a decoder, each weight is merged on `device` when it is asked for, before it is quantized or joined with others.
// The adapter must live until then.
void merge(const StoredAdapter& adapter, const DecoderLayout& layout, Device device, StoredWeights& stored);

// For any other model. The adapter has been trained for the class and labels of `trained`, and the base model's files
// are those of `stored`. If the model has another head than the adapter, that stays as it is.
void merge(const StoredAdapter& adapter, const Config& trained, const Config& stored, Model& model);

}  // namespace frit::models
