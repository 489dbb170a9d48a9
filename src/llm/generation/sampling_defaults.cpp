#include "llm/generation/sampling_defaults.hpp"

#include <limits>

#include "llm/folder.hpp"
#include "llm/json_fields.hpp"

namespace frit::llm {

SamplingDefaults::SamplingDefaults(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "generation_config.json";
  if (!is_file(path)) return;
  const Json config = read_json_object(path);
  const auto number = [&](const char* name, double least, double most) -> std::optional<double> {
    const Json& value = member(config, name);
    if (value.is_null()) return std::nullopt;
    if (value.is_number() && value >= least && value <= most) return value.get<double>();
    complaint_ = text(quoted_path(path), ": ", name, " must be a number from ", least, " to ", most);
    return std::nullopt;
  };
  constexpr double large = std::numeric_limits<Token>::max();
  temperature_ = number("temperature", 0, large);
  top_k_ = number("top_k", -1, large);  // Files that were written for vLLM say -1 for all.
  top_p_ = number("top_p", 0, 1);
  min_p_ = number("min_p", 0, 1);
  repetition_penalty_ = number("repetition_penalty", 1 / large, large);
  if (const Json& samples = member(config, "do_sample"); samples.is_boolean())
    temperature_ = samples.get<bool>() ? temperature_.value_or(1) : 0;
}

GenerateOptions SamplingDefaults::over(GenerateOptions options) const {
  if (!complaint_.empty()) fail<FileError>(complaint_);
  options.temperature = temperature_.value_or(options.temperature);
  if (top_k_) options.top_k = static_cast<std::int64_t>(std::max(*top_k_, 0.0));
  options.top_p = top_p_.value_or(options.top_p);
  options.min_p = min_p_.value_or(options.min_p);
  options.repetition_penalty = repetition_penalty_.value_or(options.repetition_penalty);
  return options;
}

}  // namespace frit::llm
