"""Examples of any structure, collate functions and padding, against PyTorch."""

import dataclasses
import threading
from typing import NamedTuple

import numpy as np
import pytest
import torch

import frit
from frit.data import DataLoader, Subset, TensorDataset, default_collate
from frit.nn.utils.rnn import pad_sequence
from support import assert_equal, counting, to_frit


class Box(NamedTuple):
    corner: object
    label: object


@dataclasses.dataclass(frozen=True)
class Note:
    pitch: object
    author: object


def plain(batch):
    """PyTorch makes lists of some tuples, and tuples of some lists."""
    if isinstance(batch, dict):
        return {key: plain(part) for key, part in batch.items()}
    if isinstance(batch, tuple | list):
        return [plain(part) for part in batch]
    return batch if isinstance(batch, str) else (tuple(batch.shape), batch.tolist())


STRUCTURES = {
    "number": lambda i: i / 4,
    "string": lambda i: f"text {i}",
    "array": lambda i: np.full((2, 3), i, np.int16),
    "triple": lambda i: (np.float32(i), i, i % 2 == 0),
    "pair with a name": lambda i: (np.arange(2) + i, f"{i}.png"),
    "pair of views": lambda i: ((np.full(2, i), np.full(3, -i)), i),
    "nested": lambda i: {"box": Box(np.full(2, i), "cat"), "more": {"id": i, "empty": np.zeros((0, 2))}},
}


@pytest.mark.parametrize("structure", STRUCTURES)
def test_structures_are_joined_as_in_pytorch(structure):
    examples = [STRUCTURES[structure](i) for i in range(7)]
    expected = [plain(batch) for batch in torch.utils.data.DataLoader(examples, 3)]
    for workers in (0, 2):
        assert [plain(batch) for batch in DataLoader(examples, 3, num_workers=workers)] == expected
    assert plain(default_collate(examples[:3])) == expected[0]


def test_containers_keep_their_types_and_tensors_reach_the_device(device):
    examples = [{"box": Box(frit.full((2,), i), [i, 1]), "note": Note(i / 2, None)} for i in range(3)]
    (batch,) = DataLoader(Subset(examples, [2, 0]), 2, device=device, num_workers=1)
    box, note = batch["box"], batch["note"]
    assert (box.corner.tolist(), box.label.tolist()) == ([[2, 2], [0, 0]], [[2, 1], [0, 1]])
    assert (note.pitch.tolist(), note.pitch.dtype, note.author) == ([1, 0], frit.float32, [None, None])
    assert box.corner.device == box.label.device == note.pitch.device == device


@pytest.mark.parametrize("as_pair", [False, True])
def test_a_collate_function_runs_on_the_workers_and_repeats(device, as_pair):
    threads = set()

    def collate(examples):
        threads.add(threading.get_ident())
        ids = pad_sequence([ids for ids, _ in examples], batch_first=True, padding_value=-1)
        noise = frit.rand(len(examples))
        return (ids, noise) if as_pair else [ids, noise]

    def loader(**options):
        examples = [([i] * (i % 4 + 1), i) for i in range(11)]
        return DataLoader(examples, 4, True, collate_fn=collate, seed=1, device=device, **options)

    batches = list(loader(num_workers=3))
    assert threading.get_ident() not in threads
    assert all(part.device == device for batch in batches for part in batch)
    assert plain(batches) == plain(list(loader()))
    assert len({number for _, noise in batches for number in noise.tolist()}) == 11
    rows = sorted([token for token in row if token >= 0] for ids, _ in batches for row in ids.tolist())
    assert rows == [[i] * (i % 4 + 1) for i in range(11)]
    resumed = loader(num_workers=1)
    resumed.load_state_dict({"seed": 1, "epoch": 0, "batch": 1})
    assert plain(list(resumed)) == plain(batches[1:])


def test_a_collate_function_gets_the_examples_as_they_are():
    examples = [(np.ones(2), 1), (np.ones(3), 2)]
    assert all(a is b for a, b in zip(next(iter(DataLoader(examples, 2, collate_fn=list))), examples, strict=True))
    pairs = DataLoader(TensorDataset(frit.arange(3), frit.arange(3) * 2), 3, collate_fn=list)
    assert [(x.item(), y.item()) for x, y in next(iter(pairs))] == [(0, 0), (1, 2), (2, 4)]
    assert list(DataLoader(examples, collate_fn=lambda _: None)) == [None, None]
    with pytest.raises(ZeroDivisionError):
        list(DataLoader(examples, collate_fn=lambda _: 1 / 0, num_workers=2))


@pytest.mark.parametrize(
    ("examples", "kind", "message"),
    [
        ([{"ids": [1]}, {"ids": [1, 2]}], frit.ShapeError, r"example\['ids'\] has the shapes \[1\] and \[2\].*pad_seq"),
        ([{"x": np.ones(1)}, {"x": np.ones(1, int)}], frit.DTypeError, "float64 and int64"),
        ([{"a": 1}, {"a": 1, "b": 2}], frit.ValueError, "example differs in its structure"),
        ([(1, 2, 3), (1, 2, None)], frit.ValueError, r"example\[2\] differs in its structure: 3 and None"),
        ([(1, 2), (1, "cat")], frit.ValueError, "examples 0 and 1 differ in their structure"),
    ],
)
def test_examples_that_do_not_fit_together(examples, kind, message):
    with pytest.raises(kind, match=message):
        list(DataLoader(examples, 2, num_workers=2))


@pytest.mark.parametrize("options", [{}, {"batch_first": True, "padding_value": -2.5, "padding_side": "left"}])
def test_pad_sequence_follows_pytorch(device, options):
    theirs = [torch.randn(2, length).T.requires_grad_() for length in (3, 0, 5, 1)]
    ours = [to_frit(sequence.detach(), requires_grad=True) for sequence in theirs]
    expected, padded = torch.nn.utils.rnn.pad_sequence(theirs, **options), pad_sequence(ours, **options)
    assert_equal(padded, expected.detach())
    seed = torch.randn(expected.shape)
    expected.backward(seed)
    padded.backward(to_frit(seed))
    assert_equal(ours[2].grad, theirs[2].grad)
    views = [to_frit(sequence.detach().T, device="cpu").T for sequence in theirs]
    (loaded,) = DataLoader(views, 4, collate_fn=lambda examples: pad_sequence(examples, **options))
    assert_equal(loaded, expected.detach())


def test_new_lengths_in_a_loader_need_no_new_plans():
    def epoch(lengths):
        list(DataLoader([[1] * n for n in lengths], 3, collate_fn=lambda examples: pad_sequence(examples, True)))

    epoch([9, 1, 2])
    with counting() as grown:
        epoch([3, 9, 4, 5, 0, 9])
    assert grown.plans_built == 0


@pytest.mark.parametrize(
    ("sequences", "kind", "message"),
    [
        ([], frit.ValueError, "at least one"),
        ([1, 2], frit.ShapeError, "an axis"),
        ([np.ones((1, 2)), np.ones((1, 3))], frit.ShapeError, r"\[1, 2\] and \[1, 3\]"),
        ([[1], [0.5]], frit.DTypeError, "int64 and float32"),
    ],
)
def test_sequences_that_cannot_be_padded(sequences, kind, message):
    with pytest.raises(kind, match=message):
        pad_sequence(sequences)
