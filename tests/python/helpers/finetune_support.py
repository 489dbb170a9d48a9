"""Training data, and what transformers with PEFT makes of it."""

import json
import random

import torch

import frit

SENTENCE = "the quick brown fox doesn't jump over a lazy dog's back and you are helpful"


def sentence(draw, most=12):
    return " ".join(draw.choices(SENTENCE.split(), k=draw.randint(2, most)))


def chats(count, most=12):
    draw = random.Random(0)
    return [
        {"messages": [{"role": role, "content": sentence(draw, most)} for role in ["user", "assistant"] * (1 + i % 2)]}
        for i in range(count)
    ]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def losses_of(model, data, out, **options):
    """Each step's loss, with the examples in the file's order unless `options` say otherwise."""
    reports = []
    defaults = {"shuffle": False, "validation": 0, "epochs": 1, "log_every": 1, "dtype": frit.float32}
    frit.models.finetune(model, data, out, on_log=reports.append, **defaults | options)
    return [report.metrics["loss"] for report in reports]


def chat_tokens(tokenizer, record):
    """The ids and labels of a chat in ChatML, where an answer ends with its end token."""
    messages = record["messages"]
    ids = tokenizer.apply_chat_template(messages, return_dict=False)[:-1]
    labels = [-100] * len(ids)
    for i in range(1, len(messages), 2):
        start = len(tokenizer.apply_chat_template(messages[:i], add_generation_prompt=True, return_dict=False))
        end = ids.index(tokenizer.eos_token_id, start) + 1
        labels[start:end] = ids[start:end]
    return ids, labels


def batches_of(sequences, length, batch_size):
    """The sequences of each step, if they are packed in order."""
    rows = [[]]
    for sequence in sequences:
        if sum(len(ids) for ids, _ in [*rows[-1], sequence]) > length:
            rows.append([])
        rows[-1].append(sequence)
    return [[one for row in rows[i : i + batch_size] for one in row] for i in range(0, len(rows), batch_size)]


def token_loss(model, batch):
    """Each sequence has a row of its own, so nothing here depends on packing."""
    ids, labels = (
        torch.nn.utils.rnn.pad_sequence([torch.tensor(one[part]) for one in batch], True, padding)
        for part, padding in enumerate([0, -100])
    )
    return model(input_ids=ids, labels=labels).loss


def reference_losses(model, batches, lr, loss_of=token_loss):
    import transformers

    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr, weight_decay=0)
    # Its warm-up starts at 0, and frit's one step later.
    rising = len(batches) // 20
    falling = transformers.get_linear_schedule_with_warmup(optimizer, rising, len(batches)).lr_lambdas[0]
    losses = []
    for step, batch in enumerate(batches):
        optimizer.param_groups[0]["lr"] = lr * ((step + 1) / (rising + 1) if step < rising else falling(step))
        optimizer.zero_grad()
        loss = loss_of(model, batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1)
        optimizer.step()
        losses.append(loss.item())
    return losses
