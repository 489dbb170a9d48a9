// `frit.models`. No architecture has a binding of its own: a model becomes a tree of Python modules, and each call of a
// model or block in that tree borrows a C++ twin without weights, whose children call the Python children.
#include <frit/models/layers.hpp>
#include <frit/models/text.hpp>
#include <frit/nn/layers.hpp>

#include "../bound_layer.hpp"
#include "shared.hpp"

using namespace frit;
using namespace frit::models;
using frit::detail::AnyReference;

namespace {

template <class Struct>
using Field = std::pair<const char*, Tensor Struct::*>;

constexpr Field<Inputs> input_fields[]{{"input_ids", &Inputs::input_ids},
                                       {"attention_mask", &Inputs::attention_mask},
                                       {"token_type_ids", &Inputs::token_type_ids},
                                       {"position_ids", &Inputs::position_ids},
                                       {"labels", &Inputs::labels},
                                       {"start_positions", &Inputs::start_positions},
                                       {"end_positions", &Inputs::end_positions},
                                       {"pixel_values", &Inputs::pixel_values},
                                       {"input_features", &Inputs::input_features},
                                       {"decoder_input_ids", &Inputs::decoder_input_ids},
                                       {"decoder_attention_mask", &Inputs::decoder_attention_mask},
                                       {"encoder_hidden_states", &Inputs::encoder_hidden_states},
                                       {"encoder_attention_mask", &Inputs::encoder_attention_mask}};
constexpr Field<Output> output_fields[]{{"loss", &Output::loss},
                                        {"logits", &Output::logits},
                                        {"start_logits", &Output::start_logits},
                                        {"end_logits", &Output::end_logits},
                                        {"last_hidden_state", &Output::last_hidden_state},
                                        {"pooler_output", &Output::pooler_output},
                                        {"encoder_last_hidden_state", &Output::encoder_last_hidden_state},
                                        {"logits_per_image", &Output::logits_per_image},
                                        {"logits_per_text", &Output::logits_per_text},
                                        {"text_embeds", &Output::text_embeds},
                                        {"image_embeds", &Output::image_embeds}};

using NamedTensors = nb::typed<nb::dict, std::string, TensorHandle>;

// A decoder's `Inputs::context` on its way through Python's layers.
struct LayerContext {
  decltype(Inputs::context) pointer;
};

// Whether it is written for this component, and is no layer of `nn`.
bool is_part(nn::Module& module) {
  return dynamic_cast<Block*>(&module) != nullptr || dynamic_cast<Model*>(&module) != nullptr;
}

// Calls functions with a module's own members.
class Members final : public nn::MemberVisitor {
 public:
  std::function<void(std::string_view, Parameter&, bool is_buffer)> on_variable = [](auto, auto&, bool) {};
  std::function<void(std::string_view, nn::Module&)> on_child;

  void visit(std::string_view name, Parameter& parameter) override { on_variable(name, parameter, false); }
  void visit(std::string_view name, nn::Buffer& buffer) override { on_variable(name, buffer, true); }
  void visit(std::string_view name, nn::Module& child) override { on_child(name, child); }
};

// Makes and keeps the twins of one model's parts. The GIL guards it.
class Twins {
 public:
  explicit Twins(std::string config) : config_(std::move(config)) {}
  Twins(const Twins&) = delete;
  Twins& operator=(const Twins&) = delete;
  ~Twins() = default;

  [[nodiscard]] const std::string& config() const { return config_; }

  // Nobody else has the twin of the part at `path` until the result is destroyed.
  std::shared_ptr<nn::Module> borrow(const std::string& path) {
    std::vector<nn::Module*>& idle = idle_[path];
    if (idle.empty()) {
      // On a thread of its own, so that the caller's trace, checkpoint and random sequence see nothing of it.
      std::async(std::launch::async, frit::detail::rehearse, [this] {
        Emptier emptier(true);
        models_.emplace_back(models::create(config_))->visit_members(emptier);
      }).get();
      add("", *models_.back());
      if (idle.empty()) throw ValueError("the model has no part '" + path + "'");
    }
    nn::Module* const taken = idle.back();
    idle.pop_back();
    return {taken, [&idle](nn::Module* twin) {
              Emptier emptier(false);
              twin->visit_members(emptier);
              idle.push_back(twin);
            }};
  }

