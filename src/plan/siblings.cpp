#include "plan/siblings.hpp"

#include <algorithm>
#include <functional>
#include <map>

#include "core/dtype.hpp"
#include "plan/joints.hpp"
#include "plan/step_queries.hpp"

namespace frit::plan {
namespace {

using kernel::Formula;
using kernel::Matmul;
using Source = Value::Source;

constexpr int most_distance = 4;  // In heavy steps, from one sibling to the next.
constexpr std::size_t most_siblings = 8;

// Not of 8-bit numbers, since each such matmul has scales of its own.
Matmul* plain_matmul(const Step& step) {
  auto* const op = matmul_of(step);
  if (op == nullptr || item_size(step.inputs[0].dtype) == 1) return nullptr;
  return op->batch.empty() && std::min({op->m, op->n, op->k}) > 1 ? op : nullptr;
}

// One that nothing ties to its place.
bool is_free_copy(const Step& step) {
  return is_copy(step) && !step.partial && step.after.empty() && !step.closes_kernel;
}

bool is_addition(const Step& step) {
  static const Formula sum(kernel::Prim::Add);
  return step.kind == Step::Kind::Map && !step.partial && step.inputs.size() == 2 &&
         step.formula->terms() == sum.terms();
}

bool is_same(const Value& a, const Value& b) {
  return a.source == b.source && a.id == b.id && a.writer == b.writer && a.dtype == b.dtype && a.shape == b.shape &&
         a.strides == b.strides && a.offset == b.offset;
}

// A matmul, with the map of the same operation that adds its bias or rounds it.
struct Product {
  int matmul;
  int last;
};
using Products = std::span<const Product>;

class Joiner {
 public:
  Joiner(Steps& lowered, const kernel::Capabilities& capabilities)
      : steps_(lowered.steps),
        storages_(lowered.storages),
        capabilities_(capabilities),
        count_(static_cast<int>(steps_.size())),
        joints_(lowered, capabilities) {}

  void run() {
    share_casts();
    const std::vector<int> sums = final_sums();
    for_each_family([&](const Product& product) { return bias_of(product) ? -1 : sums[result_of(product).id]; },
                    [&](std::vector<Product>& terms) { join_terms(terms); });
    for (const std::size_t shared : {0, 1}) {
      for_each_family([&](const Product& product) { return operand(product, shared).id; },
                      [&](std::vector<Product>& siblings) { join_sharing(siblings, shared); });
    }
    joints_.finish();
  }

 private:
  [[nodiscard]] const Value& operand(const Product& product, std::size_t i) const {
    return steps_[product.matmul].inputs[i];
  }
  [[nodiscard]] const Value& result_of(const Product& product) const { return steps_[product.last].outputs[0]; }

  [[nodiscard]] std::optional<Value> bias_of(const Product& product) const {
    const std::vector<Value>& inputs = steps_[product.last].inputs;
    if (inputs.size() != (product.last == product.matmul ? 3 : 2)) return std::nullopt;
    Value bias = inputs.back();
    bias.shape = {bias.shape.back()};
    bias.strides = {bias.strides.back()};
    return bias;
  }

  [[nodiscard]] int only_reader(int id) const {
    const Storage& storage = storages_[id];
    return storage.held || storage.kept || storage.readers.size() != 1 ? -1 : storage.readers[0];
  }

  [[nodiscard]] Product product_at(int index) const {
    const Step& step = steps_[index];
    const int reader = step.is_library_kernel ? -1 : only_reader(step.outputs[0].id);
    if (reader < 0) return {index, index};
    const Step& next = steps_[reader];
    const bool adds_bias =
        is_addition(next) && next.inputs[1].source == Source::Storage && next.inputs[1].strides[0] == 0;
    const bool rounds = is_free_copy(next) && is_floating(next.outputs[0].dtype);
    const bool is_own = (adds_bias || rounds) && next.origin == step.origin && next.shape == step.shape &&
                        next.inputs[0].id == step.outputs[0].id && is_whole(next.inputs[0], storages_);
    return {index, is_own ? reader : index};
  }

  // Directly, or after one more conversion.
  [[nodiscard]] bool feeds_matmul(int id, bool may_convert = true) const {
    return std::ranges::any_of(storages_[id].readers, [&](int reader) {
      const Step& step = steps_[reader];
      return plain_matmul(step) != nullptr ||
             (may_convert && !step.outputs.empty() && is_free_copy(step) && feeds_matmul(step.outputs[0].id, false));
    });
  }

