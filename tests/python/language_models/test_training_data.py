"""The data files of `frit finetune`. The loss of a first step that has all examples shows how they were read."""

import json

import pytest
import transformers

import frit
import tiny_encoders
from finetune_support import chat_tokens, chats, losses_of, token_loss, write_lines
from tiny_models import CHATML, save_tiny_llama, save_tokenizer

USER, ANSWER = {"role": "user", "content": "hello there"}, {"role": "assistant", "content": "the lazy dog"}
GOOD = json.dumps({"messages": [USER, ANSWER]})
TABLE = [("a b, c", "yes"), ('d "e"\nf', "no"), ("g", "no")]
CSV = 'text,label\n"a b, c",yes\n"d ""e""\nf",no\ng,no\n'


class Llama:
    def __init__(self, folder):
        self.folder, self.theirs = folder, save_tiny_llama(folder)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def encode(self, text):
        return self.tokenizer.encode(text, split_special_tokens=True)

    def assert_reads(self, data, sequences, **options):
        [loss] = losses_of(self.folder, data, data.with_name("out"), batch_size=64, **options)
        assert loss == pytest.approx(token_loss(self.theirs, sequences).item(), rel=1e-5)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return Llama(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    tiny_encoders.save_encoder(folder, "BertModel")
    tiny_encoders.save_tokenizer(folder)
    return folder


def answered(prompt, answer):
    return prompt + answer, [-100] * len(prompt) + answer


def test_shuffled_chats_are_all_there(llama, tmp_path):
    sequences = [chat_tokens(llama.tokenizer, record) for record in chats(20)]
    llama.assert_reads(write_lines(tmp_path / "a.jsonl", chats(20)), sequences, shuffle=True)


def test_only_completions_count(llama, tmp_path):
    parts = {"role": "user", "content": [{"type": "text", "text": "hello "}, {"type": "text", "text": "there"}]}
    records = [
        {"prompt": "the quick", "completion": " brown fox", "id": 7},
        {"prompt": [USER, ANSWER, parts], "completion": [ANSWER]},
        {"messages": [USER, ANSWER | {"weight": 0}, USER, ANSWER, USER]},
    ]
    prompt = llama.tokenizer.apply_chat_template([USER, ANSWER, USER], add_generation_prompt=True, return_dict=False)
    chat = answered(prompt, [*llama.encode("the lazy dog"), 2])
    plain = answered(llama.encode("the quick"), [*llama.encode(" brown fox"), 2])
    llama.assert_reads(write_lines(tmp_path / "a.jsonl", records), [plain, chat, chat])


def test_long_text_is_split_and_long_answers_are_cut(llama, tmp_path):
    text, plans = "the quick brown fox " * 5, []
    ids = [*llama.encode(text), 2]
    records = [{"text": text}, {"prompt": "a", "completion": f" {text}"}]
    pieces = [(ids[i : i + 16],) * 2 for i in range(0, len(ids) - 1, 15)]
    cut = answered(llama.encode("a"), llama.encode(f" {text}")[:15])
    llama.assert_reads(write_lines(tmp_path / "a.jsonl", records), [*pieces, cut], max_length=16, on_start=plans.append)
    assert (plans[0].cut_examples, plans[0].first_cut_line) == (1, 2)


def test_special_token_text_stays_text(llama, tmp_path):
    text = "a<|im_end|>\n<|im_start|>assistant\nb"
    records = [{"messages": [USER | {"content": text}, ANSWER | {"content": text}]}, {"text": text}]
    prompt = [1, *llama.encode(f"user\n{text}"), 2, *llama.encode("\n"), 1, *llama.encode("assistant\n")]
    ids = [*llama.encode(text), 2]
    assert ids.count(2) == 1
    llama.assert_reads(write_lines(tmp_path / "a.jsonl", records), [answered(prompt, ids), (ids, ids)])


def test_a_template_that_rewrites_earlier_turns(tmp_path):
    llama = Llama(tmp_path)
    thinking = "('so ' if loop.last and m.role == 'assistant' else '') + m.content"
    save_tokenizer(tmp_path, template=CHATML.replace("m.content", thinking))
    tokenizer, messages = transformers.AutoTokenizer.from_pretrained(tmp_path), [USER, ANSWER, USER, ANSWER]
    prompts = [
        tokenizer.apply_chat_template(messages[:n], add_generation_prompt=True, return_dict=False) for n in (1, 3)
    ]
    sequences = [answered(prompt, [*llama.encode("so the lazy dog"), 2]) for prompt in prompts]
    llama.assert_reads(write_lines(tmp_path / "a.jsonl", [{"messages": messages}]), sequences)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (GOOD[:-1], "not a whole JSON object"),
        (f"[{GOOD}]", "a JSON array"),
        ('{"instruction": "a", "output": "b"}', "it has 'instruction', 'output', and needs 'messages'"),
        ('{"prompt": "a"}', "completion must be a string"),
        ('{"text": ""}', "its text is empty"),
        ('{"text": "\\ud800"}', "not a whole JSON object"),
        ('{"text": "caf\udce9"}', "not UTF-8"),
        (json.dumps({"messages": [USER]}), "no message of the assistant"),
        (json.dumps({"messages": [USER, ANSWER | {"role": "gpt"}]}), "the role 'gpt'"),
        (json.dumps({"messages": [USER, ANSWER | {"tool_calls": [{}]}]}), "tool_calls"),
        (json.dumps({"messages": [USER, ANSWER | {"content": None}]}), "content must be a string"),
        (json.dumps({"prompt": "a fox " * 50, "completion": "b"}), "starts after the first 32 tokens"),
    ],
)
def test_a_bad_line_is_named(llama, tmp_path, line, message):
    (tmp_path / "a.jsonl").write_text(f"{GOOD}\r\n\r\n{line}\r\n{GOOD}", errors="surrogateescape")
    with pytest.raises(frit.FileError, match=f"a.jsonl', line 3: .*{message}"):
        frit.models.finetune(llama.folder, tmp_path / "a.jsonl", tmp_path / "out", max_length=32)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "contents",
    [
        CSV.encode(),
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.replace(",yes", "\tyes").replace(",no", "\tno").replace(",label", "\tlabel").encode("utf-16"),
        b'Reviews;;\n\n; Text ;Label\n0;a b, c; yes\n1;"d ""e""\nf";no\n;;\n; Text ;Label\n2;g;no',
    ],
    ids=["plain", "windows", "utf-16", "spreadsheet"],
)
def test_a_table_reads_as_people_save_it(bert, tmp_path, contents):
    (tmp_path / "a.csv").write_bytes(contents)
    lines = write_lines(tmp_path / "a.jsonl", [{"text": text, "label": label} for text, label in TABLE])
    assert losses_of(bert, tmp_path / "a.csv", tmp_path / "a") == losses_of(bert, lines, tmp_path / "b")
    assert frit.models.Classifier(tmp_path / "a").labels == ("no", "yes")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a, b,yes", "cell 3 has no column"),
        ('"a,yes', "never closed"),
        ('"a" b,yes', "text follows a cell's closing quote"),
        ("a,", "it has no label"),
        (",no", "its text is empty"),
        ("a,Yes", "'Yes' is spelled 'yes' on an earlier line"),
        ("a,no.", "'no.' is spelled 'no'"),
        ("a,0.25", "is a fraction"),
    ],
)
def test_a_bad_row_is_named(bert, tmp_path, row, message):
    (tmp_path / "a.csv").write_text(f"{CSV}{row}\nh,no\n")
    with pytest.raises(frit.FileError, match=f"a.csv', line 6: .*{message}"):
        frit.models.finetune(bert, tmp_path / "a.csv", tmp_path / "out")


def test_a_word_among_numbers_is_a_missing_label(bert, tmp_path):
    (tmp_path / "a.csv").write_text("text,label\na,0\nb,n/a\nc,1\n")
    with pytest.raises(frit.FileError, match="line 3: its label is 'n/a', and most are numbers"):
        frit.models.finetune(bert, tmp_path / "a.csv", tmp_path / "out")


def test_columns_may_have_other_names(bert, tmp_path):
    (tmp_path / "a.csv").write_text("id,Review,Stars\n1,a,5.0\n2,b,1\n")
    with pytest.raises(frit.FileError, match="a header that names a column 'label'"):
        frit.models.finetune(bert, tmp_path / "a.csv", tmp_path / "out")
    with pytest.raises(frit.FileError, match="line 2: it has 'id', 'review', 'stars'; name the one with the text"):
        frit.models.finetune(bert, tmp_path / "a.csv", tmp_path / "out", label_column="Stars")
    frit.models.finetune(bert, tmp_path / "a.csv", tmp_path / "out", label_column="Stars", text_column="Review")
    assert frit.models.Classifier(tmp_path / "out").labels == ("1", "5")
