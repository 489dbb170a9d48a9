"""Programs that every rank runs to check training, against a twin of the model that it trains alone."""

import copy
import os
import signal
import time
from pathlib import Path

import numpy as np

import frit
from frit import distributed as dist
from frit import nn
from frit.nn import functional as F
from ranks_support import close, refused


class Language(nn.Module):
    """No size is a multiple of 2 or 4, one parameter is frozen, and the output layer is tied."""

    def __init__(self, checkpoints=False):
        super().__init__()
        self.tokens = nn.Embedding(11, 15)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(15, 5, 23, 0, "gelu", batch_first=True) for _ in range(3)
        )
        self.head = nn.Linear(15, 11)
        self.head.weight = self.tokens.weight
        self.gain = nn.Parameter(frit.full((1,), 0.3))
        self.blocks[1].linear1.weight.requires_grad_(False)
        self.checkpoints = checkpoints
        self.own = slice(0, 3)

    def forward(self, x):
        x = self.tokens(x) if x.ndim == 2 else x
        for block in list(self.blocks)[self.own]:
            x = frit.checkpoint(block, x) if self.checkpoints else block(x)
        return self.head(x) * self.gain if self.own.stop == 3 else x


def loss_of(logits, targets):
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def spread(model, layout):
    """`layout` is like "tensor=2,shard". Returns the mesh and the loss of a batch."""
    options = dict(part.partition("=")[::2] for part in layout.split(","))
    mesh = dist.Mesh(tensor=int(options.get("tensor", 1)), pipeline=int(options.get("pipeline", 1)))
    for block in model.blocks:
        block.self_attn = dist.ParallelAttention(block.self_attn, mesh.tensor)
        block.linear1 = dist.ColumnParallelLinear(block.linear1, mesh.tensor)
        block.linear2 = dist.RowParallelLinear(block.linear2, mesh.tensor)
    model.own = mesh.pipeline.share_of(3)
    uses = [*list(model.blocks)[model.own], *[model.tokens] * (model.own.start == 0)]
    uses += [model.head, model.gain] * (model.own.stop == 3)
    pipeline = dist.Pipeline(model, lambda x: model(x), mesh.pipeline, uses=uses)
    (dist.fully_shard if "shard" in options else dist.data_parallel)(model, mesh.data)
    return mesh, lambda _, batch: pipeline.loss(*batch, loss_of)


def loader():
    """The last batch has one example, so other ranks have none."""
    tokens = frit.asarray(np.random.default_rng(0).integers(0, 11, (22, 7)))
    return frit.data.DataLoader(frit.data.TensorDataset(tokens[:, :-1], tokens[:, 1:]), 7, shuffle=True, seed=1)


def trainer(model, loss, epochs, **options):
    # A large epsilon, or Adam would blow up the rounding in gradients that are zero, such as the keys' bias.
    optimizer = frit.optim.AdamW(model.parameters(), lr=0.01, eps=1e-3)
    return frit.Trainer(model, optimizer, loss, epochs=epochs, max_grad_norm=0.5, progress=False, **options)


def alone(model, batch):
    return loss_of(model(batch[0]), batch[1])


def same_weights(model, twin, tolerance=2e-5):
    whole, expected = dist.full_state_dict(model), twin.state_dict()
    assert whole.keys() == expected.keys()
    for name, value in expected.items():
        close(whole[name], value, tolerance)


def follows_one_process(layout, variant="plain"):
    model = Language(variant == "checkpoints")
    twin = model.clone()
    mesh, loss = spread(model, layout)
    options = {"accumulate": 3} if variant == "accumulate" else {}
    tolerance = 2e-5
    if variant in ("bfloat16", "float16"):
        options, tolerance = {"autocast": frit.DType[variant]}, 2e-2
    ours = trainer(model, loss, 2, **options).fit(dist.sharded(loader(), mesh.data), dist.sharded(loader(), mesh.data))
    expected = trainer(twin, alone, 2, **options).fit(loader(), loader())
    for name in ("loss", "val_loss"):
        close([epoch[name] for epoch in ours.history], [epoch[name] for epoch in expected.history], tolerance)
    assert expected.history[1]["val_loss"] < expected.history[0]["val_loss"]
    same_weights(model, twin, tolerance)


