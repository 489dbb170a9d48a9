"""Grammars, against the `jsonschema` package and Python's regular expressions."""

import itertools
import json
import random
import re

import jsonschema
import pytest

import frit
from frit.llm import Grammar
from schema_cases import MODELS, SCHEMAS, Person, Tree, record, strict, string
from tiny_models import save_tiny_llama

END = 2


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    save_tiny_llama(folder, 4096)
    return frit.llm.load(folder, device="cpu")


def validator(schema):
    return jsonschema.Draft202012Validator(schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER)


def accepts(model, grammar, text):
    return grammar.matches(model.tokenizer.encode(text, split_special_tokens=True))


def answers(model, schema, count, prompt=(5, 60), **options):
    """A model without training would ramble, so the tokens that end a part are favoured.
    Answers that reach `max_new_tokens` are left out."""
    tokenizer = model.tokenizer
    bias = {tokenizer.encode(text)[0]: amount for text, amount in {'"': 5, "]": 3, "}": 3, "@": 3, ".": 2}.items()}
    options = {"temperature": 1.5, "logit_bias": bias, "grammar": Grammar.json_schema(tokenizer, schema)} | options
    scheduler = frit.llm.Scheduler(model)
    texts = {scheduler.add(prompt, seed=seed, **options): "" for seed in range(count)}
    while not scheduler.idle():
        for update in scheduler.step():
            texts[update.request] += update.text
            if update.finish_reason == "length" and "max_new_tokens" in options:
                del texts[update.request]
            else:
                assert update.finish_reason in (None, "stop"), texts[update.request]
    return list(texts.values())


def all_schemas():
    return SCHEMAS | {f"strict {name}": strict(MODELS[name]) for name in ("Person", "Tree", "Owner", "Event")}


