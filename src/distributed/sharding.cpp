// FSDP. A call all-gathers its block, and swaps the whole values into the variables until it returns. The tape keeps
// none of them: the backward pass gathers again, and reduce-scatters the gradients as soon as it has left the block.
#include <algorithm>
#include <set>

#include "autograd/hooks.hpp"
#include "autograd/variable.hpp"
#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "distributed/collectives.hpp"
#include "distributed/replicas.hpp"
#include "frit/ops.hpp"
#include "frit/runtime.hpp"
#include "nn/module_access.hpp"

namespace frit::distributed {
namespace {

// Where a block's parameters lie in what travels. Each is flat, and cut into equal chunks with padding at its end.
struct Layout {
  [[nodiscard]] std::int64_t chunk(std::size_t i) const { return (numel(shapes[i]) + group.size() - 1) / group.size(); }

  [[nodiscard]] Span own(std::size_t i) const {
    const auto start = [&](std::int64_t rank) { return std::min(rank * chunk(i), numel(shapes[i])); };
    return {start(group.rank()), start(group.rank() + 1)};
  }

  [[nodiscard]] Tensor cut(std::size_t i, const Tensor& whole) const {
    return copied_slices(flatten(whole), 0, {own(i)});
  }

  // Exchanges the defined `pieces`, which have the chunks on their last axis, once for each dtype and device.
  template <class Collective>
  [[nodiscard]] Tensors together(Tensors pieces, Collective collective) const {
    Tensors results(pieces.size());
    for (std::size_t first = 0; first < pieces.size(); ++first) {
      if (!pieces[first].defined()) continue;
      std::vector<std::size_t> members;
      Tensors alike;
      const std::pair kind(pieces[first].dtype(), pieces[first].device());
      for (std::size_t i = first; i < pieces.size(); ++i) {
        if (!pieces[i].defined() || std::pair(pieces[i].dtype(), pieces[i].device()) != kind) continue;
        members.push_back(i);
        alike.push_back(std::exchange(pieces[i], Tensor()));
      }
      const Tensor all = collective(concat(alike, -1));
      std::int64_t offset = 0;
      for (const std::size_t i : members) {
        results[i] = all[{ellipsis, Slice{offset, offset + chunk(i)}}];
        offset += chunk(i);
      }
    }
    return results;
  }

  [[nodiscard]] Tensors gather(const Tensors& shards) const {
    Tensors chunks;
    for (std::size_t i = 0; i < shards.size(); ++i) chunks.push_back(padded_to(shards[i].detach(), chunk(i)));
    Tensors wholes = together(chunks, [&](const Tensor& x) { return stacked(text("the shards of ", name), x, group); });
    for (std::size_t i = 0; i < wholes.size(); ++i)
      wholes[i] = reshape(flatten(wholes[i])[Slice{0, numel(shapes[i])}], shapes[i]);
    return wholes;
  }

  [[nodiscard]] Tensors scatter(Tensors gradients) const {
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (!gradients[i].defined()) continue;
      gradients[i] = reshape(padded_to(flatten(gradients[i]), chunk(i) * group.size()), {group.size(), chunk(i)});
    }
    Tensors means = together(gradients, [&](const Tensor& rows) {
      return reduced_row(text("the gradients of ", name), rows, ReduceOp::Mean, group);
    });
    for (std::size_t i = 0; i < means.size(); ++i) {
      if (means[i].defined()) means[i] = means[i][Slice{0, own(i).size()}];
    }
    return means;
  }

  std::string name;
  Group group;
  std::vector<Shape> shapes = {};
};

// The whole values of some shards, once they are asked for.
struct Gathering {
  const Tensors& wholes() {
    if (values.empty()) values = layout->gather(shards);
    return values;
  }

  std::shared_ptr<const Layout> layout;
  Tensors shards;
  Tensors values = {};
  std::weak_ptr<Gathering> needed_next = {};  // In the backward pass.
};

struct Block {
  [[nodiscard]] Tensors shards() const { return {variables.begin(), variables.end()}; }

