"""What a request can ask of the scheduler, beside other requests and with the next step already under way."""

import json
import math
import shutil
import subprocess
from collections import Counter
from types import SimpleNamespace

import peft
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from scipy.stats import chisquare

import frit
from frit.llm import Grammar, Scheduler
from generation_support import answers, assert_logprobs, finish, ids_of, prompts_of, reference_logprobs, step
from support import counting, is_software, sampled
from tiny_decoders import save_decoder
from tiny_models import make_tokenizer, save_tiny_llama

PROMPT = [50, 300, 7, 121, 50, 333]
DRAWN = {"temperature": 1, "seed": 5, "ignore_eos": True, "max_new_tokens": 8}
SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "boolean"}, "b": {"enum": ["x", "y"]}},
    "required": ["a", "b"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The draft model is the model with some noise, so that it guesses right about half of the time."""
    folder, draft = tmp_path_factory.mktemp("llama"), tmp_path_factory.mktemp("draft")
    reference, noisy = save_tiny_llama(folder), save_tiny_llama(draft)
    for parameter in noisy.parameters():
        parameter.data += 0.03 * torch.randn_like(parameter)
    noisy.save_pretrained(draft)
    return SimpleNamespace(folder=folder, draft=draft, reference=reference, model=frit.llm.load(folder, device="cpu"))


def drafting(tiny, drafter):
    draft_model = frit.llm.load(tiny.draft) if drafter == "model" else None
    return {"draft_tokens": 3 if drafter else 0, "draft_model": draft_model}


def probabilities(reference, ids, options):
    with torch.no_grad():
        scores = reference(torch.tensor([ids])).logits[:, -1].double()
    biases = [[[id], bias] for id, bias in options.get("logit_bias", {3: 0.0}).items()]
    for processor in [
        hf.SequenceBiasLogitsProcessor(biases),
        hf.RepetitionPenaltyLogitsProcessor(options.get("repetition_penalty", 1.0)),
        hf.TemperatureLogitsWarper(options["temperature"]),
        hf.TopKLogitsWarper(options.get("top_k", 10_000)),
        hf.TopPLogitsWarper(options.get("top_p", 1.0)),
        hf.MinPLogitsWarper(options.get("min_p", 0.0)),
    ]:
        scores = processor(torch.tensor([ids]), scores)
    return {id: share for id, share in enumerate(scores[0].softmax(0).tolist()) if share > 0}


def assert_fit(counts, shares):
    total = counts.total()
    common = [outcome for outcome, share in shares.items() if share * total >= 8]
    seen, expected = [counts[outcome] for outcome in common], [shares[outcome] * total for outcome in common]
    assert counts.keys() <= shares.keys() and len(common) > 2
    assert chisquare([*seen, total + 1 - sum(seen)], [*expected, total + 1 - sum(expected)]).pvalue > 1e-3


def draw_many(scheduler, prompt, count, **options):
    requests = [(prompt, {"seed": seed, "ignore_eos": True} | options) for seed in range(count)]
    return Counter(tuple(ids_of(updates)) for updates in answers(scheduler, requests))


@pytest.mark.parametrize(
    "options",
    sampled(
        [
            {"temperature": 0.7},
            {"temperature": 1.5, "top_k": 5},
            {"temperature": 1.0, "top_p": 0.6},
            {"temperature": 1.2, "min_p": 0.2},
            {"temperature": 2.0, "top_k": 20, "top_p": 0.5, "repetition_penalty": 1.5, "logit_bias": {50: 6.0, 9: 4.0}},
        ],
        {4},
        software_only=True,
    ),
    ids=str,
)
def test_draws_follow_the_distribution_of_transformers(tiny, device, options):
    count = 256 if is_software(device) else 3000
    counts = draw_many(Scheduler(frit.llm.load(tiny.folder)), PROMPT, count, max_new_tokens=1, **options)
    assert_fit(counts, {(id,): share for id, share in probabilities(tiny.reference, PROMPT, options).items()})


@pytest.mark.sweep(software_only=True)
@pytest.mark.parametrize("drafter", [None, "text", "model"])
def test_whole_texts_follow_it_under_speculative_decoding(tiny, device, drafter):
    """The bias leaves three tokens, which makes the text repeat itself."""
    prompt, options = [5, 6, 7, 7, 5, 5, 7, 6, 6, 5], {"temperature": 2.0, "top_k": 3}
    options["logit_bias"] = dict.fromkeys(prompt, 30.0)
    shares = {(): 1.0}
    for _ in range(4):
        after = {text: probabilities(tiny.reference, [*prompt, *text], options) for text in shares}
        shares = {(*text, id): shares[text] * share for text in after for id, share in after[text].items()}
    scheduler = Scheduler(frit.llm.load(tiny.folder), **drafting(tiny, drafter))
    assert_fit(draw_many(scheduler, prompt, 400 if is_software(device) else 2000, max_new_tokens=4, **options), shares)
    stats = scheduler.stats()
    assert 0 < stats.accepted_tokens < stats.drafted_tokens if drafter else stats.drafted_tokens == 0


@pytest.mark.parametrize("drafter", sampled(["text", "model"], {1}, software_only=True))
def test_drafts_change_no_token(tiny, device, drafter):
    model, long = frit.llm.load(tiny.folder), DRAWN | {"max_new_tokens": 30, "logprobs": 0}
    requests = [(PROMPT, long), (prompts_of(40)[0], long | {"temperature": 0, "logit_bias": {5: 30, 6: 30}})]
    words = Grammar.repeat(Grammar.choice([Grammar.literal(model.tokenizer, word) for word in ("a.", "b")]), 40)
    requests += [(PROMPT, long | {"grammar": words}), (PROMPT, long | {"frequency_penalty": -1.5})]
    plain, guessing = Scheduler(model), Scheduler(model, **drafting(tiny, drafter))
    results = answers(guessing, requests)
    assert list(map(ids_of, results)) == list(map(ids_of, answers(plain, requests)))
    for (prompt, _), updates in zip(requests, results, strict=True):
        assert_logprobs(tiny.reference, prompt, updates)
    assert 0 < guessing.stats().accepted_tokens < guessing.stats().drafted_tokens
    for request in requests[1:] if drafter == "text" else requests[:2] + requests[3:]:
        before = guessing.stats().steps
        assert device.type != "cpu" or len(answers(guessing, [request])[0]) > guessing.stats().steps - before


def test_a_seed_gives_the_same_tokens_in_any_batch(tiny, device):
    model = frit.llm.load(tiny.folder)
    extras = [{}, {"temperature": 0}, {"top_p": 0.9, "seed": 6}, {"frequency_penalty": 3, "repetition_penalty": 2}]
    extras += [{"logit_bias": {9: 5}}, {"grammar": Grammar.json_object(model.tokenizer)}, {"logprobs": 2}]
    options = [DRAWN | {"max_new_tokens": 9 - place % 3} | extra for place, extra in enumerate(extras)]
    scheduler, updates = Scheduler(model, max_batch=4), {}
    for chosen in options:
        scheduler.add(PROMPT, **chosen)
        step(scheduler, updates)
    finish(scheduler, updates)
    alone = [tiny.model.generate(PROMPT, **chosen) for chosen in options]
    assert [ids_of(updates[number]) for number in range(len(options))] == alone and len(set(map(tuple, alone))) > 4


@pytest.mark.parametrize("streams", sampled([1, 5], {0}, software_only=True))
def test_a_steady_step_is_one_plan_and_one_read(tiny, device, streams):
    scheduler = Scheduler(frit.llm.load(tiny.folder))
    for prompt in prompts_of(*[3] * streams):
        scheduler.add(prompt, max_new_tokens=80, ignore_eos=True, temperature=1, top_p=0.95)
    for _ in range(4):
        scheduler.step()
    with counting() as grown:
        assert [len(scheduler.step()) for _ in range(40)] == [streams] * 40
    assert (grown.plans_run, grown.plans_built, grown.waits, grown.cpu_fallbacks) == (40, 0, 40, 0)
    assert scheduler.stats().steps == 44 + (device.type != "cpu")  # A GPU has started the next one.


def test_a_step_with_a_grammar_and_penalties_starts_early_too(tiny, device):
    model = frit.llm.load(tiny.folder)
    scheduler, grammar = Scheduler(model), Grammar.repeat(Grammar.literal(model.tokenizer, "ab"), 100)
    scheduler.add(PROMPT, grammar=grammar, presence_penalty=1, temperature=1)
    for _ in range(4):
        scheduler.step()
    with counting() as grown:
        for _ in range(10):
            scheduler.step()
    assert (grown.plans_run, grown.plans_built, grown.waits, grown.cpu_fallbacks) == (20, 0, 10, 0)
    assert scheduler.stats().steps == 14 + (device.type != "cpu")


@pytest.mark.parametrize("drafter", sampled([None, "model"], {0}, software_only=True))
def test_nothing_comes_after_the_end(tiny, tmp_path, device, drafter):
    updates = []
    ids = tiny.model.generate(PROMPT, on_update=updates.append, **DRAWN | {"max_new_tokens": 16})
    pieces = [update.text for update in updates]
    place = next(place for place in range(3, 12) if pieces[place] not in "".join(pieces[:place]))
    shutil.copytree(tiny.folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": ids[5]}))
    scheduler = Scheduler(frit.llm.load(tmp_path), max_batch=2, **drafting(tiny, drafter))
    endings = [{"stop": pieces[place]}, {"ignore_eos": False}, {"max_new_tokens": 1}, {"max_new_tokens": 0}, {}]
    results = answers(scheduler, [(PROMPT, DRAWN | {"max_new_tokens": 16} | ending) for ending in endings])
    assert list(map(ids_of, results)) == [ids[: place + 1], ids[:6], ids[:1], [], ids]
    reasons = [[update.finish_reason for update in updates if update.finish_reason] for updates in results]
    assert reasons == [["stop"]] * 2 + [["length"]] * 3 and all(updates[-1].finish_reason for updates in results)
    assert "".join(update.text for update in results[0]) == "".join(pieces[:place])
    assert scheduler.step() == [] and scheduler.stats().cache_bytes_used == 0


def test_logprobs_are_those_of_transformers(tiny, device):
    """The second prompt is in the prefix cache, which has no logits."""
    scheduler, (prompt,) = Scheduler(frit.llm.load(tiny.folder), prefill_chunk=24), prompts_of(48)
    few = DRAWN | {"max_new_tokens": 3, "logit_bias": {9: 5}}
    asked = [few | {"logprobs": 20}, few | {"logprobs": 2, "prompt_logprobs": True}]
    asked += [{"max_new_tokens": 0, "prompt_logprobs": True}, few]
    *results, unasked = answers(scheduler, [(prompt, options) for options in asked])
    assert not any(update.logprobs for update in unasked)
    for options, updates in zip(asked, results, strict=False):
        ids, first = prompt + ids_of(updates), 1 if options.get("prompt_logprobs") else len(prompt)
        found = [each for update in updates for each in update.logprobs]
        assert [each.token for each in found] == ids[first:] and all(len(u.logprobs) == 1 for u in updates[1:])
        for each, row in zip(found, reference_logprobs(tiny.reference, ids)[first - 1 :], strict=False):
            assert each.logprob == pytest.approx(row[each.token], abs=1e-3)
            highest = pytest.approx(row.topk(options.get("logprobs", 0)).values.tolist(), abs=1e-3)
            assert [logprob for _, logprob in each.top] == highest == [row[id].item() for id, _ in each.top]


def test_a_grammar_is_obeyed(tiny, device):
    model = frit.llm.load(tiny.folder)
    options = {"grammar": Grammar.json_schema(model.tokenizer, SCHEMA), "temperature": 2, "max_new_tokens": 200}
    requests = [(PROMPT, options | {"seed": seed}) for seed in range(4 if is_software(device) else 40)]
    results = answers(Scheduler(model, draft_tokens=2), requests)
    values = [json.loads("".join(update.text for update in updates)) for updates in results]
    assert all(value.keys() == {"a", "b"} and value["a"] in (True, False) and value["b"] in "xy" for value in values)
    assert {updates[-1].finish_reason for updates in results} == {"stop"} and len(set(map(str, values))) > 1


def test_a_request_that_fails_leaves_the_others_alone(tiny, tmp_path, device):
    """Token 399 fills a request's pages with NaN, and later requests get those pages."""
    shutil.copytree(tiny.folder, tmp_path, dirs_exist_ok=True)
    weights = load_file(tmp_path / "model.safetensors")
    weights["model.embed_tokens.weight"][399] = math.nan
    save_file(weights, tmp_path / "model.safetensors")
    good = (PROMPT, DRAWN | {"logprobs": 1})
    bad = [([399] * 30, good[1]), (PROMPT, DRAWN | {"logit_bias": {399: 100}})]
    scheduler = Scheduler(frit.llm.load(tmp_path), prefix_cache=False, max_batch=3)
    results = answers(scheduler, [*bad, good, good, good])
    assert [(ids_of(updates), updates[-1].finish_reason) for updates in results[:2]] == [
        ([], "error"),
        ([399], "error"),
    ]
    assert "logits are not finite" in str(results[0][-1].error)
    for updates in results[2:]:
        assert ids_of(updates) == tiny.model.generate(PROMPT, **DRAWN)
        assert_logprobs(tiny.reference, PROMPT, updates)


def save_adapter(base, folder, **settings):
    config = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, **settings)
    model = peft.get_peft_model(hf.AutoModelForCausalLM.from_pretrained(base), config)
    model.save_pretrained(folder, save_embedding_layers=False)
    return model.eval()


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(
    ("family", "some"),
    sampled([("qwen3", ["k_proj", "up_proj", "lm_head"]), ("gpt2", ["c_attn"]), ("phi3", ["gate_up_proj"])], {0}),
)
def test_adapters_share_a_batch_but_no_pages(tmp_path, device, family, some):
    base, (prompt,) = tmp_path / "base", prompts_of(36, vocabulary=300)
    references = {
        "": save_decoder(family, base),
        "all": save_adapter(base, tmp_path / "all", target_modules="all-linear", r=4, lora_alpha=6),
        "some": save_adapter(base, tmp_path / "some", target_modules=some, r=3, use_rslora=True),
    }
    model = frit.llm.load(base, adapters={name: tmp_path / name for name in ("some", "all")})
    scheduler, names = Scheduler(model), ["some", "", "all", "some"]
    results = answers(scheduler, [(prompt, DRAWN | {"adapter": name, "logprobs": 0}) for name in names])
    for name, updates in zip(names, results, strict=True):
        assert_logprobs(references[name], prompt, updates)
    assert model.adapter_names == ("all", "some") and len({tuple(ids_of(updates)) for updates in results}) == 3
    assert [updates[0].cached_tokens for updates in results] == [0, 0, 0, 32] and scheduler.stats().steps == 9


