"""Tool calls and reasoning, in the formats of the published templates."""

import copy
import json

import jsonschema
import pytest

import frit
from chat_support import FORECAST, WEATHER, call, function, published_templates, save_chat_tokenizer
from frit.llm import ChatFormat, ChatOptions, Tokenizer
from tiny_models import save_tiny_llama

ASKED = [{"role": "user", "content": "Is it warm?"}]
TOOLS = [WEATHER, FORECAST]
ARGUMENTS = '{"city": "Kö}\\"</tool_call>", "unit": "celsius"}'
HERMES = '<tool_call>\n{"name": "get_weather", "arguments": ' + ARGUMENTS + "}\n</tool_call>"
IN_JSON = '{"name": "get_weather", "arguments": ' + ARGUMENTS + "}"
LLAMA = IN_JSON.replace('"arguments"', '"parameters"')
CALLS = {
    "qwen2_5": HERMES,
    "qwen3": HERMES,
    "gemma": HERMES,
    "phi3": HERMES,
    "llama3_2": LLAMA,
    "mistral_7b_v0_3": f"[TOOL_CALLS] [{IN_JSON}]",
    "mistral_nemo": f"[TOOL_CALLS][{IN_JSON}]",
    "mistral_medium_3_5": f"[TOOL_CALLS]get_weather[ARGS]{ARGUMENTS}",
}
ONE, TWO = [("get_weather", ARGUMENTS)], [("get_weather", ARGUMENTS)] * 2


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    made = {}
    for name in [*CALLS, "deepseek_r1_distill"]:
        folder = tmp_path_factory.mktemp(name)
        special = ["[TOOL_CALLS]", "[ARGS]"] if "mistral" in name else []
        save_chat_tokenizer(folder, published_templates()[name].read_text(), special)
        made[name] = Tokenizer(folder)
    return made


def parsed(parser, steps):
    deltas = [delta for step in steps for delta in parser.step(*step)] + parser.finish()
    message = parser.message
    calls = [(each["function"]["name"], each["function"]["arguments"]) for each in message.get("tool_calls", [])]

    def joined(kind, index=0):
        return "".join(delta.text for delta in deltas if (delta.kind, delta.call_index) == (kind, index))

    assert [(joined("tool_call", i), joined("arguments", i)) for i in range(len(calls))] == calls
    assert (joined("reasoning"), joined("content")) == (message.get("reasoning_content", ""), message["content"] or "")
    assert all(delta.text for delta in deltas)
    return message.get("reasoning_content"), message["content"], calls


@pytest.mark.parametrize(
    ("name", "answer", "expected"),
    [
        *((name, answer, (None, None, ONE)) for name, answer in CALLS.items()),
        ("qwen2_5", f"Let me see.\n\n{HERMES}\n{HERMES}\n", (None, "Let me see.", TWO)),
        ("qwen2_5", f'<tool_call>{{"arguments":{ARGUMENTS},"name":"get_weather"}}', (None, None, ONE)),
        ("qwen2_5", f'<tool_call>{{"name":"get_weather","arguments":{json.dumps(ARGUMENTS)}}}', (None, None, ONE)),
        ("qwen2_5", '<tool_call>{"name": "now"}</tool_call> Done.', (None, "Done.", [("now", "{}")])),
        ("qwen2_5", '<tool_call>{"name": "f", "arguments": {"a', (None, None, [("f", '{"a')])),
        ("qwen3", f"<think>\nA {HERMES}\n</think>\n\n{HERMES}", (f"A {HERMES}", None, ONE)),
        ("qwen3", "<think>\n\n</think>\n\nNo <think>.\n", ("", "No <think>.\n", [])),
        ("qwen3", "<think>\nUnfinished </thi", ("Unfinished </thi", "", [])),
        ("deepseek_r1_distill", "Hm.\n</think>\n\nNo.", ("Hm.", "No.", [])),
        ("llama3_2", f'{{"type": "function", {LLAMA[1:]}; {LLAMA}', (None, None, TWO)),
        ("mistral_nemo", f'Well. [TOOL_CALLS][{IN_JSON[:-1]}, "id": "abcdefgh1"}}, {IN_JSON}]', (None, "Well.", TWO)),
        ("mistral_medium_3_5", CALLS["mistral_medium_3_5"] * 2, (None, None, TWO)),
        *(
            (name, text, (None, text, []))
            for name, text in [
                ("qwen2_5", " <think> a < b <tool_ \n"),
                ("qwen2_5", "Use <tool_call> tags, as in <tool_call>\n{1}"),
                ("qwen2_5", 'So <tool_call>\n{"name": "get_wea'),
                ("llama3_2", '{"name": "Bob", "parameters": {}}'),
                ("llama3_2", '\n{"name": "get_weather"} '),
                ("llama3_2", f"Write {LLAMA}"),
            ]
        ),
    ],
)
def test_answers_are_parsed_however_they_are_cut(tokenizers, name, answer, expected):
    tokenizer = tokenizers[name]
    parser = ChatFormat(tokenizer).prepare(ASKED, ChatOptions(tools=TOOLS)).parser
    stream = frit.llm.DecodeStream(tokenizer, skip_special_tokens=True)
    by_token = [(stream.step(id), id) for id in tokenizer.encode(answer)]
    for steps in ([(answer,)], [(letter,) for letter in answer], by_token):
        assert parsed(copy.copy(parser), steps) == expected