  std::shared_ptr<Layout> layout;
  std::vector<Parameter> variables = {};
  std::weak_ptr<Block> before = {};
  std::weak_ptr<Block> after = {};
  bool is_open = false;
  std::optional<Gathering> ahead = {};  // Started during the block before, so that it overlaps.
  std::weak_ptr<Gathering> saved = {};  // By the last call.
};

class OpenBlock {
 public:
  explicit OpenBlock(std::shared_ptr<Block> block) : block_(std::move(block)), swapped_(block_->shards()) {
    std::optional<Gathering> ahead = std::exchange(block_->ahead, std::nullopt);
    const auto same = [](const Tensor& a, const Tensor& b) { return a.is(b); };
    autograd::mark_as_read(swapped_);
    const bool is_gathered = ahead && !autograd::is_recomputing() && std::ranges::equal(ahead->shards, swapped_, same);
    wholes_ = is_gathered ? ahead->values : block_->layout->gather(swapped_);
    const auto after = block_->after.lock();
    if (after && !after->is_open && !autograd::is_recomputing())
      after->ahead.emplace(after->layout, after->shards()).wholes();
    swapped_ = is_grad_enabled() ? on_tape() : wholes_;
    for (std::size_t i = 0; i < swapped_.size(); ++i) autograd::swap_value(block_->variables[i], swapped_[i]);
    block_->is_open = true;
  }
  OpenBlock(const OpenBlock&) = delete;
  OpenBlock& operator=(const OpenBlock&) = delete;

  ~OpenBlock() {
    block_->is_open = false;
    try {
      for (std::size_t i = 0; i < swapped_.size(); ++i) {
        autograd::swap_value(block_->variables[i], swapped_[i]);
        if (!swapped_[i].is(wholes_[i])) block_->variables[i].assign(block_->layout->cut(i, swapped_[i]));
      }
    } catch (const std::exception& error) {
      give_up(error.what());
    }
  }

 private:
  Tensors on_tape() {
    const auto again = std::make_shared<Gathering>(block_->layout, swapped_);
    if (const auto before = block_->before.lock()) again->needed_next = before->saved;
    block_->saved = again;
    // A parameter that this rank has not used may have been used by another.
    std::vector<std::optional<TensorOptions>> trained;
    for (const Tensor& shard : swapped_) {
      trained.emplace_back();
      if (shard.requires_grad()) trained.back() = TensorOptions{shard.dtype(), shard.device()};
    }
    const auto rule = [layout = block_->layout, trained, used = std::weak_ptr(again)](Tensors gradients) {
      if (const auto kept = used.lock()) kept->values.clear();
      for (std::size_t i = 0; i < gradients.size(); ++i) {
        const std::optional<TensorOptions>& options = trained[i];
        if (options && !gradients[i].defined()) gradients[i] = zeros(layout->shapes[i], *options);
      }
      return layout->scatter(std::move(gradients));
    };
    Tensors values = autograd::joint_gradient("fully_shard", wholes_, swapped_, rule);
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!trained[i]) values[i] = wholes_[i];
    }
    hooks_.emplace([wholes = wholes_, again, outer = autograd::current_pack()](const Tensor& value) {
      const std::optional<autograd::Derivation> found = autograd::derivation_of(value, wholes);
      if (!found) return outer ? outer(value) : [value] { return value; };
      return SavedTensorHooks::Unpack([again, how = *found] {
        const Tensor whole = again->wholes()[how.source];
        if (const auto next = std::exchange(again->needed_next, {}).lock()) next->wholes();
        return how.repeat(whole);
      });
    });
    return values;
  }

  std::shared_ptr<Block> block_;
  Tensors swapped_;  // The shards, while the variables have the whole values.
  Tensors wholes_;
  std::optional<SavedTensorHooks> hooks_;
};

// Finds the block that each module and parameter lies in. Block 0 has all that lies in no other, or in several.
class Survey final : nn::MemberVisitor {
 public:
  struct Visit {
    nn::Module* module;
    std::size_t block;
    std::vector<Parameter> variables = {};
  };

  Survey(nn::Module& model, const ShardingOptions& options) : chosen_(options.blocks) {
    visit("", model);
    for (const nn::Module* module : chosen_.value_or(std::vector<nn::Module*>())) {
      if (std::ranges::find(visits, module, &Visit::module) == visits.end())
        fail<ValueError>("fully_shard: one of the blocks is no part of the model");
    }
  }