def test_adapters_that_are_refused(tiny, tmp_path):
    save_decoder("qwen3", tmp_path / "other")
    save_adapter(tmp_path / "other", tmp_path / "unfit", target_modules=["q_proj"])
    save_adapter(tiny.folder, tmp_path / "whole", target_modules=["q_proj"], modules_to_save=["norm"])
    save_adapter(tiny.folder, tmp_path / "damaged", target_modules=["q_proj"])
    file = tmp_path / "damaged/adapter_model.safetensors"
    save_file({name: value * math.inf for name, value in load_file(file).items()}, file)
    for name, reason in [("unfit", "does not fit"), ("whole", "cannot share the weights"), ("damaged", "not finite")]:
        with pytest.raises(frit.FileError, match=reason):
            frit.llm.load(tiny.folder, adapters={"a": tmp_path / name})


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"min_p": 2}, "min_p must be from 0 to 1"),
        ({"logit_bias": {9999: 1}}, "logit_bias has token 9999"),
        ({"logit_bias": {5: math.inf}}, "finite or -inf"),
        ({"logit_bias": {"five": 1}}, "logit_bias cannot be"),
        ({"logprobs": 21}, "logprobs must be from 0 to 20"),
        ({"adapter": "sql"}, "there is no adapter .sql.; the model has none"),
        ({"grammar": SCHEMA}, "grammar cannot be"),
        ({"cache_bits": 4}, "cache_bits must be 8"),
        ({"draft_tokens": -1}, "draft_tokens must be from 0 to 64"),
        ({"draft_model": "gpt2"}, "draft_model cannot be"),
    ],
)
def test_bad_options(tiny, options, reason):
    with pytest.raises(frit.ValueError, match=reason):
        tiny.model.generate(PROMPT, **options)
    with pytest.raises(frit.ValueError, match=reason):
        frit.llm.respond(tiny.model, [{"role": "user", "content": "hi"}], **options)


