"""/v1/responses, through OpenAI's client and LangChain's."""

import itertools
import json
from typing import Literal

import pytest
import torch
from pydantic import BaseModel

import frit
from chat_support import WEATHER, call, save_chat_tokenizer
from frit.serve import Server
from serve_support import ask, client_of
from tiny_models import save_tiny_llama

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.reasoning_content }}{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{{ '<later>' if messages[2] else '<first>' }}{% endif %}"
)
ARGUMENTS = {"city": "Bonn", "unit": "celsius"}
CALL = ['\n{"name": "get_weather", "arguments": {"city"', ': "Bonn", "unit": "celsius"}}\n']
SCRIPTS = [
    ["<first>", "<think>", "Hm, ", 'the "sky"', "</think>", "Let me ", "look.", "<tool_call>", *CALL, "</tool_call>"],
    ["<later>", "It is ", "sunny."],
]
TOOL = {"type": "function", **WEATHER["function"]}


class Verdict(BaseModel):
    is_warm: bool
    sky: Literal["clear", "cloudy"]


def save_scripted_model(folder):
    """Each token has one successor, so the prompt's last token chooses the script."""
    from transformers import LlamaConfig, LlamaForCausalLM

    tokenizer = save_chat_tokenizer(folder, TEMPLATE, added=itertools.chain(*SCRIPTS))
    sizes = {"hidden_size": 32, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=tokenizer.get_vocab_size(), eos_token_id=2, **sizes))
    pairs = [pair for script in SCRIPTS for pair in itertools.pairwise([*script, "<|im_end|>"])]
    with torch.no_grad():
        for weight in (weight for weight in model.parameters() if weight.ndim == 2):
            weight.zero_()
        for axis, (token, successor) in enumerate(pairs):
            model.model.embed_tokens.weight[tokenizer.token_to_id(token), axis] = 1
            model.lm_head.weight[tokenizer.token_to_id(successor), axis] = 10
    model.save_pretrained(folder)


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    save_scripted_model(folder := tmp_path_factory.mktemp("scripted"))
    with Server(frit.llm.load(folder, device="cpu"), port=0) as server:
        yield client_of(server.port)


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    save_tiny_llama(folder := tmp_path_factory.mktemp("seeded"))
    save_chat_tokenizer(folder, TEMPLATE)
    with Server(frit.llm.load(folder, device="cpu"), port=0) as server:
        yield client_of(server.port)


def checked(reply):
    return type(reply).model_validate(reply.to_dict())


def test_reasoning_text_and_a_call(scripted):
    reply = checked(scripted.responses.create(model="any", input="Weather?", tools=[TOOL], metadata={"a": "b"}))
    thought, message, called = reply.output
    assert (thought.content[0].text, message.content[0].text.strip()) == ('Hm, the "sky"', "Let me look.")
    assert (called.name, json.loads(called.arguments)) == ("get_weather", ARGUMENTS)
    assert (reply.status, reply.metadata, reply.tools[0].name) == ("completed", {"a": "b"}, "get_weather")
    assert reply.usage.output_tokens == len(SCRIPTS[0]) and reply.usage.output_tokens_details.reasoning_tokens >= 2

    result = {"type": "function_call_output", "call_id": called.call_id, "output": "20"}
    history = [{"role": "user", "content": "Weather?"}, *reply.output, result]
    assert scripted.responses.create(model="any", input=history, tools=[TOOL]).output_text == "It is sunny."


def test_a_stream_builds_the_same_response(scripted):
    request = {"model": "any", "input": "Weather?", "tools": [TOOL]}
    events = [checked(event) for event in scripted.responses.create(**request, stream=True)]
    assert [event.sequence_number for event in events] == list(range(len(events)))

    def item(name, *part):
        added, done = ([f"content_part.{stage}" for _ in part] for stage in ("added", "done"))
        return ["output_item.added", *added, f"{name}.delta", f"{name}.done", *done, "output_item.done"]

    items = [*item("reasoning_text", "part"), *item("output_text", "part"), *item("function_call_arguments")]
    kinds = [kind.removeprefix("response.") for kind, _ in itertools.groupby(event.type for event in events)]
    assert kinds == ["created", "in_progress", *items, "completed"]
    output = events[-1].response.output
    assert output == [event.item for event in events if event.type == "response.output_item.done"]
    deltas = [event for event in events if event.type.endswith(".delta")]
    assert all(output[event.output_index].id == event.item_id for event in deltas)
    joined = ["".join(event.delta for event in deltas if event.output_index == index) for index in range(3)]
    assert joined == [output[0].content[0].text, output[1].content[0].text, output[2].arguments]
    with scripted.responses.stream(**request) as stream:
        assert stream.get_final_response().output_text == joined[1]


