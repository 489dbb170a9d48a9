#include "frit/alias.hpp"

#include "autograd/capture.hpp"
#include "autograd/rerun.hpp"
#include "autograd/variable.hpp"
#include "ops/array/indexed.hpp"
#include "ops/array/strided.hpp"
#include "ops/recording/tracer.hpp"

namespace frit::detail {
namespace {

using autograd::tape_of;
using autograd::TapeRef;
using autograd::Variable;
using autograd::VariableRef;
using autograd::variables_mutex;
using autograd::ViewedVariable;
using graph::Layout;
using graph::NodeRef;
using ops::node_of;
using Lock = std::scoped_lock<BriefMutex>;

Tensor assembled(NodeRef node, TapeRef tape) {
  Tensor tensor = ops::wrap(std::move(node));
  TensorAccess::set_tape(tensor, std::move(tape));
  return tensor;
}

VariableRef new_root(TapeRef tape = {}) { return std::make_shared<Variable>(assembled({}, std::move(tape))); }

// It needs the lock.
std::shared_ptr<ViewedVariable> views_of(const VariableRef& variable) {
  std::shared_ptr<ViewedVariable> viewed = variable->views.lock();
  if (!viewed) variable->views = viewed = std::make_shared<ViewedVariable>(variable);
  return viewed;
}

// Where `result` lies in `base`, if it is a view of the same memory and `base` is dense.
std::optional<Layout> layout_within(graph::Node& base, graph::Node& result) {
  if (&base.base() != &result.base()) return std::nullopt;
  Layout layout = layout_of(result);
  if (!base.is(graph::State::View)) return layout;
  const Layout outer = layout_of(base);
  if (!is_dense(outer.shape, outer.strides)) return std::nullopt;
  layout.offset -= outer.offset;
  layout.partial = layout.offset != 0 || numel(layout.shape) != numel(outer.shape) || layout.partial;
  return layout;
}

}  // namespace

struct Alias::State {
  using Part = autograd::Window::Part;
  enum class Tape : std::uint8_t {
    OfRoot,       // It has the root's place on the tape.
    FollowsRoot,  // It is a view of the root, which has the base's shape.
    Fixed,        // It is a view of a leaf that was itself a view.
    None,         // It was made under `no_grad`.
  };
  // Who else knows the variable: C++ modules and optimizers know those of parameters and buffers.
  enum class Owner : std::uint8_t { None, Parameter, Buffer };

  struct Refusal {
    std::string reason;
    std::weak_ptr<Variable> owner;
    bool has_owner;
  };

  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (!layout) return;
    NodeRef dropped;
    const Lock lock(variables_mutex());
    dropped = forget_node();
  }

  // These four need the lock.
  [[nodiscard]] const VariableRef& variable() const { return own_variable ? own_variable : viewed->variable; }
  [[nodiscard]] bool has_node() const { return node && node_version == viewed->version; }
  NodeRef forget_node() {
    NodeRef dropped;
    if (node && has_node()) {
      dropped = std::move(**node);
      viewed->nodes.erase(*node);
    }
    node.reset();
    return dropped;
  }
  void keep_node(const NodeRef& made) {
    node = viewed->nodes.insert(viewed->nodes.end(), made);
    node_version = viewed->version;
  }

  [[nodiscard]] bool follows_root() const { return tape_kind == Tape::OfRoot || tape_kind == Tape::FollowsRoot; }
  [[nodiscard]] bool is_own_root() const { return layout && tape_kind == Tape::OfRoot; }

  // The whole base, with the root's place on the tape if that has its shape.
  [[nodiscard]] Tensor base() const {
    std::unique_lock lock(variables_mutex());
    const bool has_tape = follows_root() && !is_own_root();
    return whole_with(has_tape ? tape_of(root->current()) : TapeRef(), lock);
  }

  // It may release the lock.
  [[nodiscard]] Tensor whole_with(TapeRef place, std::unique_lock<BriefMutex>& lock) const {
    if (!variable()->backing) return assembled(node_of(variable()->current()), std::move(place));
    const VariableRef backed = variable();
    lock.unlock();
    return assembled(node_of(backed->get()), std::move(place));
  }

