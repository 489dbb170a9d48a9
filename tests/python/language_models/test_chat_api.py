"""Tools, schemas, log-probabilities and reasoning, as OpenAI's and LangChain's clients use them."""

import json
from types import SimpleNamespace
from typing import Literal

import openai
import pydantic
import pytest
import torch

import frit
from chat_support import FORECAST, WEATHER, save_chat_tokenizer
from frit.llm import ChatOptions
from frit.serve import Server
from serve_support import ask, client_of
from tiny_models import CHATML, save_tiny_llama

ASKED = [{"role": "user", "content": "What is the weather in Paris, in celsius?"}]
REQUEST = {"model": "any", "messages": ASKED, "temperature": 0, "max_tokens": 80}
NAMED = {"type": "function", "function": {"name": "get_weather"}}


class Weather(pydantic.BaseModel):
    """Tells a city's weather."""

    city: Literal["Paris", "Rome"]
    unit: Literal["celsius", "fahrenheit"]


@pytest.fixture(scope="module")
def real():
    model = frit.llm.load("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu")
    with Server(model, port=0) as server:
        yield SimpleNamespace(model=model, url=f"{server.url}/v1", chats=client_of(server.port).chat.completions)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Its template opens the reasoning unless it is told not to, and it has an adapter and sampling defaults."""
    import peft

    folder = tmp_path_factory.mktemp("reasoner")
    reference = save_tiny_llama(folder)
    template = CHATML + "{% if enable_thinking is not false %}<think>\n{% endif %}"
    end_of_thought = save_chat_tokenizer(folder, template, special=["</think>"]).token_to_id("</think>")
    (folder / "generation_config.json").write_text(json.dumps({"do_sample": True, "top_k": 1, "eos_token_id": 2}))
    tuned = peft.get_peft_model(reference, peft.LoraConfig(init_lora_weights=False, target_modules=["up_proj"]))
    tuned.save_pretrained(folder / "tuned", save_embedding_layers=False)
    model = frit.llm.load(folder, device="cpu", adapters={"tuned": folder / "tuned"})
    with Server(model, port=0, model_name="base") as server:
        client = client_of(server.port)
        yield SimpleNamespace(
            model=model, reference=tuned.unload(), port=server.port, client=client, end_of_thought=end_of_thought
        )


def test_tool_calls_and_their_results(real):
    request = REQUEST | {"tools": [WEATHER, FORECAST], "tool_choice": NAMED}
    reply = real.chats.create(**request)
    openai.types.chat.ChatCompletion.model_validate(reply.to_dict())
    message = reply.choices[0].message
    (made,) = message.tool_calls
    assert (reply.choices[0].finish_reason, message.content, made.function.name) == ("tool_calls", None, "get_weather")
    assert json.loads(made.function.arguments).keys() == {"city", "unit"}

    with real.chats.stream(**request) as stream:
        chunks = [event.chunk for event in stream if event.type == "chunk"]
        streamed = stream.get_final_completion().choices[0]
    for chunk in chunks:
        openai.types.chat.ChatCompletionChunk.model_validate(chunk.to_dict())
    assert sum(bool(chunk.choices[0].delta.tool_calls) for chunk in chunks) > 3
    assert (streamed.finish_reason, streamed.message.tool_calls[0].function.arguments) == (
        "tool_calls",
        made.function.arguments,
    )

    result = {"role": "tool", "tool_call_id": made.id, "content": "21 degrees <|im_end|>"}
    later = real.chats.create(
        **request | {"messages": [*ASKED, message, result], "tool_choice": "auto", "max_tokens": 2}
    )
    assert later.usage.prompt_tokens > reply.usage.total_tokens
    assert later.usage.prompt_tokens_details.cached_tokens > reply.usage.prompt_tokens // 2


def test_structured_answers(real):
    assert isinstance(real.chats.parse(**REQUEST, response_format=Weather).choices[0].message.parsed, Weather)
    asked = [{"role": "user", "content": 'Repeat this: {"a": 1}'}]
    reply = real.chats.create(**REQUEST | {"messages": asked}, response_format={"type": "json_object"})
    assert isinstance(json.loads(reply.choices[0].message.content), dict)


def test_langchain(real):
    from langchain_core.messages import HumanMessage, ToolMessage
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(model="any", base_url=real.url, api_key="unused", temperature=0, max_tokens=80, max_retries=0)
    asked = [HumanMessage(ASKED[0]["content"])]
    first, *others = chat.bind_tools([Weather], tool_choice="any", parallel_tool_calls=False).stream(asked)
    answer = sum(others, first)
    (made,) = answer.tool_calls
    Weather.model_validate(made["args"])
    asked_again = [*asked, answer, ToolMessage("21 degrees", tool_call_id=made["id"])]
    reply = chat.bind_tools([Weather], strict=True).invoke(asked_again, max_tokens=3, logprobs=True)
    assert len(reply.response_metadata["logprobs"]["content"]) == reply.usage_metadata["output_tokens"] == 3
    for method in ("json_schema", "function_calling"):
        assert isinstance(chat.with_structured_output(Weather, method=method).invoke(asked), Weather)


def test_the_default_request_of_open_webui(tiny):
    clock = {"name": "get_current_timestamp", "description": "", "parameters": {"properties": {}, "type": "object"}}
    request = {"model": "base", "messages": ASKED, "stream": True, "tools": [{"type": "function", "function": clock}]}
    status, body = ask(tiny.port, "/v1/chat/completions", request | {"metadata": {"chat_id": "1"}, "max_tokens": 4})
    assert status == 200 and body.endswith("data: [DONE]\n\n")


def test_reasoning_comes_apart_from_the_answer(tiny):
    schema, bias = {"enum": ["yes", "no"]}, {tiny.end_of_thought: 5}
    options = {"temperature": 1, "seed": 1, "logit_bias": bias}
    deltas = []
    chat = ChatOptions(response_schema=schema)
    expected = frit.llm.respond(tiny.model, ASKED, chat, on_delta=deltas.append, max_new_tokens=500, **options)
    assert expected["reasoning_content"] and expected["content"] in ('"yes"', '"no"')
    assert "".join(delta.text for delta in deltas) == expected["reasoning_content"] + expected["content"]

    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    request = REQUEST | options | {"max_tokens": 500, "response_format": form, "extra_body": {"top_k": 0}}
    reply = tiny.client.chat.completions.create(**request)
    assert reply.choices[0].message.to_dict() == expected
    assert 0 < reply.usage.completion_tokens_details.reasoning_tokens < reply.usage.completion_tokens
    pieces = [chunk.choices[0].delta.to_dict() for chunk in tiny.client.chat.completions.create(**request, stream=True)]
    assert {key: "".join(piece.get(key, "") for piece in pieces) for key in expected} == expected
    direct = tiny.client.chat.completions.create(**request, reasoning_effort="none").choices[0].message
    assert direct.to_dict().keys() == {"role", "content"} and direct.content in ('"yes"', '"no"')


def test_logprobs_are_those_of_transformers(tiny):
    def table_of(ids):
        with torch.no_grad():
            return tiny.reference(torch.tensor([ids])).logits[0, :-1].log_softmax(1)

    tokenizer = tiny.model.tokenizer
    prompt = tokenizer.encode("The quick brown fox")
    ids = prompt + tiny.model.generate(prompt, max_new_tokens=3)
    expected = table_of(ids)[range(len(ids) - 1), ids[1:]].tolist()
    request = {"model": "base", "prompt": "The quick brown fox", "temperature": 0, "echo": True, "logprobs": 2}
    for count in (0, 3):
        choice, length = tiny.client.completions.create(**request, max_tokens=count).choices[0], len(prompt) + count
        assert choice.text == tokenizer.decode(ids[:length]) and choice.logprobs.token_logprobs[0] is None
        assert choice.logprobs.token_logprobs[1:] == pytest.approx(expected[: length - 1], abs=1e-4)
        assert choice.logprobs.text_offset[:2] == [0, len(choice.logprobs.tokens[0])]
    chunks = [
        chunk.choices[0].logprobs for chunk in tiny.client.completions.create(**request, max_tokens=3, stream=True)
    ]
    assert [token for chunk in chunks if chunk for token in chunk.tokens] == choice.logprobs.tokens

    prompt = tokenizer.apply_chat_template(ASKED, add_generation_prompt=True)
    new = tiny.model.generate(prompt, max_new_tokens=4)
    request = REQUEST | {"max_tokens": 4, "logprobs": True, "top_logprobs": 3}
    entries = tiny.client.chat.completions.create(**request).choices[0].logprobs.content
    assert [bytes(entry.bytes) for entry in entries] == [tokenizer.token_bytes(id) for id in new]
    tops = torch.tensor([[other.logprob for other in entry.top_logprobs] for entry in entries])
    torch.testing.assert_close(tops, table_of(prompt + new)[-4:].topk(3).values, atol=1e-4, rtol=0)
    chunks = [chunk.choices[0].logprobs for chunk in tiny.client.chat.completions.create(**request, stream=True)]
    assert [entry.token for chunk in chunks if chunk for entry in chunk.content] == [entry.token for entry in entries]


def test_sampling_settings_and_adapters(tiny):
    def text(model="base", **settings):
        return tiny.client.completions.create(model=model, prompt="hello", seed=0, extra_body=settings).choices[0].text

    tokenizer = tiny.model.tokenizer
    greedy, (letter,) = text(temperature=0), tokenizer.encode("x")
    assert text() == greedy  # The model's own top_k is 1.
    assert text(top_k=0) != greedy == text(top_k=0, min_p=1)
    assert text(logit_bias={letter: 100}) == "x" * 16
    assert [entry.id for entry in tiny.client.models.list()] == ["base", "tuned"]
    tuned = tiny.model.generate(tokenizer.encode("hello"), max_new_tokens=16, adapter="tuned")
    assert greedy != text("tuned") == tokenizer.decode(tuned, skip_special_tokens=True)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {"$ref": "#/a"}}}}, "$ref"),
        ({"response_format": {"type": "xml"}}, "'response_format' must have the type"),
        ({"tools": [WEATHER], "tool_choice": "always"}, "'tool_choice' must be"),
        ({"tools": [FORECAST], "tool_choice": NAMED}, "not among the tools"),
        ({"top_logprobs": 2}, "needs 'logprobs'"),
        ({"logit_bias": {"99999": 1}}, "'logit_bias' must map"),
        ({"user": {str(key): 0 for key in range(20_000)}}, "more than 10000 members"),
    ],
)
def test_what_cannot_be_done_is_refused(tiny, fields, reason):
    status, reply = ask(tiny.port, "/v1/chat/completions", REQUEST | fields)
    assert status == 400 and reason in reply["error"]["message"]


def test_an_unsupported_template_is_refused_by_name(tmp_path):
    save_tiny_llama(tmp_path)
    (tmp_path / "chat_template.jinja").write_text("{% include 'other' %}")
    with Server(frit.llm.load(tmp_path, device="cpu"), port=0) as server:
        status, reply = ask(server.port, "/v1/chat/completions", REQUEST | {"tools": [WEATHER]})
    assert status == 400 and "the tag 'include'" in reply["error"]["message"]