def test_what_belongs_to_another_vocabulary(tiny, tmp_path):
    shutil.copytree(tiny.folder, tmp_path, dirs_exist_ok=True)
    make_tokenizer("gpt2", 300).save(str(tmp_path / "tokenizer.json"))
    other = frit.llm.load(tmp_path)
    with pytest.raises(frit.ValueError, match="made for another tokenizer"):
        tiny.model.generate(PROMPT, grammar=Grammar.json_object(other.tokenizer))
    with pytest.raises(frit.ValueError, match="need the same vocabulary"):
        Scheduler(tiny.model, draft_model=other, draft_tokens=2)
    with pytest.raises(frit.ValueError, match="needs draft_tokens above 0"):
        Scheduler(tiny.model, draft_model=tiny.model)
    with pytest.raises(TypeError, match="unexpected keyword 'temperature'"):
        Scheduler(tiny.model, temperature=1)


def run(command, folder, *flags, typed=""):
    arguments = ["frit", command, folder, "--device", "cpu", *flags]
    return subprocess.run(list(map(str, arguments)), capture_output=True, text=True, input=typed, timeout=600)


def printed_ids(folder, *flags):
    done = run("generate", folder, "-p", "hello", "-n", 8, "--seed", 5, "--ignore-eos", "--logprobs", 0, *flags)
    assert done.stderr == ""
    return [int(line.split("\t")[0]) for line in done.stdout.split("\n")[:-1]]