  [[nodiscard]] autograd::Window window_in(const Tensor& whole) const { return {layout_in(whole), part}; }

  Tensor read() {
    std::unique_lock lock(variables_mutex());
    const TapeRef& root_tape = tape_of(root->current());
    if (!layout) return whole_with(root_tape, lock);
    const bool is_tape_current = tape_kind != Tape::FollowsRoot || root_tape == seen_root_tape;
    const bool is_watched = autograd::Watch::count.load(std::memory_order_relaxed) != 0;
    const TapeRef own_tape = tape_kind == Tape::OfRoot ? root_tape : tape;
    const NodeRef known = node && has_node() && !autograd::Rerun::current() ? **node : NodeRef();
    const std::uint64_t version = viewed->version;
    lock.unlock();
    if (is_watched) autograd::note_read(*node_of(base()));
    if (known && is_tape_current) return assembled(known, own_tape);
    return read_anew(is_tape_current ? std::optional(own_tape) : std::nullopt, version);
  }

  // The base has been written since the last read.
  Tensor read_anew(const std::optional<TapeRef>& kept_tape, std::uint64_t version) {
    const GradMode recording(!kept_tape);
    const Tensor whole = base();
    if (whole.shape() != base_shape)
      fail<ValueError>("a view of a parameter of shape ", base_shape, " was used while that has shape ", whole.shape());
    Tensor value = ops::tracer::is_listening() ? traced_parent().read()[traced_indices] : window_in(whole).read(whole);
    if (kept_tape) TensorAccess::set_tape(value, *kept_tape);
    if (autograd::Rerun::current() != nullptr) return value;
    TapeRef new_tape = tape_of(value);
    TapeRef new_root_tape = tape_of(whole);
    NodeRef dropped;
    const Lock lock(variables_mutex());
    if (viewed->version != version) return value;  // Another thread has written.
    dropped = forget_node();
    if (!viewed->variable->backing) keep_node(node_of(value));  // A write to its backing would not drop the node.
    if (!kept_tape) {
      std::swap(tape, new_tape);
      std::swap(seen_root_tape, new_root_tape);
    }
    return value;
  }

  // An export knows no strides, so a view has to be an index of a tensor that is still there.
  [[nodiscard]] Alias traced_parent() const {
    if (std::shared_ptr<State> parent = indexed_parent.lock()) return Alias(std::move(parent));
    fail<ValueError>(
        "export: the model shares a write between a tensor and a view other than x[index]; write to "
        "x[index], or clone() the view");
  }

  // A view without a layout so far.
  [[nodiscard]] std::shared_ptr<State> relative() const {
    auto made = std::make_shared<State>();
    made->root = root;
    made->part = part;
    made->refusal = refusal;
    made->owner = owner;
    const Lock lock(variables_mutex());
    made->viewed = own_variable ? views_of(own_variable) : viewed;
    return made;
  }

  // `value` is what it shows now, while the base is `whole`.
  [[nodiscard]] Alias derive(const Tensor& whole, const Tensor& value, Layout place) const {
    const std::shared_ptr<State> made = relative();
    made->layout = std::move(place);
    made->base_shape = whole.shape();
    made->tape = tape_of(value);
    made->seen_root_tape = tape_of(whole);
    made->tape_kind = !is_grad_enabled() || tape_kind == Tape::None ? Tape::None
                      : tape_kind == Tape::Fixed || is_own_root()   ? Tape::Fixed
                                                                    : Tape::FollowsRoot;
    if (made->tape_kind == Tape::None) made->tape = {};
    const Lock lock(variables_mutex());
    if (made->viewed->variable->is(whole)) made->keep_node(node_of(value));
    return Alias(made);
  }

  [[nodiscard]] Layout layout_in(const Tensor& whole) const { return layout ? *layout : Layout::dense(whole.shape()); }

