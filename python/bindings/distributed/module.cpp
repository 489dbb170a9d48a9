// The extension module under `frit.distributed`.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/shared_ptr.h>

#include <frit/distributed.hpp>

#include "../casters.hpp"
#include "layers.hpp"

using namespace frit;
using namespace frit::distributed;

namespace {

// A guard that ends when Python says so.
template <class Guard>
struct Scope {
  std::optional<Guard> guard;
};

void bind_groups(nb::module_& m) {
  nb::class_<Group>(m, "Group")
      .def("rank", &Group::rank)
      .def("size", &Group::size)
      .def("split", &Group::split, Waits())
      .def("share_of", [](const Group& group, std::int64_t total) {
        const Slice share = group.share_of(total);
        return std::pair(share.start, share.stop);
      });
  m.def("world", &world, Waits());
  m.def("local_rank", &local_rank, Waits());
  m.def("local_device", &local_device, Waits());
  m.def("set_timeout", [](double seconds) { set_timeout(std::chrono::duration<double>(seconds)); });
  m.def(
      "mesh",
      [](std::optional<int> data, int tensor, int pipeline) {
        const Mesh mesh({data, tensor, pipeline});
        return std::vector{mesh.data, mesh.tensor, mesh.pipeline};
      },
      nb::arg().none(), nb::arg(), nb::arg(), Waits());
}

void bind_collectives(nb::module_& m) {
  m.def("barrier", &barrier, Waits());
  m.def(
      "all_reduce",
      [](const Tensor& x, int op, const Group& group) { return all_reduce(x, static_cast<ReduceOp>(op), group); },
      Waits());
  m.def(
      "reduce_scatter",
      [](const Tensor& x, int op, const Group& group, std::int64_t axis) {
        return reduce_scatter(x, static_cast<ReduceOp>(op), group, axis);
      },
      Waits());
  m.def(
      "all_gather",
      [](const Tensor& x, const Group& group, std::int64_t axis, std::optional<std::int64_t> total) {
        return all_gather(x, group, {axis, total});
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), Waits());
  m.def("broadcast", &broadcast, Waits());
  m.def("all_to_all", &all_to_all, Waits());
  for (const auto& [name, function] :
       {std::pair("send", &distributed::send), std::pair("receive_like", &receive_like)}) {
    m.def(
        name,
        [call = function](const Tensor& x, int peer, const Group& group, int tag, bool differentiable) {
          return call(x, peer, group, {tag, differentiable});
        },
        Waits());
  }
  m.def(
      "receive",
      [](int from, const Group& group, int tag, std::optional<Device> device) {
        return receive(from, group, {tag, device.value_or(default_device())});
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), Waits());
  m.def("traffic", [] {
    const Traffic counts = traffic();
    return nb::make_tuple(counts.calls, counts.nccl_calls, counts.bytes_sent);
  });
}

void bind_data_parallel(nb::module_& m) {
  m.def(
      "broadcast_parameters",
      [](nn::Module& model, int root, const Group& group) { broadcast_parameters(model, root, group); }, Waits());
  m.def(
      "data_parallel",
      [](nn::Module& model, const Group& group, std::int64_t bucket_bytes, bool buffers, bool finds_unused) {
        data_parallel(model, group, {bucket_bytes, buffers, finds_unused});
      },
      Waits());
  m.def(
      "fully_shard",
      [](nn::Module& model, const Group& group, const std::optional<std::vector<nn::Module*>>& blocks, bool buffers) {
        fully_shard(model, group, {blocks, buffers});
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), Waits());
  m.def("sharded", &sharded, Waits());
  nb::class_<Scope<NoSync>>(m, "NoSync")
      .def("__init__", [](Scope<NoSync>* self) { (new (self) Scope<NoSync>)->guard.emplace(); })
      .def("close", [](Scope<NoSync>& self) { self.guard.reset(); });
  nb::class_<Scope<Gathered>>(m, "Gathered")
      .def(
          "__init__",
          [](Scope<Gathered>* self, nn::Module& module) { (new (self) Scope<Gathered>)->guard.emplace(module); },
          Waits())
      .def("close", [](Scope<Gathered>& self) { self.guard.reset(); }, Waits());
}

void bind_model_parallel(nb::module_& m) {
  nb::class_<Split>(m, "Split").def(nb::init<std::int64_t, std::int64_t>());
  m.def("split_parameter", &split_parameter, Waits());
  m.def("copy_to_group", &copy_to_group, Waits());
  m.def("reduce_from_group", &reduce_from_group, Waits());
  m.def("scatter_to_group", &scatter_to_group, Waits());
  m.def("gather_from_group", &gather_from_group, Waits());
  nb::class_<Pipeline>(m, "Pipeline")
      .def(
          "__init__",
          [](Pipeline* self, nn::Module& model, const std::function<Tensor(const Tensor&)>& forward,
             const std::vector<Parameter>& variables, const Group& group, std::optional<std::int64_t> micro_batches,
             optim::GradScaler* scaler) {
            new (self) Pipeline(model, {forward, {}, variables}, group, {micro_batches, scaler});
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), Waits())
      .def("loss", &Pipeline::loss, Waits())
      .def("output", &Pipeline::operator(), Waits());
}

void bind_checkpoints(nb::module_& m) {
  using std::filesystem::path;
  m.def("full_state_dict", [](const nn::Module& model) { return full_state_dict(model); }, Waits());
  m.def(
      "save_checkpoint",
      [](const path& file, const nn::Module& model, optim::Optimizer* optimizer) {
        save_checkpoint(file, model, optimizer);
      },
      nb::arg(), nb::arg(), nb::arg().none(), Waits());
  m.def(
      "load_checkpoint",
      [](const path& file, nn::Module& model, optim::Optimizer* optimizer) { load_checkpoint(file, model, optimizer); },
      nb::arg(), nb::arg(), nb::arg().none(), Waits());
}

}  // namespace

NB_MODULE(_distributed, m) {
  wait_for_threads_at_exit();
  bind_groups(m);
  bind_collectives(m);
  bind_data_parallel(m);
  bind_model_parallel(m);
  bind_checkpoints(m);
  bind_parallel_layers(m);
}