def test_the_defaults_of_generation_config(tiny, tmp_path):
    shutil.copytree(tiny.folder, tmp_path, dirs_exist_ok=True)
    file, ids = tmp_path / "generation_config.json", tiny.model.tokenizer.encode("hello")
    published = {"temperature": 3.0, "top_k": 20, "top_p": 0.8, "min_p": 0.01, "repetition_penalty": 1.1}
    file.write_text(json.dumps(published | {"do_sample": True}))
    model, greedy = frit.llm.load(tmp_path), DRAWN | {"temperature": 0}
    assert model.generation_defaults(seed=1, top_k=5) == published | {"seed": 1}
    assert printed_ids(tmp_path) == model.generate(ids, **greedy)
    assert printed_ids(tmp_path, "--generation-config", "--top-k", 9) == model.generate(
        ids, **DRAWN | published | {"top_k": 9}
    )
    for settings, temperature in [({}, 0.5), ({"do_sample": True}, 1), ({"do_sample": False, "temperature": 2}, 0)]:
        file.write_text(json.dumps(settings))
        assert frit.llm.load(tmp_path).generation_defaults(temperature=0.5)["temperature"] == temperature
    file.write_text(json.dumps({"top_p": "high"}))
    with pytest.raises(frit.FileError, match="top_p must be a number from 0 to 1"):
        frit.llm.load(tmp_path).generation_defaults()


