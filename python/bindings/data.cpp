// Datasets, transforms and the loader. Built-in ones run on the workers without the GIL.
#include <nanobind/stl/filesystem.h>

#include <frit/data/image_folder.hpp>
#include <frit/data/records.hpp>
#include <frit/inspect.hpp>
#include <frit/ops/creation.hpp>
#include <mutex>

#include "batches.hpp"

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

template <class Result>
std::function<Result()> python_call(nb::object function) {
  return [held = WorkerObject(std::move(function))] {
    Result result{};
    held.use([&](nb::handle call) { result = nb::cast<Result>(call()); });
    return result;
  };
}

Batch call_collate(const WorkerObject& function, const std::vector<Example>& examples) {
  Batch batch;
  function.use([&](nb::handle collate) {
    nb::list list;
    for (const Example& example : examples) list.append(packed(example));
    batch = unpacked<Batch>(collate(list));
  });
  return batch;
}

class PythonDataset final : public Dataset {
 public:
  PythonDataset(nb::object size, nb::object get, nb::object collate)
      : size_(python_call<std::int64_t>(std::move(size))), get_(std::move(get)), collate_(std::move(collate)) {}

  [[nodiscard]] std::int64_t size() const override { return size_(); }

  [[nodiscard]] Example get(std::int64_t index) const override {
    Example example;
    get_.use([&](nb::handle get) { example = unpacked<Example>(get(index)); });
    return example;
  }

  [[nodiscard]] Batch collate_extras(const std::vector<Example>& examples) const override {
    return call_collate(collate_, examples);
  }

 private:
  std::function<std::int64_t()> size_;
  WorkerObject get_;
  WorkerObject collate_;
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
  m.def("python_dataset", [](const nb::object& size, const nb::object& get, const nb::object& collate) {
    return make<PythonDataset>(size, get, collate);
  });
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

void bind_samplers(nb::module_& m) {
  nb::class_<Sampler>(m, "Sampler").def("draw", [](const Sampler& self) { return self.draw(); });
  m.def("random_sampler", [](std::int64_t examples, bool replacement, std::int64_t count) -> Sampler {
    return RandomSampler(examples, {replacement, count});
  });
  m.def("weighted_sampler", [](std::vector<double> weights, std::int64_t count, bool replacement) -> Sampler {
    return WeightedRandomSampler(std::move(weights), count, replacement);
  });
  m.def(
      "random_split",
      [](std::int64_t examples, const std::vector<double>& lengths, std::optional<std::uint64_t> seed) {
        const Tensor rows = zeros({examples, 0}, {.device = Device()});  // Only their number matters.
        std::vector<IndexList> parts;
        for (const Subset& part : random_split(TensorDataset(rows, rows), lengths, seed))
          parts.push_back(part.indices());
        return parts;
      },
      nb::arg(), nb::arg(), nb::arg().none());
}

void bind_loader(nb::module_& m) {
  using Functions = std::optional<std::pair<nb::object, nb::object>>;  // A sampler's size and draw.
  m.def(
      "pad_sequence",
      [](const std::vector<Tensor>& sequences, bool batch_first, Scalar value, bool left) {
        return pad_sequence(sequences, {batch_first, value, left});
      },
      Waits());
  nb::class_<DataLoader>(m, "DataLoader")
      .def(
          "__init__",
          [](DataLoader* self, const AnyDataset& dataset, std::int64_t batch_size, bool shuffle, bool drop_last,
             std::optional<Device> device, std::optional<std::uint64_t> seed, int workers, int prefetch, int shards,
             int shard, const Functions& sampler, const Functions& batch_sampler, const nb::object& collate) {
            DataLoaderOptions options{batch_size, shuffle, drop_last, device, seed, workers, prefetch, shards, shard};
            if (sampler)
              options.sampler = {python_call<std::int64_t>(sampler->first), python_call<IndexList>(sampler->second)};
            if (batch_sampler) {
              options.batch_sampler = {python_call<std::int64_t>(batch_sampler->first),
                                       python_call<std::vector<IndexList>>(batch_sampler->second)};
            }
            if (!collate.is_none()) options.collate = std::bind_front(call_collate, WorkerObject(collate));
            new (self) DataLoader(dataset.dataset, options);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(),
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("size", &DataLoader::size)
      .def("state",
           [](const DataLoader& loader) {
             const LoaderState state = loader.state();
             return nb::make_tuple(state.seed, state.epoch, state.batch, state.order.batch_size, state.order.examples,
                                   int{state.order.shuffle}, state.order.checksum);
           })
      .def("resume", [](DataLoader& loader, std::uint64_t seed, std::int64_t epoch, std::int64_t batch,
                        std::int64_t batch_size, std::int64_t examples, int shuffle, std::int64_t checksum) {
        loader.resume({seed, epoch, batch, {batch_size, examples, shuffle != 0, checksum}});
      });
  nb::class_<Epoch>(m, "Epoch")
      .def(nb::init<DataLoader&>())
      .def("close", &Epoch::close)
      .def("next", [](Epoch& epoch) -> std::optional<nb::tuple> {
        if (epoch.position == DataLoader::end()) return std::nullopt;
        Batch batch;
        {
          const WithoutGil waiting;
          batch = *epoch.position;
          ++epoch.position;
        }
        return packed(batch);
      });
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
  bind_samplers(m);
  bind_loader(m);
  bind_files(m);
}
