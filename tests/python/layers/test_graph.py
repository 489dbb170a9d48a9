"""Aggregation over graphs, and the layers, against their definitions edge by edge in PyTorch."""

import copy
import subprocess

import numpy as np
import pytest
import torch

import frit
from frit import nn
from sparse_support import assert_matches_dense, draw
from support import assert_close, assert_equal, counting

REDUCTIONS = {"sum": "sum", "mean": "mean", "max": "amax", "min": "amin"}


def random_edges(sources, targets, count=900):
    """With parallel edges, loops, a hub on each side, and a target that no edge reaches."""
    rng = np.random.default_rng(0)
    edges = np.stack([rng.integers(0, sources, count), rng.integers(1, targets, count)])
    edges[1, : count // 3] = edges[0, -count // 3 :] = 2
    return edges


def reference_aggregate(x, edges, targets, aggr, weights=None):
    messages = x[..., edges[0], :] * (1 if weights is None else weights[:, None])
    index = torch.tensor(edges[1])[:, None].expand(messages.shape)
    start = torch.zeros(*x.shape[:-2], targets, x.shape[-1], dtype=x.dtype)
    return start.scatter_reduce(-2, index, messages, REDUCTIONS[aggr], include_self=False)


@pytest.mark.parametrize(
    ("aggr", "shape"),
    [("sum", (50, 8)), ("mean", (2, 50, 4)), ("max", (50, 8)), ("max", (50, 67)), ("min", (2, 50, 4))],
)
def test_aggregation(device, aggr, shape):
    edges = random_edges(50, 70)
    graph = nn.Graph(frit.asarray(edges), (50, 70))
    assert (graph.num_sources, graph.num_targets, graph.num_edges) == (50, 70, 900)
    for operands in ([draw(shape)], [draw(shape), draw(900)]):
        assert_matches_dense(
            lambda x, w=None: graph.aggregate(x, aggr, w),
            lambda x, w=None: reference_aggregate(x, edges, 70, aggr, w),
            operands,
        )


def test_extremes_with_ties_nan_and_infinities(device):
    hub = nn.Graph([[*range(299, -1, -1), 0], [0] * 300 + [1]], (300, 3))
    numbers = np.zeros((300, 4), np.float32)
    numbers[[70, 200], 0], numbers[[100, 250], 1], numbers[:, 2], numbers[299, 3] = 5, [9, np.nan], -np.inf, 1
    x = frit.asarray(numbers, requires_grad=True)
    largest = hub.aggregate(x, "max")
    assert_equal(largest, [[5, np.nan, -np.inf, 1], [0, 0, -np.inf, 0], [0, 0, 0, 0]])
    largest[0].sum().backward()
    assert np.argwhere(x.grad.numpy()).tolist() == [[0, 2], [70, 0], [250, 1], [299, 3]]


def test_graphs_without_edges(device):
    graph, x = nn.Graph(np.zeros((2, 0), int), 3), frit.ones(3, 4, requires_grad=True)
    for aggr in REDUCTIONS:
        assert_equal(graph.aggregate(x, aggr), np.zeros((3, 4)))
    layer = nn.GCNConv(4, 4)
    assert_close(layer(x, graph), layer.lin(x).numpy())


def reference_gcn(x, edges, weights, state, improved=False, add_self_loops=True, normalize=True):
    nodes = len(x)
    if normalize and add_self_loops:
        is_loop = edges[0] == edges[1]
        loops = list(torch.full((nodes,), 2.0 if improved else 1.0, dtype=x.dtype))
        for edge in np.flatnonzero(is_loop):
            loops[edges[0, edge]] = weights[edge]
        edges = np.hstack([edges[:, ~is_loop], np.tile(np.arange(nodes), (2, 1))])
        weights = torch.cat([weights[~is_loop], torch.stack(loops)])
    if normalize:
        degrees = torch.zeros(nodes, dtype=x.dtype).index_add(0, torch.tensor(edges[1]), weights)
        factors = torch.where(degrees == 0, 0, degrees.clamp(min=1e-30) ** -0.5)
        weights = factors[edges[0]] * weights * factors[edges[1]]
    return reference_aggregate(x @ state["lin.weight"].T, edges, nodes, "sum", weights) + state["bias"]


def random_state(layer):
    state = {name: draw(value.shape, seed=len(name)) for name, value in layer.state_dict().items()}
    layer.load_state_dict({name: frit.asarray(value) for name, value in state.items()})
    return {name: torch.tensor(value).double().requires_grad_() for name, value in state.items()}


def check_gcn(**options):
    edges, layer = random_edges(40, 40, 300), nn.GCNConv(6, 8, **options)
    assert {name: value.shape for name, value in layer.state_dict().items()} == {"bias": (8,), "lin.weight": (8, 6)}
    state, x = random_state(layer), draw((40, 6))
    assert_matches_dense(
        lambda x, w: layer(x, frit.asarray(edges), w),
        lambda x, w: reference_gcn(x, edges, w, state, **options),
        [x, abs(draw(300)) + np.float32(0.1)],
    )
    result = layer(frit.asarray(x), nn.Graph(edges, 40))
    expected = reference_gcn(torch.tensor(x).double(), edges, torch.ones(300).double(), state, **options)
    assert_close(result, expected)
    result.square().sum().backward()
    expected.square().sum().backward()
    for name, parameter in layer.named_parameters():
        assert_close(parameter.grad, state[name].grad)


def check_sage(**options):
    edges, layer = random_edges(40, 30, 300), nn.SAGEConv((8, 5), 4, **options)
    keys = {"lin_l.weight"} | ({"lin_l.bias", "lin_r.weight"} if "bias" not in options else set())
    assert set(layer.state_dict()) == keys | ({"lin.weight", "lin.bias"} if "project" in options else set())
    state = random_state(layer)

    def linear(name, x):
        return torch.nn.functional.linear(x, state[f"{name}.weight"], state.get(f"{name}.bias"))

    def reference(sources, targets):
        sources = linear("lin", sources).relu() if "project" in options else sources
        result = linear("lin_l", reference_aggregate(sources, edges, 30, options.get("aggr", "mean")))
        if "normalize" in options:
            return torch.nn.functional.normalize(result, dim=-1) + targets.sum()
        return result + linear("lin_r", targets)

    def ours(sources, targets):
        return layer((sources, targets), frit.asarray(edges)) + (targets.sum() if "normalize" in options else 0)

    assert_matches_dense(ours, reference, [draw((40, 8)), draw((30, 5))])


def test_layers(device):
    check_gcn()
    check_sage()


def test_options_of_the_layers():
    check_gcn(improved=True)
    check_gcn(add_self_loops=False)
    check_gcn(normalize=False)
    check_sage(aggr="max", project=True)
    check_sage(normalize=True, root_weight=False, bias=False)


@pytest.mark.parametrize("layer", ["gcn", "sage"])
def test_the_example_learns(layer):
    command = ["classify_nodes", "--device", "cpu", "--layer", layer, "--nodes", "4000"]
    last_line = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
    assert float(last_line.removeprefix("test accuracy")) > 0.8


def test_edges_are_analysed_once(device):
    edges, x = frit.asarray(random_edges(40, 40, 300)), frit.randn(40, 6)
    layer, cached = nn.GCNConv(6, 8), nn.GCNConv(6, 8, cached=True)
    first, kept = layer(x, edges).numpy(), cached(x, edges).numpy()
    with counting() as counts:
        frit.eval(layer(x, edges))
    assert counts.waits == 0
    edges[0, :100] = 7
    assert not np.allclose(layer(x, edges).numpy(), first)
    assert_close(cached(x, edges), kept)
    assert_close(copy.deepcopy(cached)(x, edges), kept)


def test_bad_graphs_are_refused():
    graph, x = nn.Graph([[0, 1], [1, 2]], 3), frit.ones(3, 2)
    for call, error, message in [
        (lambda: nn.Graph([[0, 1], [1, 3]], 3), frit.IndexError, r"edge_index\[1\]\[1\] is 3"),
        (lambda: nn.Graph([[0, 1]], 3), frit.ShapeError, r"\[2, edges\]"),
        (lambda: nn.Graph([[0.0], [1.0]], 3), frit.DTypeError, "integers"),
        (lambda: graph.aggregate(x[:2]), frit.ShapeError, "features must have"),
        (lambda: graph.aggregate(x, "median"), frit.ValueError, "aggr must be one of"),
        (lambda: graph.aggregate(x, "sum", frit.ones(3)), frit.ShapeError, "2 values"),
        (lambda: graph.aggregate(x * 1j, "max"), frit.DTypeError, "complex"),
        (lambda: nn.GCNConv(2, 2, add_self_loops=True, normalize=False), frit.ValueError, "needs normalize"),
        (lambda: nn.GCNConv(2, 2)(x, nn.Graph([[0], [1]], (3, 2))), frit.ShapeError, "as many sources as targets"),
        (lambda: nn.SAGEConv(2, 2)((x, x[:1]), graph), frit.ShapeError, r"targets' features must have the shape \[3\]"),
    ]:
        with pytest.raises(error, match=message):
            call()
