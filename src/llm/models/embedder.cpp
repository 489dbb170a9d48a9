#include <array>

#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "core/utf8.hpp"
#include "frit/ops.hpp"
#include "llm/folder.hpp"
#include "llm/models/architectures.hpp"
#include "llm/models/load.hpp"
#include "llm/models/text_batches.hpp"
#include "llm/tokenizer/unicode.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::models {
namespace {

namespace fs = std::filesystem;

// From states [rows, length, width] and a mask [rows, length, 1] of ones that padding follows, to [rows, width].
using Pooling = Tensor (*)(const Tensor& states, const Tensor& mask);

Tensor total(const Tensor& weights) { return maximum(sum(weights, 1), 1e-9); }
Tensor mean_by(const Tensor& states, const Tensor& weights) { return sum(states * weights, 1) / total(weights); }
Tensor ranks(const Tensor& mask) { return expand_dims(arange(1, mask.size(1) + 1, 1, {float32, mask.device()}), 1); }

struct PoolingMode {
  std::string_view name;  // In the list `pooling_mode`.
  const char* flag;       // In files without that list, whose embeddings are joined in this order.
  Pooling pool;
};

constexpr std::array<PoolingMode, 6> pooling_modes{{
    {"cls", "pooling_mode_cls_token", [](const Tensor& states, const Tensor&) { return states[{Slice{}, 0}]; }},
    {"max", "pooling_mode_max_tokens",
     [](const Tensor& states, const Tensor& mask) { return max(where(mask > 0, states, -1e9), 1); }},
    {"mean", "pooling_mode_mean_tokens", mean_by},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens",
     [](const Tensor& states, const Tensor& mask) { return sum(states * mask, 1) / sqrt(total(mask)); }},
    {"weightedmean", "pooling_mode_weightedmean_tokens",
     [](const Tensor& states, const Tensor& mask) { return mean_by(states, mask * ranks(mask)); }},
    {"lasttoken", "pooling_mode_lasttoken",
     [](const Tensor& states, const Tensor& mask) {
       return sum(where(ranks(mask) == sum(mask, 1, {.keepdims = true}), states, 0), 1);
     }},
}};

std::vector<Pooling> poolings_in(const Config& config) {
  std::vector<Pooling> found;
  for (const std::string& name : config.strings("pooling_mode")) {
    const auto mode = std::ranges::find(pooling_modes, name, &PoolingMode::name);
    if (mode == pooling_modes.end()) config.refuse("pooling_mode");
    found.push_back(mode->pool);
  }
  if (!found.empty()) return found;
  for (const PoolingMode& mode : pooling_modes) {
    if (config.flag(mode.flag, mode.name == "mean")) found.push_back(mode.pool);
  }
  if (found.empty()) config.refuse("pooling_mode_mean_tokens", "one pooling mode must be true");
  return found;
}

// What sentence-transformers' files ask for.
struct Recipe {
  explicit Recipe(const fs::path& folder) {
    const Config transformer = Config::if_present(folder / "sentence_bert_config.json");
    if (transformer.has("max_seq_length")) max_length = transformer.integer("max_seq_length", 0);
    lowers = transformer.flag("do_lower_case");
    for (const char* name : {"model_args", "tokenizer_args", "config_args"}) transformer.refuse_if_set(name);

    const Config general = Config::if_present(folder / "config_sentence_transformers.json");
    general.refuse_if_set("truncate_dim");
    if (general.has("default_prompt_name"))
      prompt = general.part("prompts").string(general.string("default_prompt_name").c_str());

    const std::vector<SentenceModule> modules = read_sentence_modules(folder);
    const std::string source = llm::quoted_path(folder / "modules.json");
    for (std::size_t i = 0; i < modules.size(); ++i) {
      if (modules[i].type != (i == 0 ? "Transformer" : i == 1 ? "Pooling" : "Normalize"))
        fail<FileError>(source, ": module ", i, " is '", without_controls(modules[i].type),
                        "'; frit has only a Transformer, followed by Pooling and Normalize");
    }
    if (modules.empty()) return;
    if (modules.size() == 1) fail<FileError>(source, " has no Pooling module");
    if (!modules[0].path.empty()) fail<FileError>(source, ": the Transformer must lie in the model's own folder");
    const Config pooling(folder / utf8_path(modules[1].path) / "config.json");
    poolings = poolings_in(pooling);
    if (!prompt.empty() && !pooling.flag("include_prompt", true)) pooling.refuse("include_prompt");
    normalizes = modules.size() > 2;
  }

  [[nodiscard]] std::vector<std::string> prepared(std::vector<std::string> texts, const std::string& start) const {
    for (std::size_t i = 0; i < texts.size(); ++i) {
      std::string& one = texts[i];
      llm::check_utf8(text("embed: text ", i), one);
      one.insert(0, start);
      one.erase(llm::skip_spaces_back(one, one.size(), llm::Spaces::Python));
      one.erase(0, llm::skip_spaces(one, 0, llm::Spaces::Python));
      if (lowers) one = llm::lowercase(one);
    }
    return texts;
  }

