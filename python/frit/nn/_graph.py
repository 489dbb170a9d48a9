"""Graph networks, with PyTorch Geometric's arguments, initialisation and state-dict keys."""

from __future__ import annotations

from typing import Any, Literal

from .. import _core, _errors
from .._arguments import DeviceLike, options
from .._core import DType
from .._handle import raw, raw_or_none
from .._tensor import Tensor, wrap
from ..sparse._construction import Data, host_indices
from ..sparse._matrix import Matrix, choice, wrap_matrix
from ._layers import Linear
from ._native import NativeModule
from ._parameter import Parameter

type Aggregation = Literal["sum", "add", "mean", "max", "min"]


class Graph:
    """Directed edges from `edge_index[0]` to `edge_index[1]`, analysed once. It serves every device.

    For a bipartite graph, `num_nodes` is the pair of the numbers of sources and targets.
    """

    def __init__(self, edge_index: Data, num_nodes: int | tuple[int, int]) -> None:
        self._edges = wrap(host_indices(edge_index))
        self._sizes = num_nodes if isinstance(num_nodes, tuple) else (num_nodes, num_nodes)
        self._value = _core.graph(raw(self._edges), *self._sizes)

    @property
    def num_sources(self) -> int:
        return self._sizes[0]

    @property
    def num_targets(self) -> int:
        return self._sizes[1]

    @property
    def num_edges(self) -> int:
        return self._edges.shape[1]

    def aggregate(self, x: Tensor, aggr: Aggregation = "sum", edge_weight: Tensor | None = None) -> Tensor:
        """Reduces, for each target, the weighted rows of x [..., sources, features] that its edges bring."""
        return wrap(self._value.aggregate(raw(x), choice(_core.Aggregation, aggr, "aggr"), raw_or_none(edge_weight)))

    def adjacency(self, edge_weight: Tensor) -> Matrix:
        """The matrix [targets, sources] of the edges' weights. Those of parallel edges are summed."""
        return wrap_matrix(self._value.adjacency(raw(edge_weight)))

    def normalized_adjacency(self, edge_weight: Tensor, loop_weight: float = 1.0) -> Matrix:
        """The adjacency with loops, scaled on both sides by the inverse square roots of its rows' sums."""
        return wrap_matrix(self._value.normalized_adjacency(raw(edge_weight), loop_weight))

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self._edges, self._sizes)

    def __repr__(self) -> str:
        return f"Graph(num_sources={self.num_sources}, num_targets={self.num_targets}, num_edges={self.num_edges})"


def _count_nodes(layer: str, x: Tensor) -> int:
    if len(raw(x).shape()) < 2:
        raise _errors.ShapeError(f"{layer}: needs features [..., nodes, channels], not shape {list(x.shape)}")
    return x.shape[-2]


class _GraphLayer(NativeModule):
    _last_graph: Graph | None = None

    def _graph_of(self, edges: Graph | Tensor, sizes: tuple[int, int]) -> Graph:
        """A tensor of edges is analysed again only when it is another one."""
        if isinstance(edges, Graph):
            return edges
        last = self._last_graph
        if last is None or last._sizes != sizes or not raw(edges).same(raw(last._edges)):
            last = self._last_graph = Graph(edges, sizes)
        return last


class GCNConv(_GraphLayer):
    """Kipf and Welling's graph convolution: the normalized adjacency times `lin(x)`, plus `bias`."""

    _native = _core.GCNConv
    improved: bool
    cached: bool
    add_self_loops: bool
    normalize: bool
    lin: Linear
    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        improved: bool = False,
        cached: bool = False,
        add_self_loops: bool | None = None,
        normalize: bool = True,
        bias: bool = True,
        *,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        loops = normalize if add_self_loops is None else add_self_loops
        flags = bool(improved), bool(cached), bool(loops), bool(normalize), bool(bias)
        self._take(_core.GCNConv.new(in_channels, out_channels, *flags, options(dtype, device)))
        self.in_channels, self.out_channels = in_channels, out_channels
        self._cached: Matrix | None = None

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}"

    def forward(self, x: Tensor, edge_index: Graph | Tensor, edge_weight: Tensor | None = None) -> Tensor:
        nodes = _count_nodes("GCNConv", x)
        known = None if self._cached is None else self._cached._value
        # With a cached matrix, new edges are not even analysed.
        graph = (self._last_graph if known is not None else None) or self._graph_of(edge_index, (nodes, nodes))
        output, matrix = _core.GCNConv.forward(self, x, graph._value, edge_weight, known)
        self._cached = None if matrix is None else wrap_matrix(matrix)
        return output


class SAGEConv(_GraphLayer):
    """GraphSAGE: `lin_l` of the aggregated neighbours, plus `lin_r` of the node. A bipartite graph takes pairs."""

    _native = _core.SAGEConv
    normalize: bool
    lin_l: Linear

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        aggr: Aggregation = "mean",
        normalize: bool = False,
        root_weight: bool = True,
        project: bool = False,
        bias: bool = True,
        *,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        choice(_core.Aggregation, aggr, "aggr")
        sizes = in_channels if isinstance(in_channels, tuple) else (in_channels, in_channels)
        flags = bool(normalize), bool(root_weight), bool(project), bool(bias)
        self.lin: Linear | None = None
        self.lin_r: Linear | None = None
        self._take(_core.SAGEConv.new(*sizes, out_channels, *flags, options(dtype, device)))
        self.in_channels, self.out_channels, self.aggr = in_channels, out_channels, aggr

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, aggr={self.aggr}"

    def forward(
        self,
        x: Tensor | tuple[Tensor, Tensor | None],
        edge_index: Graph | Tensor,
        size: tuple[int, int] | None = None,
    ) -> Tensor:
        sources, targets = x if isinstance(x, tuple) else (x, x)
        sizes = size or (
            _count_nodes("SAGEConv", sources),
            _count_nodes("SAGEConv", sources if targets is None else targets),
        )
        graph = self._graph_of(edge_index, sizes)
        return _core.SAGEConv.forward(
            self, sources, targets, graph._value, choice(_core.Aggregation, self.aggr, "aggr")
        )