@pytest.mark.parametrize("name", CALLS)
def test_grammars_enforce_the_choice(tokenizers, name):
    tokenizer, good = tokenizers[name], CALLS[name]
    answers = {
        "call": good,
        "misfit": good.replace("celsius", "kelvin"),
        "unknown": good.replace("get_weather", "other"),
        "two": good.replace(f"{IN_JSON}]", f"{IN_JSON}, {IN_JSON}]")
        if good[-1] == "]"
        else good + "\n" * (good == HERMES) + good,
        "text": "It is {warm}.",
        "number": "12",
    }
    strict = [{**WEATHER, "function": WEATHER["function"] | {"strict": True}}]
    calls = {"call"} if name == "llama3_2" else {"call", "two"}
    for options, allowed in [
        (ChatOptions(tools=TOOLS, tool_choice="required"), calls),
        (ChatOptions(tools=TOOLS, tool_choice="required", parallel_tool_calls=False), {"call"}),
        (ChatOptions(tools=TOOLS, required_tool="get_weather"), {"call"}),
        (ChatOptions(tools=TOOLS, required_tool="forecast"), set()),
        (ChatOptions(tools=TOOLS, parallel_tool_calls=False), {"call", "misfit", "text", "number"}),
        (ChatOptions(tools=strict), calls | {"text", "number"}),
        (ChatOptions(tools=strict, response_schema={"type": "integer"}), calls | {"number"}),
        (ChatOptions(tools=TOOLS, tool_choice="none", response_schema={"type": "integer"}), {"number"}),
    ]:
        grammar = ChatFormat(tokenizer).prepare(ASKED, options).grammar
        assert {key for key, text in answers.items() if grammar.matches(tokenizer.encode(text))} == allowed, options
    assert ChatFormat(tokenizer).prepare(ASKED, ChatOptions(tools=TOOLS)).grammar is None


def test_a_schema_leaves_the_reasoning_free(tokenizers):
    def allows(name, text, **arguments):
        options = ChatOptions(response_schema={"type": "integer"}, template_arguments=arguments)
        return ChatFormat(tokenizers[name]).prepare(ASKED, options).grammar.matches(tokenizers[name].encode(text))

    thought = "<think>\nHm.\n</think>\n\n12"
    assert allows("qwen3", thought) and allows("qwen3", "12") and allows("deepseek_r1_distill", thought[8:])
    assert not (allows("qwen3", thought, enable_thinking=False) or allows("qwen2_5", thought))
    assert not (allows("deepseek_r1_distill", "12") or allows("qwen3", thought + "a"))


@pytest.mark.parametrize("name", CALLS)
def test_every_part_of_a_conversation_reaches_the_model(tokenizers, name):
    calls = [call("get_weather", f'{{"city":"CITY{n}"}}', id=f"call_{n}") for n in (1, 2)]
    results = [{"role": "tool", "tool_call_id": f"call_{n}", "content": f"RESULT{n}"} for n in (1, 2)]
    messages = [{"role": "developer", "content": "RULES"}, *ASKED]
    messages += [{"role": "assistant", "content": None, "tool_calls": calls}, *results]
    text = tokenizers[name].decode(ChatFormat(tokenizers[name]).prepare(messages, ChatOptions(tools=TOOLS)).tokens)
    for part in ("RULES", "Is it warm?", "Tells a city's weather", '"CITY1"', '"CITY2"', "RESULT1", "RESULT2"):
        assert text.count(part) == 1, part
    assert ("You can call these functions" in text) == (name in ("gemma", "phi3"))


@pytest.mark.parametrize(
    ("messages", "options", "reason"),
    [
        (ASKED, {"tools": [WEATHER, WEATHER]}, "two tools have the name 'get_weather'"),
        (ASKED, {"tools": [function('a"', "", {})]}, "a function needs a name"),
        (ASKED, {"tools": [function("f", "", {}, parameters={"type": "string"})]}, "of the type 'object'"),
        (ASKED, {"tools": [function("f", "", {"a": {"$ref": "#/b"}}, strict=True)]}, "the parameters of 'f'"),
        (ASKED, {"tools": TOOLS, "required_tool": "other"}, "not among the tools"),
        (ASKED, {"tool_choice": "required"}, "there are no tools"),
        (ASKED, {"template_arguments": {"messages": []}}, "cannot set 'messages'"),
        ([{"role": "user", "content": None}], {}, "only the assistant's may lack"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], {}, "only parts of type 'text'"),
        ([{"role": "assistant", "tool_calls": [call("f", "{")]}], {}, "'arguments' is not valid JSON"),
    ],
)
def test_bad_input_is_refused(tokenizers, messages, options, reason):
    with pytest.raises(frit.ValueError, match=reason):
        ChatFormat(tokenizers["qwen3"]).prepare(messages, ChatOptions(**options))


@pytest.mark.parametrize("name", ["qwen3", "llama3_2", "mistral_7b_v0_3", "mistral_medium_3_5"])
def test_a_random_model_makes_calls_that_fit(tmp_path, name):
    save_tiny_llama(tmp_path, context=4096)
    save_chat_tokenizer(tmp_path, published_templates()[name].read_text(), ["[TOOL_CALLS]", "[ARGS]"])
    model = frit.llm.load(tmp_path, device="cpu")
    chat = ChatOptions(tools=TOOLS, tool_choice="required", template_arguments={"enable_thinking": False})
    for seed in range(10):
        answer = frit.llm.respond(model, ASKED, chat, temperature=2, seed=seed)
        assert answer["content"] is None and answer["tool_calls"]
        for made in answer["tool_calls"]:
            (tool,) = (tool["function"] for tool in TOOLS if tool["function"]["name"] == made["function"]["name"])
            jsonschema.validate(json.loads(made["function"]["arguments"]), tool["parameters"])
