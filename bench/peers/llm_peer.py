"""The peer's side of the language models' rows: llama.cpp on the CPU, and transformers' `generate` on a GPU."""

import dataclasses
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

# The shapes of SmolLM2-135M, Llama 3.2 1B and Llama 3.1 8B.
SIZE_NAMES = (
    *("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers"),
    *("num_attention_heads", "num_key_value_heads"),
)
SIZES = {
    "135m": (49152, 576, 1536, 30, 9, 3),
    "1b": (128256, 2048, 8192, 16, 32, 8),
    "8b": (128256, 4096, 14336, 32, 32, 8),
}
GGUF_TYPES = {"bf16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}


@dataclasses.dataclass
class Work:
    """A row's name is llama-SIZE-FORM-KIND."""

    size: str
    form: str
    streams: int
    prompt: int
    new_tokens: int

    @classmethod
    def of(cls, name: str, device: str) -> "Work":
        _, size, form, kind = name.split("-")
        if kind == "prefill":
            return cls(size, form, 1, 256 if device == "cpu" else 512, 1)
        if kind == "long":
            return cls(size, form, 1, 8000, 128)
        return cls(size, form, 32 if kind == "streams" else 1, 1, 32 if device == "cpu" else 128)

    @property
    def sampling(self) -> dict[str, float]:
        """The larger models sample as clients do. llama-bench, the smallest one's peer, chooses no tokens."""
        return {"temperature": 1.0, "top_p": 0.95} if self.size != "135m" else {"temperature": 0.0, "top_p": 1.0}

    @property
    def skips_prompt(self) -> bool:
        """Decoding after a prompt counts from the first token."""
        return self.prompt > 1 and self.new_tokens > 1

    @property
    def counted(self) -> int:
        return self.new_tokens - 1 if self.skips_prompt else self.streams * max(self.prompt, self.new_tokens)

    def bytes_read(self, folder: Path) -> int:
        """For a token, on average: the weights, but for an embedding that is no head, and the keys and values."""
        with (folder / "model.safetensors").open("rb") as file:
            tensors = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        has_head = any(name.startswith("lm_head") for name in tensors)
        unread = ("__metadata__", "model.embed_tokens") if has_head else ("__metadata__",)
        ranges = [tensor["data_offsets"] for name, tensor in tensors.items() if not name.startswith(unread)]
        _, width, _, layers, heads, key_heads = SIZES[self.size]
        cached = (self.prompt + self.new_tokens // 2) * layers * 2 * key_heads * (width // heads) * 2
        return int(sum(end - start for start, end in ranges)) + cached


def write_seeded(size: str, folder: Path) -> None:
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = dict(zip(SIZE_NAMES, SIZES[size], strict=True))
    config = LlamaConfig(**sizes, max_position_embeddings=8192, tie_word_embeddings=size != "8b")
    with torch.device("meta"):
        shapes = {name: value.shape for name, value in LlamaForCausalLM(config).named_parameters()}
    torch.manual_seed(0)
    weights = {name: (0.02 * torch.randn(shape) + (len(shape) == 1)).bfloat16() for name, shape in shapes.items()}
    config.save_pretrained(folder)
    save_file(weights, folder / "model.safetensors")


def model_folder(work: Work, scratch: Path) -> Path:
    original, folder = (scratch / f"llama-{work.size}-{form}" for form in ("bf16", work.form))
    if not original.exists():
        write_seeded(work.size, original)
    if not folder.exists():
        subprocess.run(["frit", "quantize", original, folder, "--bits", work.form.removeprefix("int")], check=True)
    return folder


def prepare(name: str, path: str, device: str) -> None:
    """Writes the work to `path`, and links `path.model` to the model's folder."""
    work, link = Work.of(name, device), Path(f"{path}.model")
    link.unlink(missing_ok=True)
    link.symlink_to(model_folder(work, link.parent))
    torch.manual_seed(1)
    prompts, sample = (torch.randint(1000, 40000, shape).int() for shape in [(work.streams, work.prompt), (5,)])
    counts = {"new_tokens": torch.tensor(work.new_tokens), "counted": torch.tensor(float(work.counted))}
    sampling = {name: torch.tensor(value) for name, value in work.sampling.items()}
    save_file({"prompts": prompts, "sample": sample, **counts, **sampling}, path)


def in_transformers(folder: Path, device: str) -> Any:
    """Quantized weights keep their values, as far as the dtype holds them."""
    from transformers import LlamaConfig, LlamaForCausalLM

    import frit

    dtype = torch.float32 if device == "cpu" else torch.bfloat16
    weights = {}
    for key, value in frit.quant.load_weights(folder, device).items():
        plain = frit.quant.dequantize(value) if isinstance(value, frit.quant.QuantizedMatrix) else value.float()
        weights[key] = torch.from_dlpack(plain).to(dtype, copy=True)
        if device == "cuda":
            torch.cuda.synchronize()  # frit may reuse the memory for the next one.
    frit.release_cached_memory()
    config = LlamaConfig.from_pretrained(folder)
    return LlamaForCausalLM.from_pretrained(None, config=config, state_dict=weights, dtype=dtype).to(device)


def write_gguf(folder: Path, path: Path) -> None:
    """It leaves out the permutation of the rotary pairs, which has no bearing on the time."""
    import gguf

    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for key, value in load_file(folder / "model.safetensors").items():
        array = (value.half() if value.ndim == 2 else value.float()).numpy()
        writer.add_tensor(str(names.get_name(key, try_suffixes=[".weight"])), array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def by_llama_cpp(work: Work, scratch: Path) -> tuple[Callable[[], float], dict[str, str]]:
    original, quantized = (scratch / f"llama-{work.size}-{form}.gguf" for form in ("f16", work.form))
    if not original.exists():
        write_gguf(scratch / f"llama-{work.size}-bf16", original)
    if not quantized.exists():
        subprocess.run(["llama-quantize", original, quantized, GGUF_TYPES[work.form]], check=True, capture_output=True)
    threads = os.environ.get("OMP_NUM_THREADS", str(len(os.sched_getaffinity(0))))
    prompt, new_tokens = (work.prompt, 0) if work.prompt > 1 else (0, work.new_tokens)
    command = ["llama-bench", "-m", quantized, "-t", threads, "-p", prompt, "-n", new_tokens, "-r", 1, "-o", "json"]

    def report() -> Any:
        return json.loads(subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout)[0]

    return lambda: 1 / float(report()["avg_ts"]), {"library": "llama.cpp", "version": str(report()["build_number"])}


def by_transformers(model: Any, work: Work, prompts: Any) -> tuple[Callable[[], float], dict[str, str]]:
    import transformers

    def seconds_for(new_tokens: int) -> float:
        start = time.perf_counter()
        options: dict[str, Any] = {"do_sample": False, "eos_token_id": None, "pad_token_id": 0}
        if work.sampling["temperature"] > 0:
            options |= {"do_sample": True, "top_k": 0, **work.sampling}
        model.generate(prompts, attention_mask=torch.ones_like(prompts), max_new_tokens=new_tokens, **options).cpu()
        return time.perf_counter() - start

    def time_block() -> float:
        return (seconds_for(work.new_tokens) - (seconds_for(1) if work.skips_prompt else 0)) / work.counted

    time_block()
    return time_block, {"library": "transformers", "version": transformers.__version__}


def serve(name: str, path: str, device: str) -> None:
    work, saved = Work.of(name, device), load_file(path)
    model = in_transformers(Path(f"{path}.model"), device)
    expected = model(saved["sample"][None].to(device)).logits[0].float().cpu()
    error = float((saved["result"] - expected).norm() / expected.norm())
    if not error < (1e-3 if device == "cpu" and work.form != "bf16" else 5e-2):
        sys.exit(f"{name}: frit's logits differ from transformers' by {error:.2g}")
    if device == "cpu":
        del model
        time_block, facts = by_llama_cpp(work, Path(path).parent)
    else:
        time_block, facts = by_transformers(model, work, saved["prompts"].long().to(device))
    print(json.dumps(facts), flush=True)
    while sys.stdin.readline() == "\n":
        print(time_block(), flush=True)
