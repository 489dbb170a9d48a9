#include "llm/finetune/token_loss.hpp"
namespace frit::models {
Tensor summed_token_loss(Model&, const Inputs&, const Tensor& places, const Tensor&) { return places; }
}