  // Under autocast, each layer converts its input for itself.
  void share_casts() {
    std::vector<int> latest(storages_.size(), -1);  // By the storage that is converted.
    for (int index = 0; index < count_; ++index) {
      const Step& step = steps_[index];
      if (!is_free_copy(step) || step.inputs[0].source != Source::Storage) continue;
      const Value& result = step.outputs[0];
      Storage& storage = storages_[result.id];
      if (storage.writer != index || !feeds_matmul(result.id)) continue;
      const int earlier = std::exchange(latest[step.inputs[0].id], index);
      if (earlier < 0 || storage.held || storage.kept || joints_.distance(earlier, index) > 2 * most_distance) continue;
      const Value& shared = steps_[earlier].outputs[0];
      if (!is_same(steps_[earlier].inputs[0], step.inputs[0]) || shared.dtype != result.dtype ||
          shared.strides != result.strides)
        continue;
      for (const int reader : std::exchange(storage.readers, {})) {
        for (Value& input : steps_[reader].inputs) {
          if (input.writer != index) continue;
          input.id = shared.id;
          input.writer = earlier;
        }
        storages_[shared.id].readers.push_back(reader);
      }
      latest[step.inputs[0].id] = earlier;
      joints_.remove(index);
    }
  }

  // For each storage that is only a term of a sum, the storage of the whole sum. Otherwise -1. A sum that is wider than
  // its float16 terms may be so for its range, which one matmul's result would lack.
  [[nodiscard]] std::vector<int> final_sums() const {
    std::vector<int> sums(storages_.size(), -1);
    for (int index = count_; index-- > 0;) {
      const Step& step = steps_[index];
      if (!is_free_copy(step) && !is_addition(step)) continue;
      const Value& sum = step.outputs[0];
      if (storages_[sum.id].writer != index || !is_whole(sum, storages_)) continue;
      for (const Value& term : step.inputs) {
        const bool keeps_value = term.dtype == sum.dtype || (term.dtype == bfloat16 && sum.dtype == float32);
        if (is_whole(term, storages_) && keeps_value && only_reader(term.id) == index)
          sums[term.id] = sums[sum.id] < 0 ? sum.id : sums[sum.id];
      }
    }
    return sums;
  }

  // Calls `join` for neighbouring products that have the same key, unless that is negative.
  void for_each_family(const std::function<int(const Product&)>& key_of,
                       const std::function<void(std::vector<Product>&)>& join) {
    std::vector<std::vector<Product>> families;
    std::map<int, std::size_t> latest;
    for (int index = 0; index < count_; ++index) {
      if (plain_matmul(steps_[index]) == nullptr) continue;
      const Product product = product_at(index);
      const int key = key_of(product);
      if (key < 0) continue;
      std::size_t& family = latest.try_emplace(key, families.size()).first->second;
      if (family == families.size() || families[family].size() == most_siblings ||
          joints_.distance(families[family].back().matmul, index) > most_distance) {
        family = families.size();
        families.emplace_back();
      }
      families[family].push_back(product);
    }
    for (std::vector<Product>& family : families) {
      if (family.size() > 1) join(family);
    }
  }

  // Sorts them by where operand `by` lies, and calls `join` for each run in which every one can follow the last.
  void for_each_run(std::vector<Product>& products, std::size_t by,
                    const std::function<bool(const Product&, const Product&)>& can_follow,
                    const std::function<void(Products)>& join) {
    std::ranges::sort(products, {}, [&](const Product& product) {
      return std::tuple(operand(product, by).id, operand(product, by).offset.constant, product.matmul);
    });
    for (std::size_t first = 0, end = 1; first < products.size(); first = end++) {
      while (end < products.size() && can_follow(products[end - 1], products[end])) ++end;
      if (end - first > 1) join(Products(products).subspan(first, end - first));
    }
  }

  [[nodiscard]] bool differ_only_in(std::int64_t Matmul::* size, const Product& a, const Product& b) const {
    Matmul op = *plain_matmul(steps_[a.matmul]);
    op.*size = plain_matmul(steps_[b.matmul])->*size;
    return op == *plain_matmul(steps_[b.matmul]) && result_of(a).dtype == result_of(b).dtype &&
           steps_[a.matmul].is_library_kernel == steps_[b.matmul].is_library_kernel;
  }

