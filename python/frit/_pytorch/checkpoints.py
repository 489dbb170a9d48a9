"""Checkpointed parts of a captured graph."""

from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

# For each function that may draw: the position and name of the argument that turns that off by being 0 or False.
_SWITCHES = {
    "dropout": ((1, "p"), (2, "training")),
    "scaled_dot_product_attention": ((4, "dropout_p"),),
    "multi_head_attention_forward": ((10, "dropout_p"), (13, "training")),
}
_RANDOM_WORDS = ("rand", "bernoulli", "normal_", "uniform", "multinomial", "exponential", "gumbel", "poisson", "rrelu")


def _may_draw(node: Any) -> bool:
    name = getattr(node.target, "__name__", str(node.target))
    if not node.op.startswith("call"):
        return False
    if node.op == "call_module" or name == "normal" or any(word in name for word in _RANDOM_WORDS):
        return True
    if name not in _SWITCHES:
        return "dropout" in name
    usual = name != "scaled_dot_product_attention"
    return all(node.args[i] if i < len(node.args) else node.kwargs.get(key, usual) for i, key in _SWITCHES[name])


def _run_part(part: Any, *args: Any) -> Any:
    """A part that draws random numbers keeps its values, since a recording cannot draw the same ones again."""
    graphs = [module.graph for module in part.modules() if isinstance(module, torch.fx.GraphModule)]
    if any(_may_draw(node) for graph in graphs for node in graph.nodes):
        return part(*args)
    return checkpoint(part, *args, use_reentrant=False, preserve_rng_state=False)


def make_runnable(graph: Any) -> None:
    """PyTorch's own form of a checkpoint draws other random numbers when it runs again, unless Inductor compiles it."""
    for module in graph.modules():
        nodes = module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ()
        for node in nodes:
            if getattr(node.target, "__name__", None) == "tag_activation_checkpoint":
                node.target, node.kwargs = _run_part, {}
                module.recompile()