  // A tensor with its layout, on a dense stand-in for the base, whose value may have strides of its own. It must not be
  // computed.
  [[nodiscard]] Tensor outline() const {
    const Tensor whole = base();
    return ops::wrap(make_view(NodeRef::make(graph::State::Pending, whole.shape(), whole.dtype(), whole.device()),
                               layout_in(whole)));
  }

  void check_writable() const {
    if (refusal && (!refusal->has_owner || !refusal->owner.expired())) fail<ValueError>(refusal->reason);
    if (owner != Owner::None) autograd::check_state_may_change();
  }

  // A view whose base nobody else can see becomes a base itself, and lets the rest go.
  void become_base_if_alone() {
    if (!layout || viewed.use_count() > 1 || viewed->variable.use_count() > 1 || viewed->variable->backing) return;
    if (autograd::Capture::is_outside(*viewed->variable)) return;
    const Tensor value = read();
    if (is_grad_enabled() && root->get().requires_grad() && root->get().is_leaf()) return;  // That write is an error.
    VariableRef old_root = is_own_root() ? root : new_root(tape_of(value));
    const VariableRef variable = std::make_shared<Variable>(value.detach());
    std::shared_ptr<ViewedVariable> old_views;
    {
      const Lock lock(variables_mutex());
      forget_node();
      old_views = std::exchange(viewed, views_of(variable));
      root.swap(old_root);
      layout.reset();
    }
    tape = seen_root_tape = {};
    tape_kind = Tape::OfRoot;
    part = Part::Whole;
    owner = Owner::None;
  }

  // Gives the base a value that one of `Tensor`'s writes has made from `whole`.
  void store(const Tensor& whole, const Tensor& value) const {
    const bool moves_on_tape = is_grad_enabled() && tape_of(value) != tape_of(whole);
    if (moves_on_tape && owner == Owner::Parameter && root == variable_now())
      fail<AutogradError>("no gradient flows through a write to a parameter; do it under no_grad");
    if (moves_on_tape) {
      const Lock lock(variables_mutex());
      if (autograd::Rerun::current() == nullptr) note_write(*root, *node_of(whole));
      TensorAccess::set_tape(root->current(), tape_of(value));
    }
    variable_now()->update(node_of(value));
  }

  [[nodiscard]] VariableRef variable_now() const {
    const Lock lock(variables_mutex());
    return variable();
  }

  void write_region(Layout region, Tensor source) const {
    if (numel(region.shape) == 0) return;
    Tensor whole = base();
    if (is_grad_enabled()) {
      const Tensor top = root->get();
      if (top.requires_grad() && top.is_leaf())
        fail<AutogradError>("cannot write to a view of a leaf that requires a gradient; do it under no_grad");
      if (tape_kind == Tape::None && (top.requires_grad() || source.requires_grad()))
        fail<AutogradError>(
            "a view that was made under no_grad cannot take part in a write that needs a gradient; make "
            "it and write it in the same mode");
    }
    store(whole, own_place(autograd::Window{std::move(region), part}.written(whole, std::move(source))));
  }

  // A leaf that is written over a whole base must not give the base its place on the tape.
  static Tensor own_place(const Tensor& value) {
    return value.requires_grad() && value.is_leaf() ? autograd::alias(value) : value;
  }

  // Has `target`, which holds the value of `source`, share its memory from now on. A read-only source stays apart.
  static void share(const VariableRef& target, const State& source) {
    if (source.refusal || adopt(target, source)) return;
    target->back_with({source.relative()->viewed, source.window_in(source.base())});
  }

  // The cheaper way, for a whole base that only its views know: they become those of `target`.
  static bool adopt(const VariableRef& target, const State& source) {
    if (source.layout || source.owner != Owner::None || autograd::Rerun::current() != nullptr) return false;
    VariableRef replaced;
    const Lock lock(variables_mutex());
    const VariableRef& variable = source.viewed->variable;
    if (variable.use_count() > 1 || variable->backing || !target->views.expired()) return false;
    replaced = std::exchange(source.viewed->variable, target);
    target->views = source.viewed;
    return true;
  }

