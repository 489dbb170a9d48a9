#pragma once

#include <nlohmann/json_fwd.hpp>

#include "frit/models/text.hpp"
#include "serve/worker.hpp"

namespace frit::serve {

// The reply of /v1/embeddings. It reports the model as `name`.
Reply embed(const models::Embedder& embedder, const std::string& name, Worker& worker,
            const nlohmann::ordered_json& request, const IsConnected& is_connected);

}  // namespace frit::serve
