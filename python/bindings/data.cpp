// Datasets, transforms and the loader. Built-in ones run on the workers without the GIL.
#include <nanobind/stl/filesystem.h>

#include <frit/data/image_folder.hpp>
#include <frit/data/records.hpp>
#include <frit/inspect.hpp>
#include <mutex>

#include "worker_calls.hpp"

using namespace frit;
using namespace frit::data;

namespace {

using Pair = std::pair<Tensor, Tensor>;
using Path = std::filesystem::path;

struct AnyDataset {
  std::shared_ptr<const Dataset> dataset;
};

struct AnyTransform {
  Transform transform;
};

// Dropping a pass waits for its workers, which may be waiting for the GIL.
struct Epoch {
  explicit Epoch(DataLoader& loader) {
    const WithoutGil waiting;
    position = loader.begin();
  }
  Epoch(const Epoch&) = delete;
  Epoch& operator=(const Epoch&) = delete;
  ~Epoch() { close(); }

  void close() {
    const WithoutGil waiting;
    position = {};
  }

  DataLoader::Iterator position;
};

// Python's threads may share it, and write without the GIL.
struct SharedWriter {
  explicit SharedWriter(const Path& path) : writer(path) {}

  RecordWriter writer;
  std::mutex mutex;
};

class PythonDataset final : public Dataset {
 public:
  PythonDataset(nb::object size, nb::object get) : size_(std::move(size)), get_(std::move(get)) {}

  [[nodiscard]] std::int64_t size() const override {
    std::int64_t count = 0;
    size_.use([&](nb::handle size) { count = nb::cast<std::int64_t>(size()); });
    return count;
  }

  [[nodiscard]] Example get(std::int64_t index) const override {
    Pair example;
    get_.use([&](nb::handle get) { example = nb::cast<Pair>(get(index)); });
    return {example.first, example.second};
  }

