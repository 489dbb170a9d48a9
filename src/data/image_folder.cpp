#include "frit/data/image_folder.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "core/lower_case.hpp"
#include "core/settings.hpp"
#include "core/utf8.hpp"
#include "data/dataset.hpp"
#include "io/image.hpp"
#include "ops/array/creation.hpp"

namespace frit::data {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 6> image_extensions{".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp"};
constexpr std::array<std::string_view, 8> other_image_extensions{".avif", ".bmp", ".gif", ".heic",
                                                                 ".heif", ".ppm", ".tif", ".tiff"};
// What file managers, archivers and file servers add, besides names that start with a dot.
constexpr std::array<std::string_view, 6> stray_folders{"__MACOSX",     "__pycache__", "@eaDir",
                                                        "$RECYCLE.BIN", "lost+found",  "System Volume Information"};

template <std::size_t count>
bool is_among(std::string_view name, const std::array<std::string_view, count>& names) {
  return std::ranges::find(names, name) != names.end();
}

// Without the stray ones, by name.
std::map<std::string, fs::directory_entry> entries_of(const fs::path& folder) {
  std::map<std::string, fs::directory_entry> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::string name = utf8_name(entry.path().filename());
    if (!name.starts_with('.') && !is_among(name, stray_folders)) entries.emplace(std::move(name), entry);
  }
  return entries;
}

class Finder {
 public:
  explicit Finder(const fs::path& root) : above_{fs::canonical(root)} {}

  // The images in `folder` and below it, in torchvision's order: by their folder's path, and then by name.
  std::vector<fs::path> images_under(const fs::path& folder) {
    visit(folder);
    std::vector<fs::path> images;
    for (const auto& [name, found] : std::exchange(by_folder_, {}))
      images.insert(images.end(), found.begin(), found.end());
    return images;
  }

  // Says how many images were left out for their format, if any were.
  [[nodiscard]] std::string left_out() const {
    if (unreadable_.empty()) return {};
    return text("left out ", unreadable_.size(), unreadable_.size() == 1 ? " image" : " images",
                " in formats other than JPEG, PNG and WebP, such as ", io::quoted(unreadable_[0]));
  }

 private:
  void visit(const fs::path& folder) {
    const fs::path real = fs::canonical(folder);
    if (std::ranges::find(above_, real) != above_.end()) return;  // A link that leads back up.
    above_.push_back(real);
    std::vector<fs::path>& images = by_folder_[utf8_name(folder)];
    for (const auto& [name, entry] : entries_of(folder)) {
      if (entry.is_directory()) {
        visit(entry.path());
      } else if (is_image(entry)) {
        images.push_back(entry.path());
      }
    }
    above_.pop_back();
  }

  // A file that is named as an image counts as one, so that a damaged one is reported and not lost.
  bool is_image(const fs::directory_entry& entry) {
    const std::string extension = lower_case(utf8_name(entry.path().extension()));
    if (is_among(extension, image_extensions)) return true;
    const bool named_otherwise = is_among(extension, other_image_extensions);
    if ((!named_otherwise && !extension.empty()) || !entry.is_regular_file()) return false;
    io::InputFile file("ImageFolder", entry.path());
    const std::string start = io::read_signature(file);
    if (io::is_image(start)) return true;
    if (named_otherwise) unreadable_.push_back(entry.path());
    return false;
  }

  std::vector<fs::path> above_;
  std::map<std::string, std::vector<fs::path>> by_folder_;
  std::vector<fs::path> unreadable_;
};

// Fills `classes` if it is empty.
std::vector<ImageFolder::Sample> find_samples(const fs::path& root, std::vector<std::string>& classes) {
  const bool given = !classes.empty();
  std::map<std::string, std::int64_t> labels;
  for (const std::string& name : classes) {
    if (!labels.emplace(name, std::ssize(labels)).second)
      fail<ValueError>("ImageFolder: the class '", name, "' is given twice");
  }
  Finder finder(root);
  const auto refuse = [&](const fs::path& folder, std::string_view reason) {
    const std::string left_out = finder.left_out();
    fail<FileError>("ImageFolder: ", io::quoted(folder), ": ", reason, left_out.empty() ? "" : "; ", left_out);
  };
  std::vector<ImageFolder::Sample> samples;
  for (const auto& [name, entry] : entries_of(root)) {
    if (!entry.is_directory()) continue;
    if (!given) {
      labels.emplace(name, std::ssize(classes));
      classes.push_back(name);
    }
    std::vector<fs::path> images = finder.images_under(entry.path());
    if (images.empty() && !given) refuse(entry.path(), "this class has no JPEG, PNG or WebP file");
    if (!images.empty() && !labels.contains(name)) refuse(entry.path(), "it is not one of the given classes");
    for (fs::path& path : images) samples.push_back({std::move(path), labels.at(name)});
  }
  if (samples.empty()) refuse(root, "it needs one folder for each class, with JPEG, PNG or WebP files in it");
  if (const std::string left_out = finder.left_out(); !left_out.empty()) log_message("ImageFolder: " + left_out);
  return samples;
}

}  // namespace

ImageFolder::ImageFolder(const fs::path& root, ImageFolderOptions options) : options_(std::move(options)) {
  try {
    samples_ = std::make_shared<std::vector<Sample>>(find_samples(root, options_.classes));
  } catch (const fs::filesystem_error& error) {
    fail<FileError>("ImageFolder: ", io::quoted(error.path1().empty() ? root : error.path1()), ": ",
                    error.code().message());
  }
}

Example ImageFolder::get(std::int64_t index) const {
  check_index("ImageFolder", index, size());
  const auto& [path, label] = samples()[index];
  Tensor image = read_image(path, {.mode = options_.mode});
  try {
    if (options_.transform) image = options_.transform(image);
  } catch (const ShapeError& error) {
    fail<ShapeError>("ImageFolder: ", io::quoted(path), ": ", error.what());
  }
  return {image, ops::upload(&label, {}, int64, Device())};
}

}  // namespace frit::data
