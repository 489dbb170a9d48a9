#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace frit::models {

// Checked reading of a JSON file of settings. One that is absent or null has the value `otherwise`. Failures raise
// `FileError`, with the names of the file and the setting.
class Config {
 public:
  explicit Config(const std::filesystem::path& path);
  Config(nlohmann::json settings, std::string source);
  // Has no settings if there is no such file.
  static Config if_present(const std::filesystem::path& path);

  [[nodiscard]] bool empty() const;
  [[nodiscard]] bool has(const char* name) const;
  // Even if it is null.
  [[nodiscard]] bool contains(const char* name) const;
  [[nodiscard]] double positive(const char* name, double otherwise) const;
  [[nodiscard]] std::int64_t integer(const char* name, std::int64_t otherwise, std::int64_t least = 1,
                                     std::int64_t most = INT32_MAX) const;
  // From 0 to 1, as probabilities and epsilons are.
  [[nodiscard]] double fraction(const char* name, double otherwise) const;
  [[nodiscard]] bool flag(const char* name, bool otherwise = false) const;
  [[nodiscard]] std::string string(const char* name, std::string_view otherwise = "") const;
  // A lone string is a list of one.
  [[nodiscard]] std::vector<std::string> strings(const char* name) const;
  // So is a lone number.
  [[nodiscard]] std::vector<std::int64_t> integers(const char* name, std::vector<std::int64_t> otherwise,
                                                   std::int64_t least = 1, std::int64_t most = INT32_MAX) const;
  [[nodiscard]] std::vector<double> numbers(const char* name, std::vector<double> otherwise) const;
  [[nodiscard]] bool is_part(const char* name) const;
  // The settings inside a setting.
  [[nodiscard]] Config part(const char* name) const;

  // The first of `architectures`, or nothing.
  [[nodiscard]] std::string architecture() const;
  [[nodiscard]] std::vector<std::string> labels() const;

  // Raises, and shows the setting's value before `reason`.
  [[noreturn]] void refuse(const char* name, std::string_view reason = "frit does not implement that") const;
  // Raises unless the setting is absent, null, false or empty.
  void refuse_if_set(const char* name) const;

  // A copy with these settings changed.
  [[nodiscard]] Config with(const nlohmann::json& changes) const;
  [[nodiscard]] Config overlaid(const Config& changes) const;
  [[nodiscard]] Config with_flag(const char* name, bool value) const;
  [[nodiscard]] std::string json() const;

 private:
  std::shared_ptr<const nlohmann::json> settings_;
  std::string source_;
};

}  // namespace frit::models