 private:
  WorkerObject size_;
  WorkerObject get_;
};

template <class Kind, class... Arguments>
AnyDataset make(Arguments&&... arguments) {
  return {std::make_shared<Kind>(std::forward<Arguments>(arguments)...)};
}

void bind_transforms(nb::module_& m) {
  using Range = std::pair<double, double>;
  using Size = std::pair<std::int64_t, std::int64_t>;
  nb::class_<AnyTransform>(m, "Transform")
      .def(nb::init<>())
      .def("apply", [](const AnyTransform& self, const Tensor& image) { return self.transform(image); }, Waits());
  m.def("python_transform", [](nb::object function) {
    return AnyTransform{[held = WorkerObject(std::move(function))](const Tensor& image) {
      Tensor result;
      held.use([&](nb::handle call) { result = nb::cast<Tensor>(call(Tensor(image))); });
      return result;
    }};
  });
  m.def("compose", [](const std::vector<AnyTransform>& steps) {
    std::vector<Transform> transforms;
    transforms.reserve(steps.size());
    for (const AnyTransform& step : steps) transforms.push_back(step.transform);
    return AnyTransform{Compose(transforms)};
  });
  m.def("resize_shorter_side",
        [](std::int64_t side, int filter) { return AnyTransform{Resize(side, {static_cast<Interpolation>(filter)})}; });
  m.def("resize", [](Size size, int filter) {
    return AnyTransform{Resize(size.first, size.second, {static_cast<Interpolation>(filter)})};
  });
  m.def("center_crop", [](Size size) { return AnyTransform{CenterCrop({size.first, size.second})}; });
  m.def("random_crop",
        [](Size size, std::int64_t padding) { return AnyTransform{RandomCrop({size.first, size.second}, {padding})}; });
  m.def("random_resized_crop", [](Size size, Range scale, Range ratio, int filter) {
    return AnyTransform{RandomResizedCrop(
        {size.first, size.second},
        {{scale.first, scale.second}, {ratio.first, ratio.second}, static_cast<Interpolation>(filter)})};
  });
  m.def("random_horizontal_flip", [](double p) { return AnyTransform{RandomHorizontalFlip(p)}; });
  m.def("random_vertical_flip", [](double p) { return AnyTransform{RandomVerticalFlip(p)}; });
  m.def("to_tensor", [] { return AnyTransform{ToTensor()}; });
  m.def("normalize", [](const std::vector<double>& mean, const std::vector<double>& deviation) {
    return AnyTransform{Normalize(mean, deviation)};
  });
}

void bind_datasets(nb::module_& m) {
  nb::class_<AnyDataset>(m, "Dataset")
      .def("size", [](const AnyDataset& self) { return self.dataset->size(); })
      .def(
          "get",
          [](const AnyDataset& self, std::int64_t index) {
            const Example example = self.dataset->get(index);
            return Pair(example.input, example.target);
          },
          Waits());
  m.def("python_dataset", [](const nb::object& size, const nb::object& get) { return make<PythonDataset>(size, get); });
  m.def("tensor_dataset",
        [](const Tensor& inputs, const Tensor& targets) { return make<TensorDataset>(inputs, targets); });
  m.def("subset", [](const AnyDataset& whole, const std::vector<std::int64_t>& indices) {
    return make<Subset>(whole.dataset, indices);
  });
  m.def(
      "record_dataset",
      [](const Path& path, const AnyTransform& transform) {
        return make<RecordDataset>(path, RecordDatasetOptions{transform.transform});
      },
      Waits());
  // Names go as bytes, since a folder's need not be UTF-8.
  m.def("image_folder",
        [](const Path& root, const AnyTransform& transform, int mode, const std::vector<nb::bytes>& names) {
          ImageFolderOptions options{transform.transform, static_cast<ImageMode>(mode)};
          for (const nb::bytes& name : names) options.classes.emplace_back(name.c_str(), name.size());
          const WithoutGil waiting;
          return make<ImageFolder>(root, std::move(options));
        });
  m.def("classes", [](const AnyDataset& folder) {
    nb::list names;
    for (const std::string& name : dynamic_cast<const ImageFolder&>(*folder.dataset).classes())
      names.append(nb::bytes(name.data(), name.size()));
    return names;
  });
  m.def("samples", [](const AnyDataset& folder) {
    nb::list samples;
    for (const auto& [path, label] : dynamic_cast<const ImageFolder&>(*folder.dataset).samples())
      samples.append(nb::make_tuple(path, label));
    return samples;
  });
}

void bind_loader(nb::module_& m) {
  nb::class_<DataLoader>(m, "DataLoader")
      .def(
          "__init__",
          [](DataLoader* self, const AnyDataset& dataset, std::int64_t batch_size, bool shuffle, bool drop_last,
             std::optional<Device> device, std::optional<std::uint64_t> seed, int workers, int prefetch, int shards,
             int shard) {
            new (self) DataLoader(dataset.dataset,
                                  {batch_size, shuffle, drop_last, device, seed, workers, prefetch, shards, shard});
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(),
          nb::arg(), nb::arg())
      .def("size", &DataLoader::size)
      .def("state",
           [](const DataLoader& loader) {
             const LoaderState state = loader.state();
             return nb::make_tuple(state.seed, state.epoch, state.batch, state.order.batch_size, state.order.examples,
                                   int{state.order.shuffle});
           })
      .def("resume", [](DataLoader& loader, std::uint64_t seed, std::int64_t epoch, std::int64_t batch,
                        std::int64_t batch_size, std::int64_t examples,
                        int shuffle) { loader.resume({seed, epoch, batch, {batch_size, examples, shuffle != 0}}); });
  nb::class_<Epoch>(m, "Epoch")
      .def(nb::init<DataLoader&>())
      .def("close", &Epoch::close)
      .def(
          "next",
          [](Epoch& epoch) -> std::optional<Pair> {
            if (epoch.position == DataLoader::end()) return std::nullopt;
            const Batch batch = *epoch.position;
            ++epoch.position;
            return Pair(batch.inputs, batch.targets);
          },
          Waits());
}

void bind_files(nb::module_& m) {
  nb::class_<SharedWriter>(m, "RecordWriter")
      .def(nb::init<const Path&>())
      .def(
          "append",
          [](SharedWriter& self, const Tensor& input, const Tensor& target) {
            const std::scoped_lock lock(self.mutex);
            self.writer.append(input, target);
          },
          Waits())
      .def(
          "finish",
          [](SharedWriter& self) {
            const std::scoped_lock lock(self.mutex);
            self.writer.finish();
          },
          Waits())
      .def(
          "discard",
          [](SharedWriter& self) {
            const std::scoped_lock lock(self.mutex);
            const RecordWriter dropped = std::move(self.writer);
          },
          Waits());
  m.def(
      "read_image",
      [](const Path& path, int mode, bool upright) {
        return read_image(path, {static_cast<ImageMode>(mode), upright});
      },
      Waits());
  m.def("inspect_file", [](const Path& path) {
    std::string description;
    {
      const WithoutGil waiting;
      description = inspect_file(path);
    }
    return nb::bytes(description.data(), description.size());
  });
}

}  // namespace

void bind_data(nb::module_& parent) {
  nb::module_ m = parent.def_submodule("data");
  bind_worker_calls();
  bind_transforms(m);
  bind_datasets(m);
  bind_loader(m);
  bind_files(m);
}