def test_the_programs_take_the_options(tiny, tmp_path):
    save_adapter(tiny.folder, tmp_path / "sql", target_modules="all-linear")
    model = frit.llm.load(tiny.folder, adapters={"sql": tmp_path / "sql"})
    options = DRAWN | {"min_p": 0.3, "logit_bias": {9: 4.5, 10: -math.inf}, "adapter": "sql", "cache_bits": 8}
    flags = ["--temperature", 1, "--min-p", 0.3, "--logit-bias", "9=4.5", "--logit-bias", "10=-inf", "--cache-bits", 8]
    flags += ["--adapter", f"{tmp_path}/sql/", "--draft-model", tiny.draft, "--no-prefix-cache", "--prompt-logprobs"]
    ids = model.tokenizer.encode("hello there")
    assert printed_ids(tiny.folder, *flags) == ids[1:-1] + model.generate(ids[:-1], **options)

    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    grammar = Grammar.json_schema(model.tokenizer, SCHEMA)
    done = run("generate", tiny.folder, "-p", "hello", "--json-schema", json.dumps(SCHEMA))
    assert json.loads(done.stdout).keys() == {"a", "b"}
    flags = ["--json-schema", tmp_path / "schema.json", "--adapter", tmp_path / "sql", "--adapter", f"b={tmp_path}/sql"]
    done = run("chat", tiny.folder, *flags, typed="hi\n/clear\n/adapter c\n/adapter\nhi\n")
    expected = [model.chat([{"role": "user", "content": "hi"}], grammar=grammar, adapter=name) for name in ("sql", "")]
    assert done.stdout == "".join(f"{text}\n" for text in expected) and "there is no adapter" in done.stderr
    for wrong, reason in [(flags, "only one --adapter"), (["--json-schema", tmp_path], "neither a JSON object nor")]:
        done = run("generate", tiny.folder, "-p", "hello", *wrong)
        assert done.returncode == 1 and reason in done.stderr
