// These also run under ThreadSanitizer.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <frit/data/image_folder.hpp>
#include <frit/data/records.hpp>
#include <frit/error.hpp>
#include <frit/ops.hpp>
#include <frit/random.hpp>
#include <random>
#include <thread>

using namespace frit;
using namespace frit::data;

namespace {

namespace fs = std::filesystem;

struct Calls final : Dataset {
  Calls(std::int64_t examples, std::function<Example(std::int64_t)> function)
      : count(examples), load(std::move(function)) {}

  [[nodiscard]] std::int64_t size() const override { return count; }
  [[nodiscard]] Example get(std::int64_t index) const override { return load(index); }

  std::int64_t count;
  std::function<Example(std::int64_t)> load;
};

Example numbered(std::int64_t index) { return {asarray({index}), asarray({index})}; }

std::vector<float> one_epoch(DataLoader& loader) {
  std::vector<float> all;
  for (auto [inputs, targets] : loader) {
    for (const Tensor& part : {inputs, targets}) std::ranges::copy(part.to_vector<float>(), std::back_inserter(all));
  }
  return all;
}

template <class Kind>
void expect_same_with_any_workers(const Kind& dataset) {
  DataLoader alone(dataset, {.batch_size = 5, .shuffle = true, .seed = 3});
  const std::vector<float> first = one_epoch(alone);
  const std::vector<float> second = one_epoch(alone);
  EXPECT_NE(first, second);
  for (const int workers : {1, 3, 8}) {
    DataLoader loader(dataset,
                      {.batch_size = 5, .shuffle = true, .seed = 3, .num_workers = workers, .prefetch = workers});
    EXPECT_EQ(one_epoch(loader), first);
    EXPECT_EQ(one_epoch(loader), second);
  }
}

class DataFiles : public testing::Test {
 protected:
  DataFiles() { fs::create_directories(folder); }
  ~DataFiles() override { fs::remove_all(folder); }