  [[nodiscard]] std::vector<Value> operands(Products products, std::size_t i) const {
    std::vector<Value> values;
    for (const Product& product : products) values.push_back(operand(product, i));
    return values;
  }

  // Whether the back end takes the joint matmul in the form that its parts have.
  [[nodiscard]] bool is_supported(Products products, std::int64_t Matmul::* size) const {
    const Step& first = steps_[products[0].matmul];
    Matmul op = *plain_matmul(first);
    for (const Product& product : products.subspan(1)) op.*size += plain_matmul(steps_[product.matmul])->*size;
    const auto support = support_for(op, first, capabilities_);
    return support && support->fuses_epilogue != first.is_library_kernel &&
           support->left.dtype == first.inputs[0].dtype && support->right.dtype == first.inputs[1].dtype &&
           op.m * op.n <= capabilities_.max_points;
  }

  void remove(const Product& product) {
    joints_.remove(product.matmul);
    joints_.remove(product.last);
  }

  // a @ b + c @ d is [a, c] @ [b; d]. The last product becomes that, and the others leave the sum.
  void join_terms(std::vector<Product>& terms) {
    const auto can_follow = [&](const Product& a, const Product& b) {
      return differ_only_in(&Matmul::k, a, b) && joints_.can_follow(operand(a, 0), operand(b, 0), 1) &&
             joints_.can_follow(operand(a, 1), operand(b, 1), 0);
    };
    for_each_run(terms, 1, can_follow, [&](Products run) {
      const std::vector<Value> lefts = operands(run, 0);
      const std::vector<Value> rights = operands(run, 1);
      if (std::ranges::find_first_of(lefts, rights, {}, &Value::id, &Value::id) != lefts.end() ||
          !is_supported(run, &Matmul::k) || !joints_.can_gather(lefts, 1) || !joints_.can_gather(rights, 0))
        return;
      std::vector<int> writers;
      joints_.gather(rights, 0, writers);
      // That has added dependencies.
      if (!joints_.can_gather(lefts, 1)) return;
      const std::vector<Value> inputs{joints_.gather(lefts, 1, writers), joints_.gather(operands(run, 1), 0, writers)};
      const int kept = std::ranges::max(run, {}, &Product::matmul).matmul;
      for (const Product& product : run) {
        writers.insert(writers.end(), steps_[product.matmul].after.begin(), steps_[product.matmul].after.end());
        writers.insert(writers.end(), {operand(product, 0).writer, operand(product, 1).writer});
        if (product.matmul == kept) continue;
        leave_sum(result_of(product).id);
        remove(product);
      }
      plain_matmul(steps_[kept])->k = inputs[0].shape[1];
      steps_[kept].inputs = inputs;
      steps_[kept].after = std::move(writers);
    });
  }

  void leave_sum(int term) {
    int reader = only_reader(term);
    for (; is_free_copy(steps_[reader]) || steps_[reader].inputs.size() == 1; reader = only_reader(term)) {
      term = steps_[reader].outputs[0].id;
      joints_.remove(reader);
    }
    std::erase_if(steps_[reader].inputs,
                  [&](const Value& input) { return input.source == Source::Storage && input.id == term; });
    steps_[reader].formula = &Formula::copy();
  }

  // Such work could not follow a part of a joint result, and would take a kernel of its own.
  [[nodiscard]] bool has_epilogue(const Product& product) const {
    const int id = result_of(product).id;
    const auto joins_kernel = [&](int reader) {
      const Step& step = steps_[reader];
      return step.kind == Step::Kind::Map && step.formula != &Formula::copy() &&
             joints_.distance(product.matmul, reader) <= most_distance &&
             std::ranges::any_of(step.inputs,
                                 [&](const Value& input) { return input.id == id && is_whole(input, storages_); });
    };
    return !steps_[product.matmul].is_library_kernel && std::ranges::any_of(storages_[id].readers, joins_kernel);
  }