  VariableRef own_variable;                // For a parameter or a buffer itself.
  std::shared_ptr<ViewedVariable> viewed;  // For all else.
  // Holds the place on the tape that it shares with its base. `detach` starts a new one, so that it keeps no graph
  // alive.
  VariableRef root;
  Owner owner = Owner::None;
  std::shared_ptr<const Refusal> refusal;  // Of writes.
  Tape tape_kind = Tape::OfRoot;

  // For a view:
  std::optional<Layout> layout;  // Over the row-major order of the base.
  Shape base_shape;
  Part part = Part::Whole;
  TapeRef tape;
  TapeRef seen_root_tape;  // When `tape` was made.
  std::optional<std::list<NodeRef>::iterator> node;
  std::uint64_t node_version = 0;
  std::weak_ptr<State> indexed_parent;  // Only while a model is exported.
  Indices traced_indices;
};

Alias::Alias(const Tensor& value) : state_(std::make_shared<State>()) {
  state_->root = new_root(tape_of(value));
  state_->viewed = views_of(std::make_shared<Variable>(ops::wrap(node_of(value))));
}

Alias::Alias(const Parameter& variable, bool is_buffer) : state_(std::make_shared<State>()) {
  state_->own_variable = std::static_pointer_cast<Variable>(VariableAccess::variable(variable));
  state_->root = is_buffer && !variable.requires_grad() ? new_root() : state_->own_variable;
  state_->owner = is_buffer ? State::Owner::Buffer : State::Owner::Parameter;
}

Alias Alias::read_only(const Tensor& value, const std::string& reason, const Parameter& owner) {
  Alias alias(value);
  alias.state_->refusal = std::make_shared<State::Refusal>(
      reason, std::static_pointer_cast<Variable>(VariableAccess::variable(owner)), owner.defined());
  return alias;
}

std::optional<Alias> Alias::gradient_of(const Tensor& leaf) {
  const TapeRef& tape = tape_of(leaf);
  if (!tape) return std::nullopt;
  auto state = std::make_shared<State>();
  const std::scoped_lock lock(tape->mutex);
  if (!tape->grad) return std::nullopt;
  state->root = tape->grad;
  const Lock variables(variables_mutex());
  state->viewed = views_of(tape->grad);
  return Alias(std::move(state));
}

Tensor Alias::read() const { return state_->read(); }

Alias Alias::index(const Indices& indices) const {
  const Tensor whole = state_->base();
  const Tensor value = read()[indices];
  Alias made = state_->derive(whole, value, ops::indexed(state_->layout_in(whole), indices));
  if (ops::tracer::is_listening()) {
    made.state_->indexed_parent = state_;
    made.state_->traced_indices = indices;
  }
  return made;
}

std::vector<Alias> Alias::views(const Views& views) const {
  const Tensor whole = state_->base();
  const Tensors values = views(read());
  Tensors outlines;
  std::vector<Alias> made;
  made.reserve(values.size());
  for (const Tensor& value : values) {
    std::optional<Layout> layout = layout_within(*node_of(whole), *node_of(value));
    if (!layout && outlines.empty()) ops::untraced([&] { outlines = views(state_->outline()); });
    made.push_back(state_->derive(whole, value, layout ? *layout : layout_of(*node_of(outlines[made.size()]))));
  }
  return made;
}

Alias Alias::view(const std::function<Tensor(const Tensor&)>& view) const {
  return views([&](const Tensor& x) { return Tensors{view(x)}; })[0];
}

Alias Alias::reshaped(const Tensor& result, bool expects_view) const {
  const Tensor whole = state_->base();
  Layout layout = state_->layout_in(whole);
  if (std::optional<Strides> strides = reshaped_strides(layout.shape, layout.strides, result.shape()))
    return state_->derive(whole, result, {result.shape(), std::move(*strides), layout.offset, layout.partial});
  Alias copy(result);
  if (expects_view) {
    copy.state_->refusal = std::make_shared<State::Refusal>(
        "cannot write to the result of view(), which for these strides is a copy; write to the base, or "
        "call contiguous() first",
        state_->variable_now(), true);
  }
  return copy;
}