def test_a_response_is_what_the_same_chat_gives(seeded):
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": text} for text in "ab"]},
        {"type": "reasoning", "id": "1", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm"}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Wait"}]},
        *({"type": "function_call", "call_id": id, "name": "get_weather", "arguments": "{}"} for id in "xy"),
        *({"type": "function_call_output", "call_id": id, "output": id} for id in "xy"),
    ]
    calls = [call("get_weather", "{}", id) for id in "xy"]
    messages = [
        {"role": "system", "content": "Be brief"},
        {"role": "user", "content": "a\nb"},
        {"role": "assistant", "content": "Wait", "reasoning_content": "Hm", "tool_calls": calls},
        *({"role": "tool", "tool_call_id": id, "content": id} for id in "xy"),
    ]
    common = {"model": "any", "temperature": 0.7, "top_p": 0.9, "top_logprobs": 2, "extra_body": {"seed": 3}}
    chat = seeded.chat.completions.create(**common, messages=messages, tools=[WEATHER], max_tokens=9, logprobs=True)
    reply = seeded.responses.create(**common, input=items, instructions="Be brief", tools=[TOOL], max_output_tokens=9)
    (message,) = checked(reply).output
    assert (reply.output_text, reply.usage.input_tokens) == (chat.choices[0].message.content, chat.usage.prompt_tokens)
    assert (reply.status, message.status, reply.incomplete_details.reason) == (*["incomplete"] * 2, "max_output_tokens")
    ours, theirs = message.content[0].logprobs, chat.choices[0].logprobs.content
    assert [each.logprob for each in ours] == pytest.approx([each.logprob for each in theirs], abs=1e-4)


def test_formats_and_required_calls(seeded):
    import openai

    assert isinstance(seeded.responses.parse(model="any", input="Hi", text_format=Verdict).output_parsed, Verdict)
    tools, choice = [TOOL, openai.pydantic_function_tool(Verdict)], {"type": "function", "name": "Verdict"}
    (called,) = seeded.responses.parse(model="any", input="Hi", tools=tools, tool_choice=choice).output
    assert isinstance(called.parsed_arguments, Verdict)


def langchain_of(client, **options):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="any", base_url=str(client.base_url), api_key="unused", use_responses_api=True, **options)


def test_langchain(scripted, seeded):
    from langchain_core.messages import HumanMessage, ToolMessage

    model, question = langchain_of(scripted).bind_tools([WEATHER]), HumanMessage("Weather?")
    first, *others = model.stream([question])
    for answer in (model.invoke([question]), sum(others, first)):
        (called,) = answer.tool_calls
        assert (called["args"], answer.text.strip()) == (ARGUMENTS, "Let me look.")
        assert model.invoke([question, answer, ToolMessage("20", tool_call_id=called["id"])]).text == "It is sunny."
    assert isinstance(langchain_of(seeded).with_structured_output(Verdict).invoke("Hi"), Verdict)


def test_bad_requests_are_told_why(seeded):
    for changes, reason in [
        ({"input": None}, "'input' must be"),
        ({"input": [{"role": "king", "content": "a"}]}, "'input' must each have the role"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "only text"),
        ({"input": [{"type": "item_reference", "id": "1"}]}, "only items of the types"),
        ({"input": [{"type": "function_call", "name": "f"}]}, "lacks the string"),
        ({"input": [5]}, "'input' has an item"),
        ({"previous_response_id": "resp_1"}, "stores nothing"),
        ({"background": True}, "stores nothing"),
        ({"tools": [{"type": "web_search"}]}, "runs no tools"),
        ({"tool_choice": {"type": "web_search"}}, "'tool_choice' must be"),
        ({"max_output_tokens": -1}, "'max_output_tokens' must be"),
        ({"text": {"format": {"type": "xml"}}}, "'text.format' must have"),
        ({"text": {"format": {"type": "json_schema", "schema": {"if": {}}}}, "stream": True}, "'if' is not supported"),
    ]:
        status, reply = ask(seeded.base_url.port, "/v1/responses", {"input": "a"} | changes)
        assert status == 400 and reason in reply["error"]["message"]


@pytest.mark.sweep
def test_a_published_model_responds():
    with Server(frit.llm.load("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu"), port=0) as server:
        client = client_of(server.port)
        with client.responses.stream(model="any", input="What is the capital of France?", temperature=0) as stream:
            assert "Paris" in stream.get_final_response().output_text
        model = langchain_of(client, temperature=0)
        assert isinstance(model.with_structured_output(Verdict).invoke("Describe a summer day."), Verdict)
        answer = model.bind_tools([WEATHER], tool_choice="get_weather").invoke("What is the weather in Bonn?")
        assert answer.tool_calls[0]["args"]["unit"] in ("celsius", "fahrenheit")
