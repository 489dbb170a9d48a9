"""Running a scheduler's requests, and transformers' view of their tokens."""

import random

import torch


def prompts_of(*lengths, seed=0, vocabulary=400):
    generator = random.Random(seed)
    return [[generator.randrange(3, vocabulary) for _ in range(length)] for length in lengths]


def finish(scheduler, updates=None):
    """Runs every request to its end, and returns the updates of each by its number."""
    updates = {} if updates is None else updates
    while not scheduler.idle():
        step(scheduler, updates)
    return updates


def step(scheduler, updates):
    for update in scheduler.step():
        updates.setdefault(update.request, []).append(update)


def answers(scheduler, requests):
    """The updates of each request, which is a prompt and its options."""
    numbers = [scheduler.add(prompt, **options) for prompt, options in requests]
    updates = finish(scheduler)
    return [updates[number] for number in numbers]


def ids_of(updates):
    return [update.token for update in updates if update.token is not None]


@torch.no_grad()
def reference_logprobs(reference, ids):
    return reference(torch.tensor([ids])).logits[0].double().log_softmax(-1)


def assert_logprobs(reference, prompt, updates, tolerance=1e-3):
    """Any wrong key or value in the cache would show in these."""
    ids = ids_of(updates)
    expected = reference_logprobs(reference, prompt + ids[:-1])[len(prompt) - 1 :][range(len(ids)), ids]
    found = torch.tensor([update.logprobs[-1].logprob for update in updates], dtype=torch.float64)
    torch.testing.assert_close(found, expected, rtol=0, atol=tolerance)