 private:
  void add(const std::string& path, nn::Module& part) {
    idle_[path].push_back(&part);
    Members members;
    members.on_child = [&](std::string_view name, nn::Module& child) {
      if (is_part(child)) add(path + "." + std::string(name), child);
    };
    part.visit_members(members);
  }

  std::string config_;
  std::vector<std::unique_ptr<Model>> models_;
  std::map<std::string, std::vector<nn::Module*>> idle_;
};

// Follows the dots of `name` through groups, which it adds if need be, and leaves the last word in it.
ModuleOutline& holder_of(ModuleOutline& outline, std::string_view& name) {
  const std::size_t dot = name.find('.');
  if (dot == std::string_view::npos) return outline;
  const std::string first(name.substr(0, dot));
  name.remove_prefix(dot + 1);
  const auto found = std::ranges::find(outline.children, first, &ModuleOutline::name);
  if (found != outline.children.end()) return holder_of(*found, name);
  outline.children.push_back({.name = first, .kind = "Group"});
  return holder_of(outline.children.back(), name);
}

ModuleOutline outline_of(nn::Module& module, const std::string& path, const nb::object& twins) {
  if (auto* const embedding = dynamic_cast<QuantizedEmbedding*>(&module)) {
    ModuleOutline outline{.kind = "QuantizedEmbedding"};
    outline.settings["dtype"] = embedding->dtype;
    outline.children.emplace_back(outline_of(embedding->table, path, twins)).name = "table";
    return outline;
  }
  if (!is_part(module)) {
    const nb::object layer = nb::cast(&module, nb::rv_policy::reference);
    return nb::cast<ModuleOutline>(nb::module_::import_("frit._core").attr("outline_of")(layer));
  }
  ModuleOutline outline{.kind = dynamic_cast<Stack*>(&module) != nullptr ? "ModuleList" : "Block"};
  if (const auto* const model = dynamic_cast<Model*>(&module)) {
    outline.kind = model->architecture();
    outline.settings["max_length"] = model->max_length();
    outline.settings["main_input_name"] = std::string(model->main_input_name());
    nb::module_::import_("frit._models").attr("model_class")(outline.kind);  // It registers the class.
  }
  if (outline.kind != "ModuleList") {
    outline.settings["_twins"] = twins;
    outline.settings["_path"] = path;
  }
  Members members;
  members.on_variable = [&](std::string_view name, Parameter& variable, bool is_buffer) {
    ModuleOutline& holder = holder_of(outline, name);
    (is_buffer ? holder.buffers : holder.parameters)
        .emplace_back(name, variable.defined() ? std::optional(variable) : std::nullopt);
  };
  members.on_child = [&](std::string_view name, nn::Module& child) {
    ModuleOutline inner = outline_of(child, path + "." + std::string(name), twins);
    ModuleOutline& holder = holder_of(outline, name);
    inner.name = name;
    holder.children.push_back(std::move(inner));
  };
  module.visit_members(members);
  return outline;
}

// Gives each variable that has an earlier name the entry (its name, that name).
void find_ties(const ModuleOutline& outline, const std::string& path, NamedParameters& seen, nb::dict& ties) {
  for (const ModuleOutline::Variables* variables : {&outline.parameters, &outline.buffers}) {
    for (const auto& [name, variable] : *variables) {
      if (!variable) continue;
      const auto first = std::ranges::find_if(seen, [&](const auto& earlier) { return earlier.second.is(*variable); });
      if (first != seen.end()) ties[(path + name).c_str()] = first->first;
      seen.emplace_back(path + name, *variable);
    }
  }
  for (const ModuleOutline& child : outline.children) find_ties(child, path + child.name + ".", seen, ties);
}

// One call of a twin on behalf of the Python module `self`.
class PartCall final : nn::MemberVisitor {
 public:
  explicit PartCall(nb::handle self)
      : self_(self),
        twins_(self.attr("_twins")),
        twin_(nb::cast<Twins&>(twins_).borrow(nb::cast<std::string>(self.attr("_path")))),
        call_(self) {
    Access::training(*twin_) = nb::cast<bool>(nb::bool_(self.attr("training")));
    twin_->visit_members(*this);
  }