def resumes(layout, epochs, folder):
    """Goes on from whatever checkpoint is there."""
    epochs, folder = int(epochs), Path(folder)
    model = Language()
    twin = model.clone()
    mesh, loss = spread(model, layout)
    steps = []
    files = {"checkpoint": folder / "run.safetensors", "best_weights": folder / "best.safetensors"}
    ours = trainer(model, loss, epochs, **files, log_every=1, on_log=steps.append).fit(
        dist.sharded(loader(), mesh.data)
    )
    expected = trainer(twin, alone, epochs).fit(loader())
    assert {report.epoch for report in steps} == {epochs}
    close([epoch["loss"] for epoch in ours.history], [epoch["loss"] for epoch in expected.history])
    same_weights(model, twin)
    twin.load_state_dict(frit.load(files["best_weights"]))
    same_weights(model, twin, 0)


def own_loop(layout, folder):
    """Saves from one layout, and loads into a sharded model and into a plain one."""
    path = Path(folder) / "own.safetensors"
    batch = next(iter(loader()))
    models = [Language() for _ in range(3)]
    losses = [spread(models[0], layout)[1], spread(models[1], "shard")[1], alone]
    optimizers = [frit.optim.SGD(model.parameters(), lr=0.1, momentum=0.9) for model in models]
    for model, loss, optimizer in zip(models, losses, optimizers, strict=True):
        if model is not models[0]:
            dist.load_checkpoint(path, model, optimizer)
        for step in range(2 if model is models[0] else 1):
            if step == 1:
                dist.save_checkpoint(path, model, optimizer)
            optimizer.zero_grad()
            loss(model, batch).backward()
            optimizer.step()
    for model in models[:2]:
        same_weights(model, models[2])
    refused(frit.Error, "param_groups", dist.load_checkpoint, path, models[1], frit.optim.Adam(models[1].parameters()))
    same_weights(models[1], models[2])
    refused(frit.ValueError, "weight", dist.load_checkpoint, path, nn.Linear(2, 2))
    other = Language()
    if dist.world().rank == 0:
        frit.save(other.state_dict(), path)
    dist.barrier()
    dist.load_checkpoint(path, models[1])
    same_weights(models[1], other, 0)
    refused(frit.FileError, "", dist.save_checkpoint, path / "under a file", models[1])


def data_parallel():
    rank, size = dist.world().rank, dist.world().size
    for finds_unused in (False, True):
        frit.manual_seed(rank)
        model = nn.ModuleDict(
            {name: nn.Linear(5, 5) for name in ("all", "first", "none")} | {"norm": nn.BatchNorm1d(5)}
        )
        dist.data_parallel(model, bucket_bytes=100, find_unused_parameters=finds_unused)
        twin = model.clone()
        frit.manual_seed(0)
        inputs = frit.randn(2, size, 4, 5)

        def loss(net, batch, rank, inputs=inputs):
            x = net["norm"](net["all"](inputs[batch, rank]))
            return frit.sin(net["first"](x) if rank == 0 else x).mean()

        calls = dist.traffic().calls
        with dist.no_sync():
            loss(model, 0, rank).backward()
        frit.eval()
        assert dist.traffic().calls == calls
        loss(model, 1, rank).backward()
        for other in range(size):
            (loss(twin, 0, other) / size + loss(twin, 1, other) / size).backward()
            if other == 0:
                same_weights(model, twin)  # With the first rank's statistics.
        for ours, expected in zip(model.parameters(), twin.parameters(), strict=True):
            if expected.grad is not None:
                close(ours.grad, expected.grad)
            else:
                assert ours.grad is None if finds_unused else not ours.grad.any()
    refused(frit.ValueError, "data parallel already", dist.fully_shard, model)
    refused(frit.ValueError, "data parallel already", dist.ColumnParallelLinear, model["all"], dist.world())

    examples = frit.data.TensorDataset(frit.arange(25), frit.arange(25))
    own = dist.sharded(frit.data.DataLoader(examples, 7, shuffle=True, seed=rank))
    whole = frit.data.DataLoader(examples, 7, shuffle=True, seed=0)
    for _ in range(2):
        for (part, _), (batch, _) in zip(own, whole, strict=True):
            close(part, batch[dist.world().share_of(len(batch))], 0)


def seeds():
    world = dist.world()
    model = dist.data_parallel(nn.Linear(2, 2))
    weights, masks = (dist.all_gather(x[None]).numpy() for x in (frit.rand(64), nn.functional.dropout(frit.ones(64))))
    assert model.training and len({row.tobytes() for row in weights}) == 1
    assert len({row.tobytes() for row in masks}) == world.size


