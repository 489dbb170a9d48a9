#pragma once

#include "frit/models/model.hpp"
#include "llm/models/peft.hpp"

namespace frit::models {

// Adds an adapter to the weights of `model`. It has been trained for the class and labels of `trained`, and the base
// model's files are those of `stored`. If the model has another head than the adapter, that stays as it is.
void merge(const StoredAdapter& adapter, const Config& trained, const Config& stored, Model& model);

}  // namespace frit::models