  // a @ b and a @ c are the columns of a @ [b, c]. With the right operand shared, they are rows instead.
  void join_sharing(std::vector<Product>& siblings, std::size_t shared) {
    const std::size_t axis = 1 - shared;  // And the number of the other operand.
    const auto size = axis == 1 ? &Matmul::n : &Matmul::m;
    std::erase_if(siblings, [&](const Product& product) {
      return !joints_.is_movable(result_of(product)) || has_epilogue(product) || (axis == 0 && bias_of(product));
    });
    const auto can_follow = [&](const Product& a, const Product& b) {
      return is_same(operand(a, shared), operand(b, shared)) && differ_only_in(size, a, b) &&
             joints_.live_alike(result_of(a), result_of(b)) &&
             joints_.can_follow(operand(a, axis), operand(b, axis), axis);
    };
    for_each_run(siblings, axis, can_follow, [&](Products run) {
      if (is_supported(run, size)) try_to_join(run, axis);
    });
  }

  // Whether one of them needs another's result.
  bool are_chained(Products run) {
    std::vector<int> members, producers;
    for (const Product& product : run) {
      members.push_back(product.matmul);
      for (const int index : {product.matmul, product.last}) {
        producers.insert(producers.end(), steps_[index].after.begin(), steps_[index].after.end());
        for (const Value& input : steps_[index].inputs) {
          if (input.writer >= 0 && input.writer != product.matmul) producers.push_back(input.writer);
        }
      }
    }
    return joints_.needs_any(producers, members);
  }

  void try_to_join(Products run, std::size_t axis) {
    const std::vector<Value> factors = operands(run, axis);
    std::vector<Value> results, biases;
    std::optional<Product> biased;
    DType bias_dtype = float32;
    for (const Product& product : run) {
      results.push_back(result_of(product));
      const std::optional<Value> bias = bias_of(product);
      biases.push_back(bias.value_or(Value{.shape = {results.back().shape[1]}}));
      if (!bias) continue;
      if (biased && bias->dtype != bias_dtype) return;
      if (storages_[bias->id].is_joint || std::ranges::count(factors, bias->id, &Value::id) > 0) return;
      biased = product;
      bias_dtype = bias->dtype;
    }
    if (std::ranges::count(factors, operand(run[0], 1 - axis).id, &Value::id) > 0 ||
        !joints_.can_redirect(results, axis) || !joints_.can_gather(factors, axis) || are_chained(run))
      return;
    // The joint product takes over the steps of one that has all that any needs.
    const Product kept = biased.value_or(std::ranges::max(
        run, {}, [](const Product& product) { return std::pair(product.last != product.matmul, product.matmul); }));
    std::vector<int> writers;
    const Value factor = joints_.gather(factors, axis, writers);
    if (biased) {
      for (Value& bias : biases) bias.dtype = bias_dtype;
      const Value bias = joints_.concatenate(biases, kept.matmul, writers);
      steps_[kept.last].inputs.back() = bias;
    }
    const Value result = joints_.redirect(results, axis, kept.last);
    for (const Product& product : run) {
      writers.insert(writers.end(), steps_[product.matmul].after.begin(), steps_[product.matmul].after.end());
      writers.push_back(operand(product, axis).writer);
      joints_.delay(kept.matmul, product.last);
      if (product.matmul != kept.matmul) remove(product);
    }
    Step& matmul = steps_[kept.matmul];
    Step& last = steps_[kept.last];
    matmul.inputs[axis] = factor;
    matmul.after = std::move(writers);
    matmul.shape = last.shape = result.shape;
    last.outputs[0] = result;
    plain_matmul(matmul)->m = result.shape[0];
    plain_matmul(matmul)->n = result.shape[1];
    if (matmul.is_library_kernel) return;
    matmul.anchor->shape = result.shape;
    matmul.anchor->strides = result.strides;
    if (kept.last == kept.matmul) return;
    for (Value* const sums : {matmul.outputs.data(), last.inputs.data()}) {
      sums->shape = result.shape;
      sums->strides = result.strides;
      storages_[sums->id].bytes = numel(result.shape) * static_cast<std::int64_t>(item_size(sums->dtype));
    }
    if (!biased) return;
    last.inputs[1].shape = result.shape;
    last.inputs[1].strides = {0, 1};
  }

  std::vector<Step>& steps_;
  std::vector<Storage>& storages_;
  const kernel::Capabilities& capabilities_;
  int count_;  // Of the steps that were there at first.
  Joints joints_;
};

}  // namespace

void join_siblings(Steps& lowered, const kernel::Capabilities& capabilities) {
  if (std::ranges::count_if(lowered.steps, plain_matmul) > 1) Joiner(lowered, capabilities).run();
}

}  // namespace frit::plan