bool Alias::can_view(const Shape& shape) const { return frit::can_view(state_->outline(), shape); }

Alias Alias::real() const {
  const Tensor whole = state_->base();
  const Tensor value = read();
  Alias made = state_->derive(whole, frit::real(value), state_->layout_in(whole));
  if (is_complex(value.dtype())) made.state_->part = State::Part::Real;
  return made;
}

Alias Alias::imag() const {
  const Tensor whole = state_->base();
  const Tensor value = read();
  if (!is_complex(value.dtype())) return Alias(frit::imag(value));
  Alias made = state_->derive(whole, frit::imag(value), state_->layout_in(whole));
  made.state_->part = State::Part::Imaginary;
  return made;
}

Alias Alias::detach() const {
  const Tensor whole = state_->base();
  const GradMode as_any_view(true);
  const Alias made =
      state_->layout ? state_->derive(whole.detach(), read().detach(), *state_->layout) : Alias(state_->relative());
  made.state_->root = new_root();
  if (state_->layout) made.state_->tape_kind = State::Tape::FollowsRoot;
  return made;
}

bool Alias::is_contiguous() const {
  const std::optional<Layout>& layout = state_->layout;
  return !layout || (state_->part == State::Part::Whole && is_dense(layout->shape, layout->strides));
}

bool Alias::has_at(const Indices& indices, const Alias& other) const {
  const State& a = *state_;
  const State& b = *other.state_;
  if (a.variable_now() != b.variable_now() || a.root != b.root || a.part != b.part) return false;
  const Tensor whole = a.base();
  const Layout own = ops::indexed(a.layout_in(whole), indices);
  const Layout its = b.layout_in(whole);
  return own.shape == its.shape && own.offset == its.offset && same_layout(own.shape, own.strides, its.strides);
}

void Alias::write(const Tensor& value) const {
  State& state = *state_;
  state.check_writable();
  state.become_base_if_alone();
  if (!state.layout) return state.store(state.base(), value);
  if (ops::tracer::is_listening()) return state.traced_parent().set(state.traced_indices, value);
  state.write_region(*state.layout, is_grad_enabled() ? value : value.detach());
}

void Alias::set(const Indices& indices, const Operand& value) const {
  State& state = *state_;
  state.become_base_if_alone();
  if (!state.layout || ops::has_tensor(indices) || ops::tracer::is_listening()) {
    Tensor changed = read();
    return write(changed.set(indices, value));
  }
  state.check_writable();
  const Layout region = ops::indexed(*state.layout, indices);
  const Tensor source = ops::fitted("set", value, region.shape, read());
  state.write_region(region, is_grad_enabled() ? source : source.detach());
}

void Alias::set_requires_grad(bool on) const {
  State& state = *state_;
  Tensor value = read();
  if (on == value.requires_grad()) return;
  if (state.layout && !state.is_own_root()) {
    value.set_requires_grad(on);
    state.root = new_root(tape_of(value));
    state.tape_kind = State::Tape::OfRoot;
    return;
  }
  state.root->set_trainable(on, value);
}

