#pragma once

#include "frit/models/speech.hpp"
#include "serve/worker.hpp"

namespace frit::serve {

// The reply of /v1/audio/transcriptions, or of /v1/audio/translations if it `translates`.
Reply transcribe(const models::Transcriber& transcriber, Worker& worker, const std::vector<FormField>& form,
                 bool translates, const IsConnected& is_connected);

}  // namespace frit::serve
