#pragma once

// Language models. This is a component of its own: link the CMake target `frit::llm`.
#include "frit/llm/chat.hpp"
#include "frit/llm/generation.hpp"
#include "frit/llm/model.hpp"
#include "frit/llm/quantize.hpp"
#include "frit/llm/scheduler.hpp"
#include "frit/llm/tokenizer.hpp"