def skips_one_step_on_all_ranks(model, loss_of, culprit):
    """`loss_of(index)` gets a bad index on one rank. All ranks raise, none updates, and the next step works."""
    rank = dist.world().rank
    optimizer = frit.optim.SGD(model.parameters(), 1)
    before = [p.tolist() for p in model.parameters()]
    loss_of(frit.asarray([9 if rank == culprit else 0] * 4)).backward()
    try:
        optimizer.step()
        raise AssertionError("the step did not raise")
    except IndexError as error:
        assert "another rank" in str(error) or (rank == culprit and "9 is out of range" in str(error))
    assert [p.tolist() for p in model.parameters()] == before
    optimizer.zero_grad()
    loss_of(frit.asarray([0] * 4)).backward()
    optimizer.step()
    assert [p.tolist() for p in model.parameters()] != before
    dist.barrier()


def bad_label():
    last = dist.world().size - 1
    for spread in (dist.data_parallel, dist.fully_shard):
        model = spread(nn.Sequential(nn.Linear(2, 8), nn.Linear(8, 8)))
        skips_one_step_on_all_ranks(model, lambda y, m=model: nn.functional.cross_entropy(m(frit.ones(4, 2)), y), last)

    split = nn.Sequential(
        nn.Embedding(3, 2),
        dist.ColumnParallelLinear(nn.Linear(2, 8), dist.world()),
        dist.RowParallelLinear(nn.Linear(8, 3), dist.world()),
    )
    skips_one_step_on_all_ranks(split, lambda tokens: split(tokens).square().sum(), last)

    stages = nn.Sequential(nn.Embedding(3, 3), *(nn.Linear(3, 3) for _ in range(last)))
    piped = dist.Pipeline(stages)
    good = frit.asarray([0] * 4)
    skips_one_step_on_all_ranks(stages, lambda tokens: piped.loss(tokens, good, lambda y, _: y.sum()), 0)
    skips_one_step_on_all_ranks(stages, lambda y: piped.loss(good, y, nn.functional.cross_entropy), last)


def overlaps(folder):
    """A bucket is under way before the backward pass has reached the first layer, and is waited for only afterwards."""
    model = dist.data_parallel(nn.Sequential(*(nn.Linear(64, 64) for _ in range(3))), bucket_bytes=10_000)
    loss = model(frit.ones(8, 64)).sum()
    frit.eval()
    with frit.profile() as profile:
        loss.backward()
        frit.eval()
    path = Path(folder) / f"{dist.world().rank}.json"
    profile.save_trace(path)
    names = path.read_text()
    assert names.index("collective") < names.rindex("matmul") < names.index("wait for a collective")


def sharded_module():
    world = dist.world()
    model = nn.Sequential(nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(12, 5), nn.LayerNorm(5))
    twin = model.clone()
    dist.fully_shard(model, blocks=[model[3]])
    assert dist.all_reduce(frit.asarray([p.numel() for p in model.parameters()])).tolist() == [27, 3, 3, 3, 60, 5, 5, 5]
    with dist.gathered(model[3]), frit.no_grad():
        for net in (model, twin):
            net[3].weight[1] = 0.25
    x = frit.randn(4, 1, 4, 4)
    for net in (model, twin):
        loss = frit.sin(net(x)).mean() + net[3](frit.ones(12)).sum()
        loss.backward(retain_graph=True)
        loss.backward()
    for norm_type in (2, np.inf):
        close(*(nn.utils.clip_grad_norm_(net.parameters(), 0.1, norm_type) for net in (model, twin)))
    for net in (model, twin):
        frit.optim.SGD(net.parameters(), lr=1).step()
    same_weights(model, twin)
    refused(frit.ShapeError, "", model.eval(), frit.ones(1, 1, 9, 9))
    assert all(p.ndim == 1 for p in model.parameters())
    refused(frit.ValueError, "full_state_dict", copy.deepcopy, model)
    refused(frit.ValueError, "no part of the model", dist.fully_shard, twin, blocks=[nn.ReLU()])

    # One rank's overflow stops every rank's step.
    scaler, optimizer = frit.amp.GradScaler(), frit.optim.SGD(model.parameters(), lr=1)
    optimizer.zero_grad()
    scaler.scale(model[3](frit.ones(12)).sum()).backward()
    if world.rank == world.size - 1:
        model[3].weight.grad = model[3].weight.grad * np.inf
    scaler.step(optimizer)
    scaler.update()
    assert scaler.get_scale() == 2**15
    same_weights(model, twin)


