"""The peer's side of the fine-tuning rows: transformers with PEFT, as their `Trainer` runs a step."""

import itertools
import json
import sys
import time
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from peers import llm_peer
from workloads.finetuning import RANK, STEPS, WORK, Work, reset_resident_peak, resident_bytes

WORDS, END = 1000, 2


def write_model(size: str, folder: Path) -> None:
    """Each layer is a shard with the same weights, since drawing eight billion numbers takes minutes."""
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = dict(zip(llm_peer.SIZE_NAMES, llm_peer.SIZES[size], strict=True))
    config = LlamaConfig(**sizes, tie_word_embeddings=size != "8b", eos_token_id=END)
    config.save_pretrained(folder)
    with torch.device("meta"):
        model = LlamaForCausalLM(LlamaConfig.from_pretrained(folder, num_hidden_layers=1))
    torch.manual_seed(0)
    drawn = {name: (0.02 * torch.randn(x.shape) + (x.ndim == 1)).bfloat16() for name, x in model.named_parameters()}
    shards = [{name: x for name, x in drawn.items() if ".0." not in name}]
    for layer in range(config.num_hidden_layers):
        shards.append({name.replace(".0.", f".{layer}."): x for name, x in drawn.items() if ".0." in name})
    for number, shard in enumerate(shards):
        save_file(shard, folder / f"{number}.safetensors")
    places = {name: f"{number}.safetensors" for number, shard in enumerate(shards) for name in shard}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))


def batches_of(work: Work) -> torch.Tensor:
    ids = torch.randint(END + 1, WORDS, (STEPS, work.rows, work.length), generator=torch.manual_seed(1))
    ids[..., -1] = END
    return ids


def prepare(name: str, path: str) -> None:
    """Writes the model, with a token for each number, and the batches as text."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    work, folder = WORK[name], Path(f"{path}.{name}")
    write_model(work.size, folder)
    tokenizer = Tokenizer(models.WordPiece({str(i): i for i in range(WORDS)}, unk_token="0"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.save(str(folder / "tokenizer.json"))
    texts = (" ".join(map(str, row[:-1])) for row in batches_of(work).flatten(0, 1).tolist())
    (folder / "data.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))


def serve(name: str, path: str, device: str) -> None:
    import peft
    from transformers import LlamaForCausalLM

    work, at_start, on_gpu = WORK[name], resident_bytes(), device == "cuda"
    base = LlamaForCausalLM.from_pretrained(f"{path}.{name}", dtype=torch.bfloat16 if on_gpu else torch.float32)
    settings = peft.LoraConfig(task_type="CAUSAL_LM", r=RANK, lora_alpha=2 * RANK, target_modules="all-linear")
    model = peft.get_peft_model(base, settings).to(device).train()
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, 2e-4, weight_decay=0, fused=True)
    batches = iter(batches_of(work).to(device))

    def train(steps: int) -> float:
        for ids in itertools.islice(batches, steps):
            with torch.autocast(device, torch.bfloat16, on_gpu):
                loss = model(input_ids=ids, labels=ids, use_cache=False).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained, 1)
            optimizer.step()
            optimizer.zero_grad()
        return float(loss.item())

    torch.cuda.reset_peak_memory_stats() if on_gpu else reset_resident_peak()
    expected, found = train(1), float(load_file(path)["result"])
    if not abs(found / expected - 1) < (2e-3 if on_gpu else 1e-5):
        sys.exit(f"{name}: frit's first loss is {found}, and that of transformers {expected}")
    train(work.warm_up - 1)
    peak = torch.cuda.max_memory_allocated() if on_gpu else resident_bytes("VmHWM") - at_start
    print(
        json.dumps({"library": "transformers with PEFT", "version": peft.__version__, "peak_bytes": peak}), flush=True
    )
    while sys.stdin.readline() == "\n":
        started = time.perf_counter()
        train(work.block)
        print((time.perf_counter() - started) / (work.block * work.tokens), flush=True)