def test_1000_sampled_answers_fit_their_schemas(model):
    schemas = all_schemas()
    for name, schema in schemas.items():
        texts, check = answers(model, schema, -(-1000 // len(schemas))), validator(schema)
        assert len(set(texts)) > 5, name
        for text in texts:
            check.validate(json.loads(text))
            if name.endswith(("Person", "Tree", "Owner")):
                MODELS[name.removeprefix("strict ")].model_validate_json(text)


@pytest.mark.sweep
def test_1000_answers_of_a_published_model_fit_their_schemas():
    model = frit.llm.load("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu")
    schemas = [schema for name, schema in all_schemas().items() if name not in ("any", "object", "Ledger")]
    messages = [{"role": "user", "content": "Make up a short example, in JSON."}]
    prompt = model.tokenizer.apply_chat_template(messages, add_generation_prompt=True)
    options = {"temperature": 1, "is_chat": True, "max_new_tokens": 150}
    checked = 0
    for schema in schemas:
        for text in answers(model, schema, 80, prompt, **options):
            validator(schema).validate(json.loads(text))
            checked += 1
    assert checked >= 1000


NUMBERS = [0, 1, -1, 2, 3, 7, 9, 10, 11, 14, -14, 99, 100, 101, 1000, 0.5, -0.5, 0.25, 2.5, 9.75, -9.75, 99.5]
WORDS = ["", "a", "b", "ab", "ba", "abc", "é", "😀", 'a"', "\n", "\\", "12"]
SCALARS = [None, True, False, *NUMBERS, *WORDS]


def random_schema(generator, depth=0):
    def some(**keywords):
        return {name: value for name, value in keywords.items() if generator.random() < 0.4}

    def inner():
        return random_schema(generator, depth + 1)

    def size():
        return generator.randrange(4)

    pick = generator.choice
    kind = pick(["number", "integer", "string", "enum", "types", *["array", "object", "joined"] * 2 * (depth < 2)])
    if kind in ("number", "integer"):
        bounds = {name: pick(NUMBERS) for name in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")}
        return {"type": kind} | some(**bounds, multipleOf=pick([1, 2, 7]))
    if kind == "string":
        return string(**some(minLength=size(), maxLength=size(), pattern=pick(["^a", "b", "^[^a]*$", r"^\d+$|c"])))
    if kind == "enum":
        return {"enum": generator.sample(SCALARS, 6)} | some(maximum=pick(NUMBERS), minLength=size())
    if kind == "types":
        return {"type": generator.sample(["null", "boolean", "integer", "string", "number"], 2)}
    if kind == "array":
        return {"type": kind} | some(items=inner(), prefixItems=[inner(), inner()], minItems=size(), maxItems=size())
    if kind == "joined":
        return {pick(["anyOf", "anyOf", "allOf", "oneOf"]): [inner(), inner()]}
    listed = {"properties": {name: inner() for name in "ab"}, "additionalProperties": pick([False, True, inner()])}
    others = some(required=[pick("abc")], patternProperties={"^b": inner()}, maxProperties=2 + size(), minProperties=1)
    return {"type": "object"} | listed | others


@pytest.mark.parametrize("count", [100, pytest.param(3000, marks=pytest.mark.sweep)])
def test_random_schemas_agree_with_jsonschema(model, count):
    generator = random.Random(count)
    lists = [generator.choices(SCALARS, k=generator.randrange(4)) for _ in range(20)]
    objects = [{name: generator.choice(SCALARS) for name in "abc" if generator.random() < 0.5} for _ in range(20)]
    values = [*SCALARS, *lists, *objects]
    spelled = [model.tokenizer.encode(json.dumps(value, ensure_ascii=False)) for value in values]
    compiled = 0
    for _ in range(count):
        schema = random_schema(generator)
        fits = list(map(validator(schema).is_valid, values))
        try:
            grammar = Grammar.json_schema(model.tokenizer, schema)
        except ValueError as error:
            assert "supported" in str(error) or ("no value fits" in str(error) and not any(fits))
            continue
        compiled += 1
        for value, ids, expected in zip(values, spelled, fits, strict=True):
            # A property that is not listed may be left out even where it would fit.
            is_unlisted = expected and isinstance(value, dict) and "c" in value
            assert is_unlisted or grammar.matches(ids) == expected, (schema, value)
        for text in answers(model, schema, 2):
            validator(schema).validate(json.loads(text))
    assert compiled > count / 2


PATTERNS = [
    *("", "a", "^a", "a$", "^$", "^a|b$", "^(a|ab)*$", "^a{2}$", "^a{1,2}b?$", "^(?:a+?|1)+$", "a.b", "^[^a-b]+$"),
    *(r"^\d\w\s?$", r"^\S+$", r"[\-.]", r"^\.\x61", r"\u00e9$", "^(?=.*a)(?!.*b)", "a(?=b)", "(^|-)a($|1)", "a{", '"'),
]


def test_patterns_agree_with_python(model):
    texts = ["".join(letters) for size in range(4) for letters in itertools.product('ab1 .-é"{', repeat=size)]
    spelled = [model.tokenizer.encode(json.dumps(text, ensure_ascii=False)) for text in texts]
    for pattern in PATTERNS:
        grammar = Grammar.json_schema(model.tokenizer, string(pattern=pattern))
        found = [text for text, ids in zip(texts, spelled, strict=True) if grammar.matches(ids)]
        assert found == [text for text in texts if re.search(pattern, text, re.ASCII)], pattern


def test_usual_spellings_are_accepted(model):
    person = Person(name='Zoë "Z"', age=7, height=1.25, home={"street": "A", "code": "12345"}, tags=["ab", None])
    tree = Tree(value=-7, children=[Tree(value=0, children=[Tree(value=700, children=[])])])
    for value in (person, tree):
        grammar = Grammar.json_schema(model.tokenizer, type(value))
        for text in (value.model_dump_json(), value.model_dump_json(indent=4), json.dumps(value.model_dump())):
            assert accepts(model, grammar, text)
            assert not any(accepts(model, grammar, wrong) for wrong in (text[:-1], text + " ", text.replace("7", "-1")))


def nest(schema, times, wrap):
    for _ in range(times):
        schema = wrap(schema)
    return schema


def chain(times, wrap):
    links = {str(i): wrap({"$ref": f"#/$defs/{i + 1}"}) for i in range(times)}
    return {"$ref": "#/$defs/0", "$defs": links | {str(times): {"type": "null"}}}


REFUSED = [
    ("{", "it is not JSON"),
    ("[]", "must be an object"),
    ({"type": "text"}, "no type"),
    (record(a={"not": {"type": "null"}}), "'not' is not supported, at #/properties/a"),
    ({"if": {}, "then": {}}, "'if' is not supported"),
    ({"type": "array", "uniqueItems": True}, "'uniqueItems' is not supported"),
    ({"type": "array", "contains": {}}, "'contains' is not supported"),
    ({"minimum": "1"}, "'minimum' must be a number"),
    ({"multipleOf": 0.3}, "'multipleOf' must be"),
    ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "exclude each other"),
    (string(format="colour"), "format .* is not supported"),
    (string(pattern=r"(a)\1"), "escape"),
    (string(pattern="(?<=a)b"), "lookbehind"),
    (string(pattern="(" * 10_000), "nest deeper"),
    (string(pattern="^[a-z]+$", format="date"), "no string has"),
    (string(pattern="^(a|b)*a(a|b){40}$", maxLength=40), "no string has|too large"),
    ({"type": "integer", "minimum": 0.2, "maximum": 0.8}, "no number"),
    (record(again={"$ref": "#"}), "contains itself"),
    ({"$ref": "#"}, "in a circle"),
    ({"anyOf": [{"$ref": "#"}]}, "refers to the schema"),
    ({"$ref": "#/nowhere"}, "nothing at"),
    ({"$ref": "other.json"}, "only references that start"),
    ("[" * 100_000, "deeper than 64"),
    (nest({}, 70, lambda inner: {"items": inner}), "deeper than 64"),
    (chain(900, lambda inner: {"items": inner}), "nest deeper"),
    ({"allOf": [{"anyOf": [{"minimum": i}, {"maximum": -i}]} for i in range(40)]}, "too large"),
    ({"enum": list(range(30_000))}, "more than 20000 values"),
    ({"description": " " * (1 << 20)}, "longer than"),
]


def test_what_cannot_be_enforced_is_refused(model):
    for schema, reason in REFUSED:
        with pytest.raises(ValueError, match=f"JSON schema: .*({reason})"):
            Grammar.json_schema(model.tokenizer, schema)


def test_large_schemas_within_the_limits(model):
    wide = record(**{f"field {i}": {"enum": [i, f"value {i}"]} for i in range(300)})
    shared = chain(40, lambda inner: {"type": "array", "prefixItems": [inner, inner], "items": False, "maxItems": 1})
    for schema in (wide | {"required": []}, shared, {"enum": [f"city {i}" for i in range(10_000)]}):
        for text in answers(model, schema, 2):
            validator(schema).validate(json.loads(text))


def test_grammars_compose(model):
    tokenizer = model.tokenizer
    answer = Grammar.choice([Grammar.literal(tokenizer, "yes"), Grammar.json_object(tokenizer)])
    parts = [Grammar.text_until(tokenizer, "</a>"), Grammar.repeat(answer, 1, 2), Grammar.token(tokenizer, 1)]
    grammar = Grammar.sequence(parts)
    cases = {"é</</a>yes": True, '</a>{"a": [1]}yes': True, "</a>": False, "</a></a>yes": False, "</a>{}{}{}": False}
    for text, expected in cases.items():
        assert grammar.matches([*tokenizer.encode(text), 1]) == expected
        assert not grammar.matches(tokenizer.encode(text))
    assert not Grammar.any_text(tokenizer).matches([END])
    ids = model.generate([5], grammar=Grammar.literal(tokenizer, "Grüße 🙂"), temperature=1, seed=0)
    assert tokenizer.decode(ids, skip_special_tokens=True) == "Grüße 🙂"
