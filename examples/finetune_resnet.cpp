// Fine-tunes a pretrained ResNet on a folder of photos, which has one subfolder for each class.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <frit/frit.hpp>
#include <frit/hub.hpp>
#include <fstream>
#include <thread>

#include "interrupt.hpp"
#include "printable.hpp"
#include "stopwatch.hpp"

using namespace frit;
namespace fs = std::filesystem;

namespace {

constexpr const char* pretrained = "timm/resnet18.a1_in1k";

struct Arguments {
  fs::path data;
  fs::path weights;
  fs::path out = "finetuned";
  std::string device;
  std::string dtype = "f32";
  int depth = 18;
  int epochs = 5;
  int batch_size = 32;
  int size = 224;
  int workers = std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, 8);
  double lr = 1e-3;
  std::uint64_t seed = 0;
};

struct Photos {
  std::vector<std::string> classes;
  std::shared_ptr<const data::Dataset> training;
  std::shared_ptr<const data::Dataset> validation;
};

// Holds out a fifth of each class, but never its only photo.
Photos split(const data::ImageFolder& augmented, const data::ImageFolder& plain, std::uint64_t seed) {
  std::vector<std::int64_t> training;
  std::vector<std::int64_t> validation;
  std::vector<std::int64_t> seen(plain.classes().size());
  const Tensor order = random::permutation(plain.size(), {.device = Device(), .generator = random::Generator(seed)});
  for (const std::int64_t index : order.to_vector<std::int64_t>())
    (seen[plain.samples()[index].label]++ % 5 == 1 ? validation : training).push_back(index);
  if (validation.empty()) throw ValueError("no class has two photos, so none is left for validation");
  return {plain.classes(), std::make_shared<data::Subset>(augmented, training),
          std::make_shared<data::Subset>(plain, validation)};
}

// The subfolder with one of these names in any case, or an empty path.
fs::path subfolder(const fs::path& root, const std::vector<std::string>& names) {
  for (const std::string& wanted : names) {
    for (const fs::directory_entry& entry : fs::directory_iterator(root)) {
      std::string name = entry.path().filename().string();
      for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
      if (name == wanted && entry.is_directory()) return entry.path();
    }
  }
  return {};
}

bool has_class_folders(const fs::path& folder) {
  return !folder.empty() && std::ranges::any_of(fs::directory_iterator(folder), [](const fs::directory_entry& entry) {
    return entry.is_directory() && !entry.path().filename().string().starts_with('.');
  });
}

Photos find_photos(const Arguments& arguments) {
  using namespace data;
  const Normalize normalize({0.485, 0.456, 0.406}, {0.229, 0.224, 0.225});  // ImageNet's, as in the pretraining.
  const Compose augment{RandomResizedCrop(arguments.size, {.scale = {0.35, 1}}), RandomHorizontalFlip(), normalize};
  const Compose center{Resize(arguments.size * 8L / 7), CenterCrop(arguments.size), normalize};
  // A folder named "train" with photos directly in it is a class, of trains.
  const fs::path train = subfolder(arguments.data, {"train", "training"});
  const bool is_divided = has_class_folders(train);
  const fs::path root = is_divided ? train : arguments.data;
  const ImageFolder augmented(root, {.transform = augment});
  if (augmented.classes().size() < 2)
    throw ValueError("'" + root.string() + "' needs a subfolder of photos for each of at least two classes");
  const fs::path val = is_divided ? subfolder(arguments.data, {"val", "valid", "validation"}) : fs::path();
  if (val.empty()) return split(augmented, ImageFolder(root, {.transform = center}), arguments.seed);
  return {augmented.classes(), std::make_shared<ImageFolder>(augmented),
          std::make_shared<ImageFolder>(val, ImageFolderOptions{.transform = center, .classes = augmented.classes()})};
}

// A new run writes the file, and one that goes on must agree with it.
void record(const fs::path& path, const std::string& contents, bool resumes) {
  if (std::ifstream old(path, std::ios::binary); resumes && old) {
    if (std::string(std::istreambuf_iterator<char>(old), {}) == contents) return;
    throw ValueError("'" + path.string() + "' is from a run with other photos or arguments; choose another --out");
  }
  if (!(std::ofstream(path, std::ios::binary) << contents << std::flush))
    throw FileError("cannot write '" + path.string() + "'");
}

void load_pretrained(models::ResNet& net, const Arguments& arguments) {
  const bool is_local = !arguments.weights.empty();
  StateDict weights = load(is_local ? arguments.weights : hub::download(pretrained, "model.safetensors"));
  const bool keeps_head =
      is_local && weights.contains("fc.weight") && weights.at("fc.weight").shape() == net.fc.weight.shape();
  for (const auto& [name, value] : net.state_dict()) {
    if ((name.starts_with("fc.") && !keeps_head) || name.ends_with("num_batches_tracked")) weights[name] = value;
  }
  net.load_state_dict(weights);
}

BatchLoss classify(models::ResNet& net, const data::Batch& batch) {
  const Tensor logits = net(batch.inputs);
  return {cross_entropy(logits, batch.targets), {{"accuracy", argmax(logits, 1) == batch.targets}}};
}

