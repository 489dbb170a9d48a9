#pragma once

// Published models. All but the ResNets are part of a component of its own: link the CMake target `frit::llm`.
#include "frit/models/adapter.hpp"
#include "frit/models/finetune.hpp"
#include "frit/models/layers.hpp"
#include "frit/models/model.hpp"
#include "frit/models/resnet.hpp"
#include "frit/models/speech.hpp"
#include "frit/models/text.hpp"
#include "frit/models/text_to_text.hpp"
#include "frit/models/vision.hpp"