  const fs::path folder = fs::temp_directory_path() / ("frit-data-" + std::to_string(std::random_device()()));
};

TEST(Loader, WorkersChangeNothing) {
  const Tensor shared = arange(4.0) * 2;
  expect_same_with_any_workers(
      Calls(103, [&](std::int64_t index) { return Example{rand({4}) + shared, asarray({index})}; }));
  expect_same_with_any_workers(Subset(TensorDataset(randn({9, 2}), arange(9)), {8, 1, 2, 4, 5, 7}));
}

TEST(Loader, StateCountsWhatTheCallerHasReceived) {
  DataLoader loader(Calls(6, numbered), {.batch_size = 2, .seed = 7, .num_workers = 2});
  auto position = loader.begin();
  EXPECT_EQ(loader.state(), (LoaderState{7, 0, 0}));
  EXPECT_TRUE((*position).inputs.is((*position).inputs));
  EXPECT_EQ(loader.state(), (LoaderState{7, 0, 1}));
  ++position;
  ++position;
  EXPECT_EQ((*position).inputs.to_vector<int>(), (std::vector{4, 5}));
  EXPECT_EQ(loader.state(), (LoaderState{7, 1, 0}));
  EXPECT_THROW(*++position, IndexError);

  loader.resume({9, 4, 2});
  EXPECT_EQ(one_epoch(loader), (std::vector<float>{4, 5, 4, 5}));
  EXPECT_EQ(loader.state(), (LoaderState{9, 5, 0}));
}

TEST(Loader, NoWorkerOutlivesABreak) {
  std::atomic<int> running = 0;
  const Calls dataset(1000, [&](std::int64_t index) {
    ++running;
    std::this_thread::yield();
    --running;
    return numbered(index);
  });
  for (int round = 0; round < 100; ++round) {
    int left = round % 7;
    for (auto [inputs, targets] : DataLoader(dataset, {.batch_size = 3, .num_workers = 4})) {
      if (left-- == 0) break;
    }
    EXPECT_EQ(running, 0);
  }
}

TEST(Loader, AnExceptionReachesTheCallerAndTheEpochCanGoOn) {
  const auto load = [](std::int64_t index) {
    if (index == 5 || index == 6) throw std::out_of_range(std::to_string(index));
    return numbered(index);
  };
  DataLoader loader(Calls(10, load), {.batch_size = 4, .num_workers = 4});
  std::string seen;
  for (auto position = loader.begin(); position != DataLoader::end(); ++position) {
    try {
      seen += std::to_string((*position).inputs.size(0)) + " ";
    } catch (const std::out_of_range& error) {
      seen += std::string("error ") + error.what() + " ";
    }
  }
  EXPECT_EQ(seen, "4 error 5 2 ");
}

TEST(Loader, CollatesRaggedExamplesInASamplersOrder) {
  const Calls ragged(6, [](std::int64_t i) { return Example{full({i}, 1.0), {}, std::to_string(i)}; });
  const auto collate = [](const std::vector<Example>& examples) {
    std::vector<Tensor> sequences;
    std::string names;
    for (const Example& example : examples) {
      sequences.push_back(example.input);
      names += std::any_cast<std::string>(example.extra);
    }
    return Batch{pad_sequence(sequences, {.batch_first = true}), {}, names};
  };
  const auto epoch = [&](int workers) {
    const BatchSampler sampler(SubsetRandomSampler({1, 2, 3, 4, 5}), 2);
    DataLoader loader(ragged, {.seed = 1, .num_workers = workers, .batch_sampler = sampler, .collate = collate});
    EXPECT_EQ(loader.size(), 3);
    std::string seen;
    for (const Batch& batch : loader) {
      for (const float length : sum(batch.inputs, 1).to_vector<float>()) seen += std::to_string(std::lround(length));
      EXPECT_TRUE(seen.ends_with(std::any_cast<std::string>(batch.extra)));
    }
    return seen;
  };
  EXPECT_TRUE(std::ranges::is_permutation(epoch(0), std::string("12345")));
  EXPECT_EQ(epoch(3), epoch(0));
  EXPECT_THROW(*DataLoader(ragged).begin(), ValueError);
}

TEST(Loader, SplitsAndSamplesInOrder) {
  const std::vector<Subset> parts = random_split(Calls(10, numbered), {0.75, 0.25}, 1);
  EXPECT_EQ(parts[0].size(), 8);
  DataLoader loader(parts[1], {.batch_size = 2, .sampler = SequentialSampler(2)});
  const auto [inputs, targets] = *loader.begin();
  EXPECT_EQ(inputs.to_vector<std::int64_t>(), parts[1].indices());
}

TEST_F(DataFiles, RecordsFeedWorkers) {
  RecordWriter writer(folder / "a.rrec");
  for (int i = 0; i < 31; ++i) writer.append(randint(0, 256, {3, 9 + i, 11}, {uint8}), asarray({i}));
  EXPECT_FALSE(fs::exists(folder / "a.rrec"));
  writer.finish();
  const Compose transform{RandomCrop(9, {.padding = 1}), Resize(4), RandomVerticalFlip(), ToTensor()};
  expect_same_with_any_workers(RecordDataset(folder / "a.rrec", {.transform = transform}));
}

TEST_F(DataFiles, PhotosFeedWorkers) {
  for (const fs::path sample : {FRIT_TEST_IMAGES "/turned.jpg", FRIT_TEST_IMAGES "/palette.png"}) {
    fs::create_directory(folder / sample.stem());
    for (int i = 0; i < 9; ++i) fs::copy(sample, folder / sample.stem() / (std::to_string(i) + ".jpg"));
  }
  const Compose transform{RandomResizedCrop(7), RandomHorizontalFlip(), Normalize({0.5}, {0.25})};
  const ImageFolder photos(folder, {.transform = transform});
  EXPECT_EQ(photos.classes(), (std::vector<std::string>{"palette", "turned"}));
  expect_same_with_any_workers(photos);

  for (const auto& [path, label] : photos.samples()) fs::resize_file(path, fs::file_size(path) * 3 / 4);
  DataLoader loader(photos, {.num_workers = 3, .prefetch = 18});
  for (auto position = loader.begin(); position != DataLoader::end(); ++position) EXPECT_THROW(*position, FileError);
}

}  // namespace
