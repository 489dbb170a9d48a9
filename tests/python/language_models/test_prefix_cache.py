"""The prefix cache and the 8-bit cache, as requests see them, against transformers on the whole text."""

import random
from types import SimpleNamespace

import pytest

import frit
from frit.llm import Scheduler
from generation_support import answers, assert_logprobs, finish, ids_of, prompts_of, step
from support import sampled
from tiny_decoders import save_decoder
from tiny_models import save_tiny_llama

PAGE_BYTES = 2 * 2 * 32 * 16 * 4
DRAWN = {"temperature": 1, "seed": 5, "logprobs": 0, "ignore_eos": True, "max_new_tokens": 4}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    reference = save_tiny_llama(folder)
    return SimpleNamespace(folder=folder, reference=reference, model=frit.llm.load(folder, device="cpu"))


def cached(scheduler, reference, *prompts):
    """How many tokens of each prompt came from the cache. The prompts run together."""
    results = answers(scheduler, [(prompt, DRAWN) for prompt in prompts])
    for prompt, updates in zip(prompts, results, strict=True):
        assert_logprobs(reference, prompt, updates)
    return [updates[0].cached_tokens for updates in results]


def test_answers_agree_with_and_without_it(tiny, device):
    model, (start, first, second) = frit.llm.load(tiny.folder), prompts_of(70, 9, 9)
    requests = [(start + first, DRAWN), (start + second, DRAWN), (start[:64], DRAWN)]
    sharing, apart = Scheduler(model), Scheduler(model, prefix_cache=False)
    shared, alone = answers(sharing, requests), answers(apart, requests)
    assert list(map(ids_of, shared)) == list(map(ids_of, alone))
    for (prompt, _), updates in zip(requests, shared, strict=True):
        assert_logprobs(tiny.reference, prompt, updates)
    assert [updates[0].cached_tokens for updates in shared + alone] == [0, 64, 32, 0, 0, 0]
    assert (sharing.stats().prompt_tokens, sharing.stats().cached_tokens) == (79 + 15 + 32, 96)
    assert (apart.stats().prompt_tokens, apart.stats().cache_bytes_kept) == (79 + 79 + 64, 0)
    turn = start + first + ids_of(shared[0]) + second
    assert cached(sharing, tiny.reference, turn) == [79 + 3]  # The last token of an answer is never run.


def test_a_page_is_shared_only_after_the_same_pages(tiny):
    scheduler, (first, second, common) = Scheduler(tiny.model), prompts_of(32, 32, 40)
    assert cached(scheduler, tiny.reference, first + common, second + common, common) == [0, 0, 0]
    assert cached(scheduler, tiny.reference, second + common[:33] + first, [*first[:31], 1, *common]) == [64, 0]


def test_the_pages_that_were_used_longest_ago_go_first(tiny):
    scheduler, (first, second, third) = Scheduler(tiny.model, max_cache_bytes=7 * PAGE_BYTES), prompts_of(70, 70, 70)
    cached(scheduler, tiny.reference, *prompts_of(200, seed=1))  # This grows the cache to its limit.
    found = [cached(scheduler, tiny.reference, prompt)[0] for prompt in (first, second, first, third, first, second)]
    assert found == [0, 0, 69, 0, 69, 32]
    stats = scheduler.stats()
    assert (stats.cache_bytes, stats.cache_bytes_used, stats.cache_bytes_kept) == (7 * PAGE_BYTES, 0, 7 * PAGE_BYTES)


def test_the_cache_grows_only_for_prompts_that_come_again(tiny):
    scheduler, prompts = Scheduler(tiny.model, max_cache_bytes=64 * PAGE_BYTES), prompts_of(*[70] * 30)
    assert not any(cached(scheduler, tiny.reference, prompt)[0] for prompt in prompts)
    assert scheduler.stats().cache_bytes == 8 * PAGE_BYTES
    rounds = [[cached(scheduler, tiny.reference, prompt)[0] for prompt in prompts[-8:]] for _ in range(3)]
    assert rounds[0][0] == 0 and rounds[2] == [69] * 8 and scheduler.stats().cache_bytes == 32 * PAGE_BYTES