def parallel_layers():
    world = dist.world()
    for options in [{}, {"kdim": 6, "vdim": 6, "add_bias_kv": True, "add_zero_attn": True, "batch_first": True}]:
        twin = nn.ModuleList([nn.MultiheadAttention(20, 5, **options), nn.Linear(20, 14), nn.Linear(14, 3)])
        model = twin.clone()
        model[0] = dist.ParallelAttention(model[0], world)
        model[1] = dist.ColumnParallelLinear(model[1], world, parts=2, gather_output=True)
        model[2] = dist.RowParallelLinear(model[2], world, unit=2, input_is_parallel=False)
        given = [frit.randn(4, 4, 20), frit.randn(4, 4, 6), frit.randn(20, 4, 4)]
        padding = frit.asarray(np.eye(4, dtype=bool))
        results = []
        for net in (model, twin):
            query, key, mask = (x.detach().requires_grad_() for x in given)
            key = key if options else query
            output, weights = net[0](query, key, key, padding, True, mask, not options)
            (frit.sin(net[2](net[1](output))).sum() + frit.square(weights).sum()).backward()
            frit.optim.SGD(net.parameters(), lr=0.1).step()
            results.append([output, weights, query.grad, key.grad, mask.grad])
        for pair in zip(*results, strict=True):
            close(*pair)
        same_weights(model, twin)
    refused(frit.ShapeError, "too few", dist.ParallelAttention, nn.MultiheadAttention(4, 2), world)
    refused(frit.ValueError, "split already", dist.split_parameter, model[1].weight, 1, world)


def pipeline():
    world = dist.world()
    model = nn.Sequential(nn.Linear(3, 9), nn.Tanh(), nn.Linear(9, 4), nn.Tanh(), nn.Linear(4, 2))
    model[0].requires_grad_(False)
    twin = model.clone()
    events = []
    for layer in model:
        layer.register_forward_hook(lambda *_: events.append("forward"))
    model[4].weight.register_hook(lambda gradient: 2 * gradient)
    twin[4].weight.register_hook(lambda gradient: 2 * gradient)
    stages = dist.Pipeline(model, micro_batches=4)
    held = [i for i in (0, 2, 4) if model[i].weight.numel() > 0]
    assert held == [2 * world.rank]
    x, y = frit.randn(10, 3), frit.randn(10, 2)
    close(stages(x), twin(x))
    with frit.no_grad():
        close(stages.loss(x, y, F.mse_loss), F.mse_loss(twin(x), y))
    losses = [stages.loss(x, y, F.mse_loss), F.mse_loss(twin(x), y)]
    for net, loss in zip((model, twin), losses, strict=True):
        (3 * loss).backward()
        frit.optim.SGD(net.parameters(), lr=0.1).step()
    close(*losses)
    same_weights(model, twin)
    refused(frit.ShapeError, "not one batch", stages.loss, x, y[:3], F.mse_loss)
    refused(frit.ValueError, "no stage uses 2.weight", dist.Pipeline, twin, twin[0])

    # One forward, one backward: a stage never has more micro-batches open than there are stages from it on.
    def stage(x):
        events.append("F")
        result = twin[2 * world.rank](x)
        result.register_hook(lambda _: events.append("B"))
        return result

    events.clear()
    twin.requires_grad_()
    dist.Pipeline(twin, stage, uses=[twin[2 * world.rank]], micro_batches=5).loss(x, y, F.mse_loss)
    assert "".join(events) == ["FFFBFBFBBB", "FFBFBFBFBB", "FBFBFBFBFB"][world.rank]


def memory(kind):
    """Prints the bytes that are kept between steps, and the most within one."""
    model = nn.Sequential(*(nn.Sequential(nn.Linear(501, 501), nn.Tanh()) for _ in range(32)))
    if kind == "sharded":
        dist.fully_shard(model)
    optimizer = frit.optim.AdamW(model.parameters())
    for _ in range(3):
        frit.reset_peak_bytes()
        model(frit.ones(8, 501)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    print(f"kept {frit.stats().bytes_in_use} peak {frit.stats().peak_bytes}")


def long_run(path, fault):
    """Trains until step 40, unless a fault comes at step 10."""
    print("process", os.getpid(), flush=True)
    model = Language()
    twin = model.clone()
    mesh, loss = spread(model, "shard")

    def report(progress):
        if dist.world().rank == 0:
            print("step", progress.step, flush=True)
        elif progress.step == 10 and fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if progress.step == 10 and fault == "cut":
            while not Path(f"{path}.cut").exists():
                time.sleep(0.01)

    options = {"checkpoint": path, "checkpoint_every": 3, "log_every": 1, "on_log": report}
    trainer(model, loss, 10, **options).fit(dist.sharded(loader(), mesh.data))
    trainer(twin, alone, 10).fit(loader())
    same_weights(model, twin, 1e-4)
