#pragma once

#include "serve/http.hpp"
#include "serve/requests.hpp"

// Runs an order, and writes the reply of /v1/chat/completions, /v1/completions or /v1/generate.
namespace frit::serve {

Reply complete_chat(Engine& engine, const llm::Model& model, Order order, const IsConnected& is_connected);
Reply complete_text(Engine& engine, const llm::Model& model, Order order, const IsConnected& is_connected);
Reply generate_ids(Engine& engine, Order order, const IsConnected& is_connected);

}  // namespace frit::serve