@pytest.mark.parametrize(("seed", "draft_tokens"), sampled([(seed, seed % 2 * 3) for seed in range(12)], {0, 1}))
def test_requests_that_come_go_and_give_way(tiny, device, seed, draft_tokens):
    generator, model = random.Random(seed), frit.llm.load(tiny.folder)
    scheduler = Scheduler(
        model, max_batch=3, prefill_chunk=24, max_cache_bytes=4 * PAGE_BYTES, draft_tokens=draft_tokens
    )
    texts, prompts, updates, cancelled = prompts_of(70, 70, seed=seed), {}, {}, {}
    for _ in range(60 if device.type == "cpu" else 14):
        prompt = generator.choice(texts)[: generator.choice([28, 31, 32, 33, 60, 64])] + [7, 8] * generator.randrange(3)
        options = DRAWN | {"max_new_tokens": generator.randrange(1, 12), "temperature": generator.choice([0, 1])}
        prompts[scheduler.add(prompt, **options)] = prompt
        for _ in range(generator.randrange(6)):
            step(scheduler, updates)
        number = generator.randrange(max(len(prompts) - 4, 0), len(prompts))
        if generator.random() < 0.3 and scheduler.cancel(number):
            cancelled[number] = len(updates.get(number, []))
        if generator.random() < 0.3:
            texts.append(prompts[number] + ids_of(updates.get(number, [])) + texts[0])
    finish(scheduler, updates)
    for number, prompt in prompts.items():
        own = updates.get(number, [])
        assert len(own) == cancelled[number] if number in cancelled else own[-1].finish_reason == "length"
        if own:
            assert_logprobs(tiny.reference, prompt, own)
    stats = scheduler.stats()
    assert stats.cached_tokens > 0 and stats.cache_bytes_used == 0 and stats.cache_bytes <= 4 * PAGE_BYTES
    assert device.type != "cpu" or (stats.preemptions > 0 and cancelled)


@pytest.mark.sweep(software_only=True)
def test_sliding_windows(tmp_path, device):
    reference, (start, end) = save_decoder("gemma3_text", tmp_path), prompts_of(70, 5, vocabulary=300)
    scheduler = Scheduler(frit.llm.load(tmp_path))
    assert cached(scheduler, reference, start) + cached(scheduler, reference, start[:34] + end) == [0, 32]


@pytest.mark.sweep(software_only=True)
@pytest.mark.parametrize("draft_tokens", [0, 3])
def test_longrope_shares_only_within_one_context(tmp_path, device, draft_tokens):
    """The first context ends at 72 tokens. The third request outgrows it, and then finds the second one's pages."""
    reference, (text,) = save_decoder("phi3", tmp_path), prompts_of(100, vocabulary=300)
    model = frit.llm.load(tmp_path)
    scheduler = Scheduler(model, draft_tokens=draft_tokens, draft_model=model if draft_tokens else None)
    for length, expected in [(40, 0), (100, 0), (68, 40), (90, 64)]:
        (updates,) = answers(scheduler, [(text[:length], DRAWN | {"max_new_tokens": 8})])
        assert updates[0].cached_tokens == expected
        for known in range(8):  # Later tokens change the logits of earlier ones.
            assert_logprobs(reference, text[:length] + ids_of(updates[:known]), updates[known : known + 1])


def test_a_model_keeps_the_cache_of_its_last_call(tiny):
    def turn(prompt, **options):
        updates = []
        tiny.model.generate(prompt, on_update=updates.append, **DRAWN | options)
        assert_logprobs(tiny.reference, prompt, updates)
        return prompt + ids_of(updates) + [9, 10, 11], updates[0].cached_tokens

    second, _ = turn(prompts_of(50)[0])
    third, found = turn(second)
    assert found == 53
    assert [turn(second)[1], turn(third, prefix_cache=False)[1], turn(third)[1]] == [0, 0, 0]


def test_eight_bits(tiny, device):
    model, (start, end) = frit.llm.load(tiny.folder), prompts_of(40, 5)
    scheduler = Scheduler(model, cache_bits=8, max_cache_bytes=PAGE_BYTES)  # That would be one page of floats.
    assert scheduler.context_length == 96
    for prompt, expected in [(start, 0), (start[:32] + end, 32)]:
        (updates,) = answers(scheduler, [(prompt, DRAWN)])
        assert updates[0].cached_tokens == expected
        assert_logprobs(tiny.reference, prompt, updates, tolerance=0.1)
        with pytest.raises(AssertionError):
            assert_logprobs(tiny.reference, prompt, updates, tolerance=1e-4)
