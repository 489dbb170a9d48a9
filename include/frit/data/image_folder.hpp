#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "frit/data.hpp"
#include "frit/data/transforms.hpp"
#include "frit/image.hpp"

namespace frit::data {

struct ImageFolderOptions {
  Transform transform = {};
  ImageMode mode = ImageMode::Rgb;
  /// The labels' names, in UTF-8; by default the folders' names, sorted. With a training set's, a validation set gets
  /// the same labels even if it lacks some classes.
  std::vector<std::string> classes = {};
};

/// The JPEG, PNG and WebP files under `root`, which has one folder for each class. Inputs are as from `read_image`, and
/// targets are int64 labels.
class FRIT_API ImageFolder final : public Dataset {
 public:
  struct Sample {
    std::filesystem::path path;
    std::int64_t label = 0;
  };

  explicit ImageFolder(const std::filesystem::path& root, ImageFolderOptions options = {});

  [[nodiscard]] const std::vector<std::string>& classes() const { return options_.classes; }
  /// By class folder, then by path.
  [[nodiscard]] const std::vector<Sample>& samples() const { return *samples_; }
  [[nodiscard]] std::int64_t size() const override { return std::ssize(*samples_); }
  [[nodiscard]] Example get(std::int64_t index) const override;

 private:
  ImageFolderOptions options_;
  std::shared_ptr<const std::vector<Sample>> samples_;
};

}  // namespace frit::data