  TensorHandle run_block(const TensorHandle& x, const nb::dict& named) {
    return call_.output(dynamic_cast<Block&>(*twin_).forward(call_.input(x), inputs_of(named)));
  }

  nb::dict run_model(const nb::dict& named) {
    return dict_of(dynamic_cast<Model&>(*twin_).forward(inputs_of(named)), output_fields);
  }

 private:
  using Access = frit::detail::Binding<nn::Module>;

  Tensor tensor_of(const nb::object& value) {
    return value.is_none() ? Tensor() : call_.input(nb::borrow<TensorHandle>(value));
  }

  Inputs inputs_of(const nb::dict& named) {
    Inputs inputs;
    for (const auto [key, value] : named) {
      const auto name = nb::cast<std::string>(key);
      if (name == "return_loss") {
        inputs.return_loss = nb::cast<bool>(nb::bool_(value));
        continue;
      }
      if (nb::isinstance<LayerContext>(value)) {
        inputs.context = nb::cast<LayerContext>(value).pointer;
        continue;
      }
      const auto* const field = std::ranges::find(input_fields, name, &Field<Inputs>::first);
      if (field == std::end(input_fields)) throw nb::type_error(("the model has no argument '" + name + "'").c_str());
      inputs.*field->second = tensor_of(nb::borrow(value));
    }
    return inputs;
  }

  template <class Struct, class Fields>
  nb::dict dict_of(const Struct& tensors, const Fields& fields) {
    const nb::dict named;
    for (const auto& [name, field] : fields) {
      if ((tensors.*field).defined()) named[name] = call_.output(tensors.*field);
    }
    return named;
  }

  // The call for the group that holds a member. It leaves the last word in `name`.
  ModuleCall& holder_of(std::string_view& name) {
    nb::object holder = nb::borrow(self_);
    for (std::size_t dot = name.find('.'); dot != std::string_view::npos; dot = name.find('.')) {
      holder = ModuleCall(holder).attribute(name.substr(0, dot));
      name.remove_prefix(dot + 1);
    }
    return calls_of_groups_.emplace_back(groups_.emplace_back(holder));
  }

  void visit(std::string_view name, Parameter& parameter) override {
    ModuleCall& holder = holder_of(name);
    holder.visit(name, parameter);
  }
  void visit(std::string_view name, nn::Buffer& buffer) override {
    ModuleCall& holder = holder_of(name);
    holder.visit(name, buffer);
  }
  void visit(std::string_view name, nn::Module& child) override {
    ModuleCall& holder = holder_of(name);
    const nb::handle member = groups_.emplace_back(holder.attribute(name));
    if (auto* const dropout = dynamic_cast<nn::Dropout*>(&child)) {  // Attention reads it, and does not call it.
      dropout->p = nb::cast<double>(nb::getattr(member, "p", nb::float_(0)));
      Access::training(child) = nb::cast<bool>(nb::bool_(member.attr("training")));
    }
    if (auto* const experts = dynamic_cast<quant::QuantizedLinear*>(&child))  // They too are read, and not called.
      *experts = quant::QuantizedLinear(nb::cast<quant::QuantizedMatrix>(member.attr("weight").attr("_value")));
    if (!is_part(child) || dynamic_cast<SimpleBlock*>(&child) != nullptr) return holder.visit(name, child);
    const bool is_stack = dynamic_cast<Stack*>(&child) != nullptr;
    Access::delegate(child) = [this, member, is_stack](std::span<const AnyReference> arguments, AnyReference result) {
      const Inputs& inputs = *arguments.back().as<Inputs>();
      const nb::dict named = dict_of(inputs, input_fields);
      if (inputs.context) named["context"] = LayerContext{inputs.context};
      if (auto* const output = result.as<std::optional<Output>>()) {
        const nb::object found = member(**named);
        Output& fields = output->emplace();
        for (const auto& [key, field] : output_fields) fields.*field = tensor_of(found.attr(key));
        return;
      }
      nb::object x = call_.output(*arguments.front().as<Tensor>());
      const bool checkpoints = nb::cast<bool>(nb::getattr(member, "_checkpoints", nb::bool_(false)));
      for (const nb::handle block : is_stack ? nb::tuple(member) : nb::make_tuple(member))
        x = checkpoints ? nb::module_::import_("frit.autograd").attr("checkpoint")(block, x, **named)
                        : block(x, **named);
      *result.as<std::optional<Tensor>>() = tensor_of(x);
    };
  }