  [[nodiscard]] std::size_t block_of(const Parameter& variable) const {
    return blocks_.at(detail::VariableAccess::variable(variable));
  }

  std::vector<std::string> names = {"the model"};
  std::vector<Visit> visits;

 private:
  void visit(std::string_view, nn::Buffer&) override {}

  void visit(std::string_view, Parameter& variable) override {
    if (!variable.defined()) return;
    Visit& owner = visits[current_];
    owner.variables.push_back(variable);
    std::size_t& block = blocks_.try_emplace(detail::VariableAccess::variable(variable), owner.block).first->second;
    if (block != owner.block) block = 0;
  }

  void visit(std::string_view name, nn::Module& child) override {
    const std::string outer_path = path_;
    append_item(path_, without_controls(name), ".");
    std::size_t block = visits.empty() ? 0 : visits[current_].block;
    const bool is_item = !name.empty() && name.find_first_not_of("0123456789") == std::string_view::npos;
    if (chosen_ ? std::ranges::count(*chosen_, &child) > 0 : is_item && block == 0) {
      block = names.size();
      names.push_back(path_);
    }
    const std::size_t outer = std::exchange(current_, visits.size());
    visits.push_back({&child, block});
    child.visit_members(*this);
    current_ = outer;
    path_ = outer_path;
  }

  std::optional<std::vector<nn::Module*>> chosen_;
  std::map<std::shared_ptr<Tensor>, std::size_t> blocks_;
  std::size_t current_ = 0;
  std::string path_;
};

void add_to_block(const std::shared_ptr<Block>& block, const Parameter& variable) {
  Layout& layout = *block->layout;
  Placement placement = placement_now(variable);
  placement.split_over.push_back(Communicator::of(layout.group));
  Tensor value = variable;
  if (!placement.is_absent) {
    layout.shapes.push_back(variable.shape());
    placement.region.flat = layout.own(block->variables.size());
    placement.gather = [weak = std::weak_ptr(block)]() -> std::shared_ptr<void> {
      const auto alive = weak.lock();
      return alive && !alive->is_open ? std::make_shared<OpenBlock>(alive) : nullptr;
    };
    value = layout.cut(block->variables.size(), value);
    block->variables.push_back(variable);
  }
  autograd::place(variable, std::move(placement), value);
  eval(value);
}

}  // namespace

void fully_shard(nn::Module& model, const Group& group, const ShardingOptions& options) {
  const Survey survey(model, options);
  if (is_alone(group)) return;
  replicate("fully_shard", model, group, {.broadcast_buffers = options.broadcast_buffers}, false);
  std::vector<std::shared_ptr<Block>> blocks;
  blocks.reserve(survey.names.size());
  for (const std::string& name : survey.names)
    blocks.push_back(std::make_shared<Block>(std::make_shared<Layout>(name, group)));
  for (const Parameter& variable : model.parameters()) add_to_block(blocks[survey.block_of(variable)], variable);
  std::shared_ptr<Block> before;
  for (const auto& block : std::span(blocks).subspan(1)) {
    if (block->variables.empty()) continue;
    if (before) before->after = block;
    block->before = std::exchange(before, block);
  }
  for (const Survey::Visit& visit : survey.visits) {
    std::set<std::size_t> numbers{visit.block};
    for (const Parameter& variable : visit.variables) numbers.insert(survey.block_of(variable));
    std::vector<std::shared_ptr<Block>> needed;  // The modules own them.
    std::vector<Parameter> one_of_each;
    for (const std::size_t number : numbers) {
      if (!blocks[number]->variables.empty()) one_of_each.push_back(needed.emplace_back(blocks[number])->variables[0]);
    }
    // A layer without parameters that lies between blocks has no need of the rest.
    if (needed.empty() || visit.module->parameters().empty()) continue;
    detail::ModuleAccess::enter_call(*visit.module) = [needed, one_of_each] {
      return std::make_shared<WholeVariables>(one_of_each);
    };
  }
}

Gathered::Gathered(nn::Module& module) {
  if (const auto& enter = detail::ModuleAccess::enter_call(module)) scope_ = enter();
}

}  // namespace frit::distributed