int finetune(const Arguments& arguments) {
  const Device device = arguments.device.empty() ? best_device() : Device(arguments.device);
  const Photos photos = find_photos(arguments);
  const std::string summary = std::to_string(photos.training->size()) + " photos of " +
                              std::to_string(photos.classes.size()) + " classes, and " +
                              std::to_string(photos.validation->size()) + " for validation";
  const fs::path checkpoint = arguments.out / "checkpoint.safetensors";
  const fs::path best = arguments.out / "model.safetensors";
  const bool resumes = fs::exists(checkpoint);
  if (!resumes && fs::exists(best) && !fs::exists(arguments.out / "run.txt"))
    throw FileError("'" + best.string() + "' would be overwritten; choose another --out");
  std::printf("%s on %s with %s\n", resumes ? "resuming" : "training", to_string(device).c_str(), summary.c_str());
  std::fflush(stdout);

  manual_seed(arguments.seed);
  models::ResNet net = models::resnet(arguments.depth, {.num_classes = std::ssize(photos.classes)});
  if (!resumes) load_pretrained(net, arguments);
  net.to(device);

  std::string names;
  for (const std::string& name : photos.classes) names += name + "\n";
  fs::create_directories(arguments.out);
  record(arguments.out / "classes.txt", names, resumes);
  record(arguments.out / "run.txt",
         summary + "\nsize " + std::to_string(arguments.size) + "\nseed " + std::to_string(arguments.seed) + "\n",
         resumes);

  // Batch norm learns nothing good from a last batch of one photo.
  const bool drops_last = photos.training->size() % arguments.batch_size == 1;
  data::DataLoader training(photos.training, {.batch_size = arguments.batch_size,
                                              .shuffle = true,
                                              .drop_last = drops_last,
                                              .device = device,
                                              .num_workers = arguments.workers});
  data::DataLoader validation(photos.validation,
                              {.batch_size = arguments.batch_size, .device = device, .num_workers = arguments.workers});

  // The new head learns ten times as fast as the pretrained body.
  std::vector<Parameter> body;
  for (const auto& [name, parameter] : net.named_parameters()) {
    if (!name.starts_with("fc.")) body.push_back(parameter);
  }
  optim::AdamW optimizer(body);
  optimizer.add_param_group({net.fc.parameters()});
  optim::OneCycleLR schedule(optimizer, {arguments.lr, 10 * arguments.lr}, arguments.epochs * training.size());

  Stopwatch watch;
  const auto print_epoch = [&](const TrainingReport& report) {
    const Metrics& metrics = report.metrics;
    std::printf("epoch %d  loss %.4f  accuracy %.4f  val_loss %.4f  val_accuracy %.4f  %.1f s\n",
                static_cast<int>(report.epoch), metrics.at("loss"), metrics.at("accuracy"), metrics.at("val_loss"),
                metrics.at("val_accuracy"), watch.lap());
    std::fflush(stdout);
  };
  const std::map<std::string, std::optional<DType>> dtypes{
      {"f32", {}}, {"bf16", bfloat16}, {"f16", float16}, {"auto", mixed_precision_dtype(device)}};
  Trainer trainer(net, optimizer, classify,
                  {.epochs = arguments.epochs,
                   .autocast = dtypes.at(arguments.dtype),
                   .step_scheduler = &schedule,
                   .best_weights = best,
                   .checkpoint = checkpoint,
                   .checkpoint_every = device.is_cpu() ? 100 : 1000,
                   .log_every = 10,
                   .log_dir = arguments.out / "logs",
                   .on_epoch = print_epoch});
  const StopOnInterrupt guard(trainer);
  const FitResult result = trainer.fit(training, validation);
  if (result.interrupted) {
    std::printf("stopped and saved; to go on, repeat the command\n");
    return interrupted_status;
  }
  if (!result.best_epoch)
    throw ValueError("the loss was not a number in any epoch; try a lower --lr and another --out");
  std::printf("saved epoch %d, which had the lowest val_loss, to %s\nvalidation accuracy %.4f\n",
              static_cast<int>(*result.best_epoch), printable(best.string()).c_str(),
              result.history[*result.best_epoch - 1].at("val_accuracy"));
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  Arguments arguments;
  CLI::App app("Fine-tunes a pretrained ResNet on a folder of photos. Run it again to go on after Ctrl-C or a crash.");
  app.option_defaults()->always_capture_default();
  app.add_option("--data", arguments.data,
                 "A subfolder of JPEG or PNG files for each class; or train/ and val/ with those")
      ->required()
      ->check(CLI::ExistingDirectory);
  auto* const weights =
      app.add_option("--weights", arguments.weights,
                     std::string("A safetensors file to start from; by default Hugging Face's ") + pretrained);
  app.add_option("--depth", arguments.depth, "Of the ResNet in --weights")
      ->check(CLI::IsMember({18, 34, 50, 101, 152}))
      ->needs(weights);
  app.add_option("--out", arguments.out,
                 "A folder for the weights, the class names, the checkpoint and TensorBoard's logs");
  app.add_option("--device", arguments.device,
                 "cpu, cuda[:N], vulkan[:N] or webgpu[:N]; by default the best one present");
  app.add_option("--dtype", arguments.dtype, "Of the products; the weights stay f32. 'auto' is the device's fastest")
      ->check(CLI::IsMember({"auto", "f32", "bf16", "f16"}));
  app.add_option("--epochs", arguments.epochs, "Passes over the photos")->check(CLI::Range(1, 1000000));
  app.add_option("--batch-size", arguments.batch_size, "Photos in a step")->check(CLI::Range(2, 1000000));
  app.add_option("--size", arguments.size, "The side to which photos are scaled")->check(CLI::Range(32, 4096));
  app.add_option("--lr", arguments.lr, "The highest learning rate")->check(CLI::Range(0.0, 1.0));
  app.add_option("--workers", arguments.workers, "Threads that decode photos")->check(CLI::Range(0, 1024));
  app.add_option("--seed", arguments.seed, "Of the split, the new head, the order and the crops");
  CLI11_PARSE(app, argc, argv);
  return finetune(arguments);
} catch (const std::exception& error) {
  std::fprintf(stderr, "finetune_resnet: %s\n", printable(error.what()).c_str());
  return 1;
}