  [[nodiscard]] Tensor finish(const Output& output, const Tensor& mask) const {
    const Tensor states = output.last_hidden_state.to(float32), weights = expand_dims(mask, -1).to(float32);
    Tensors pooled;
    for (const Pooling pool : poolings) pooled.push_back(pool(states, weights));
    const Tensor joined = concat(pooled, 1);
    return normalizes ? normalize(joined) : joined;
  }

  std::optional<std::int64_t> max_length;
  bool lowers = false;
  std::string prompt;
  std::vector<Pooling> poolings{mean_by};
  bool normalizes = false;
};

// Another program may have filled the cache without this file, and a guess at the pooling would give wrong embeddings.
void check_modules_are_known(const std::string& name, const fs::path& folder, hub::DownloadOptions options) {
  if (folder == utf8_path(name)) return;
  options.revision = utf8_name(folder.filename());
  options.local_files_only = true;
  try {
    hub::download(name, "modules.json", options);
  } catch (const hub::NotCached&) {
    fail<FileError>("Embedder: the cache does not show whether ", name,
                    " has a modules.json, which names its pooling; load it once with the Hub in reach");
  } catch (const hub::MissingFile&) {
    return;  // It is known to have none.
  }
}

}  // namespace

struct Embedder::Parts {
  Parts(std::string given_name, const ModelFiles& files, const LoadOptions& options)
      : name(std::move(given_name)),
        recipe(llm::is_file(files.tokenizer / "modules.json") ? files.tokenizer : files.base),
        batches(files, options, recipe.max_length) {
    const Tensor token = zeros({1, 1}, {int64, options.device});
    dimension = batches.model()({token}).last_hidden_state.size(-1) * std::ssize(recipe.poolings);  // It never runs.
  }

  [[nodiscard]] std::vector<llm::Encoding> encode(const std::vector<std::string>& texts,
                                                  const std::vector<std::string>& pairs) const {
    return batches.encode(recipe.prepared(texts, recipe.prompt), recipe.prepared(pairs, ""));
  }

  [[nodiscard]] Tensor run(const std::vector<llm::Encoding>& rows, const TextOptions& options) const {
    return batches.run(rows, options.on_batch, dimension,
                       [&](const Output& output, const Tensor& mask) { return recipe.finish(output, mask); });
  }

  std::string name;
  Recipe recipe;
  TextBatches batches;
  std::int64_t dimension;
};

Embedder::Embedder(const std::string& name, const LoadOptions& options) {
  if (options.architecture || options.num_labels)
    fail<ValueError>("Embedder: it always loads the base model, so it takes neither architecture nor num_labels");
  LoadOptions of_base = options;
  of_base.architecture = "AutoModel";
  const ModelFiles files(name, of_base);
  require_kind(files.config(), Kind::Text);
  check_modules_are_known(files.base_name, files.base, files.download);
  parts_ = std::make_shared<const Parts>(name, files, of_base);
}

const std::string& Embedder::name() const { return parts_->name; }
std::int64_t Embedder::dimension() const { return parts_->dimension; }
std::int64_t Embedder::max_length() const { return parts_->batches.max_length(); }

Tensor Embedder::embed(const std::vector<std::string>& texts, const TextOptions& options) const {
  return parts_->run(parts_->encode(texts, options.text_pairs), options);
}

std::vector<llm::Tokens> Embedder::tokenize(const std::vector<std::string>& texts) const {
  std::vector<llm::Tokens> rows;
  for (llm::Encoding& row : parts_->encode(texts, {})) rows.push_back(std::move(row.ids));
  return rows;
}

Tensor Embedder::embed_tokens(const std::vector<llm::Tokens>& rows, const TextOptions& options) const {
  if (!options.text_pairs.empty()) fail<ValueError>("embed_tokens: rows of tokens take no text_pairs");
  const std::int64_t vocabulary = parts_->batches.tokenizer().vocab_size();
  std::vector<llm::Encoding> encodings;
  for (const llm::Tokens& ids : rows) {
    if (ids.empty() || std::ssize(ids) > max_length())
      fail<ValueError>("embed_tokens: row ", encodings.size(), " has ", ids.size(),
                       " tokens, but the model takes from 1 to ", max_length());
    for (const llm::Token id : ids) {
      if (id < 0 || id >= vocabulary)
        fail<ValueError>("embed_tokens: row ", encodings.size(), " has token ", id, ", but this model's are from 0 to ",
                         vocabulary - 1);
    }
    encodings.push_back({ids, {}});
  }
  return parts_->run(encodings, options);
}

}  // namespace frit::models
