#pragma once

#include "serve/http.hpp"
#include "serve/requests.hpp"

namespace frit::serve {

// The reply of /v1/responses. Nothing of it is stored.
Reply respond(Engine& engine, const llm::Model& model, const RequestReader& reader,
              const nlohmann::ordered_json& request, const IsConnected& is_connected);

}  // namespace frit::serve