  nb::handle self_;
  nb::object twins_;
  std::shared_ptr<nn::Module> twin_;
  ModuleCall call_;
  std::vector<nb::object> groups_;
  std::list<ModuleCall> calls_of_groups_;
};

// Binds a method that takes texts and their pairs.
template <class Pipeline, class Result>
auto over_texts(Result (Pipeline::*method)(const std::vector<std::string>&, const TextOptions&) const) {
  return [method](const Pipeline& pipeline, const Texts& texts, const Texts& pairs) {
    const std::vector<std::string> firsts = strings_of(texts);
    const TextOptions options{strings_of(pairs), notice_ctrl_c};
    const Waiting waiting;
    return (pipeline.*method)(firsts, options);
  };
}

}  // namespace

void bind_published_models(nb::module_& m) {
  using Options = models::LoadOptions;
  nb::class_<Options>(m, "ModelOptions")
      .def("__init__",
           [](Options* self, const std::string& revision, bool offline, bool progress) {
             new (self) Options{.download = download_options(revision, offline, progress)};
           })
      .def_rw("device", &Options::device)
      .def_rw("dtype", &Options::dtype)
      .def_rw("architecture", &Options::architecture)
      .def_rw("num_labels", &Options::num_labels)
      .def("quantize",
           [](Options& self, std::int64_t bits, std::int64_t group_size) { self.quantization = {bits, group_size}; });
  const nb::class_<LayerContext> opaque(m, "LayerContext");
  nb::class_<Twins>(m, "Twins")
      .def(nb::init<std::string>())
      .def("config", &Twins::config)
      .def("__reduce__", [](const Twins& twins) -> nb::tuple {
        return nb::make_tuple(nb::type<Twins>(), nb::make_tuple(twins.config()));
      });
  static constexpr auto with_ties = [](Model& model) {
    ModuleOutline outline = outline_of(model, "", nb::type<Twins>()(model.config()));
    NamedParameters seen;
    nb::dict ties;
    find_ties(outline, "", seen, ties);
    outline.settings["_ties"] = ties;
    return outline;
  };
  m.def("load_model", [](const std::string& name, const Options& options) {
    const std::unique_ptr<Model> model = [&] {
      const Waiting waiting;
      return models::load(name, options);
    }();
    return with_ties(*model);
  });
  m.def("create_model", [](const std::string& config) { return with_ties(*models::create(config)); });
  m.def("run_block", [](nb::handle self, const TensorHandle& x, const NamedTensors& named) {
    return PartCall(self).run_block(x, named);
  });
  m.def("run_model",
        [](nb::handle self, const NamedTensors& named) { return NamedTensors(PartCall(self).run_model(named)); });

  nb::class_<Embedder>(m, "Embedder")
      .def(nb::init<const std::string&, const Options&>(), Waits())
      .def("dimension", &Embedder::dimension)
      .def("max_length", &Embedder::max_length)
      .def("name", &Embedder::name)
      .def("embed", over_texts(&Embedder::embed))
      .def("tokenize",
           [](const Embedder& embedder, const Texts& texts) {
             const std::vector<std::string> strings = strings_of(texts);
             const Waiting waiting;
             return embedder.tokenize(strings);
           })
      .def(
          "embed_tokens",
          [](const Embedder& embedder, const std::vector<llm::Tokens>& rows) {
            return embedder.embed_tokens(rows, {.on_batch = notice_ctrl_c});
          },
          Waits());
  nb::class_<Prediction>(m, "Prediction").def_ro("label", &Prediction::label).def_ro("score", &Prediction::score);
  nb::class_<Classifier>(m, "Classifier")
      .def(nb::init<const std::string&, const Options&>(), Waits())
      .def("labels", &Classifier::labels)
      .def("max_length", &Classifier::max_length)
      .def("scores", over_texts(&Classifier::scores))
      .def("classify", over_texts(&Classifier::classify));
}