void Alias::set_data(const Alias& source) const {
  State& state = *state_;
  const Tensor value = ops::compact(source.read().detach());
  if (has_at({}, source) ||
      (!state.layout && !source.state_->layout && state.variable_now() == source.state_->variable_now()))
    return;
  state.check_writable();
  const VariableRef variable = state.variable_now();
  const bool is_rerun = autograd::Rerun::current() != nullptr;
  if (state.own_variable) {
    if (!is_rerun) variable->leave_views_behind();
    variable->update(node_of(value));
    if (!is_rerun) State::share(variable, *source.state_);
    return;
  }
  if (state.root == variable) {  // A gradient stays its leaf's.
    const NoGrad guard;
    const bool is_copied = is_rerun || state.layout || source.state_->refusal;
    return is_copied || source.state_->variable_now()->depends_on(*variable) ? write(value)
                                                                             : State::share(variable, *source.state_);
  }
  // Any other name simply becomes one of the source's, or of a new variable that shows it.
  const Tensor old = read();
  const bool is_whole = !source.state_->layout && !source.state_->refusal;
  const std::shared_ptr<State> next = (is_whole ? source : Alias(value)).state_->relative();
  if (!is_whole) State::share(next->variable_now(), *source.state_);
  VariableRef root = state.layout ? new_root(tape_of(old)) : state.root;
  NodeRef dropped;
  const Lock lock(variables_mutex());
  dropped = state.forget_node();
  state.viewed.swap(next->viewed);
  state.root.swap(root);
  state.owner = next->owner;
  state.layout.reset();
  state.part = State::Part::Whole;
  state.tape_kind = State::Tape::OfRoot;
}

void Alias::set_gradient(const Tensor& leaf, const Alias& source) {
  if (const std::optional<Alias> present = gradient_of(leaf); present && present->has_at({}, source)) return;
  const Tensor value = source.read();
  Tensor checked = leaf.detach();
  checked.set_requires_grad(leaf.requires_grad() && leaf.is_leaf()).set_grad(value);  // Raises if it does not fit.
  leaf.set_grad({});
  leaf.set_grad(value);
  std::unique_lock lock(tape_of(leaf)->mutex);
  const VariableRef variable = tape_of(leaf)->grad;
  lock.unlock();
  if (variable) State::share(variable, *source.state_);
}

void Alias::clear_gradient() const { place_on_tape().set_grad({}); }

// Optimizers, ranks and imported models know a module's buffer by its variable, so that stays with the module if it
// can.
Alias Alias::buffer(const Alias& source, const Alias* before) {
  const Tensor value = source.read();
  VariableRef own = before != nullptr ? before->state_->own_variable : nullptr;
  const Tensor old = own ? own->get() : Tensor();
  if (own) autograd::check_state_may_change();
  if (own && autograd::Rerun::current() == nullptr && !old.requires_grad() && old.shape() == value.shape() &&
      old.dtype() == value.dtype() && old.device() == value.device()) {
    const VariableRef left = own->leave_views_behind();
    {
      const Lock lock(variables_mutex());
      before->state_->own_variable = left;
    }
    own->update(node_of(ops::compact(value.detach())));
  } else {
    own = std::make_shared<Variable>(ops::compact(value.detach()));
  }
  const Alias made(VariableAccess::parameter(own), true);
  State::share(own, *source.state_);
  made.state_->root = source.state_->variable_now() == own ? source.state_->root : new_root(tape_of(value));
  own->is_rebound = true;
  return made;
}

Parameter Alias::parameter(bool requires_grad) const {
  const Parameter made(read(), requires_grad);
  State::share(std::static_pointer_cast<Variable>(VariableAccess::variable(made)), *state_);
  return made;
}

Parameter Alias::variable() const { return VariableAccess::parameter(state_->own_variable); }

Parameter Alias::stand_in(const Tensor& value) { return VariableAccess::parameter(std::make_shared<Variable>(value)); }

Tensor Alias::place_on_tape() const {
  const Tensor value = read();
  return assembled(
      {}, value.requires_grad() || (state_->layout && !state_->is_own_root()) ? tape_of(value) : state_->root->leaf());
}

bool Alias::is_at(const Tensor& place) const { return tape_of(place_on_tape()) == tape_of(place); }

bool Alias::shares(const Tensor& place) const {
  const State& state = *state_;
  const TapeRef& watched = tape_of(place);
  const bool is_roots = state.root->leaf() == watched;
  if (is_roots && state.root != state.own_variable && state.root.use_count() > 1) return true;
  return watched->use_count() > 1U + unsigned{is_roots} + unsigned{state.tape == watched};
}

Tensor clone(const Tensor& x) { return ops::compact(x[{}]); }

}  // namespace frit::detail
