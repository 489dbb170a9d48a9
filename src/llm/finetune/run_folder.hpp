#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "llm/models/config.hpp"

namespace frit::models {

// The folder of a run. Until the run has finished, it holds the run's settings and the trainer's checkpoint.
class RunFolder {
 public:
  // Refuses a folder with anything else in it.
  explicit RunFolder(std::filesystem::path path);

  [[nodiscard]] std::filesystem::path checkpoint() const { return path_ / "checkpoint.safetensors"; }
  [[nodiscard]] bool has_checkpoint() const { return has_checkpoint_; }
  // Refuses to go on from a checkpoint with other `settings`, and returns all that `begin` was given for it.
  [[nodiscard]] Config resume(const nlohmann::json& settings) const;
  void begin(const nlohmann::json& settings) const;
  // Once the result is written.
  void finish() const;

 private:
  [[nodiscard]] std::filesystem::path settings_file() const { return path_ / "finetune.json"; }

  std::filesystem::path path_;
  bool has_checkpoint_;
};

}  // namespace frit::models
