"""Runs each reader's fuzzer from small valid files."""

import argparse
import gzip
import io
import itertools
import json
import os
import struct
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import frit

BUILD = Path(__file__).parents[2] / "build"
WORDS = {
    "safetensors": ["dtype", "shape", "data_offsets", "__metadata__", "BOOL", "BF16", "C64", "null", "[]", "{}", "1e9"],
    "pt": ["_v3", "HalfStorage", "torch.uint16", "conj", "Counter", "scalar", "_frombuffer", "\\x8a\\x08"],
    "npy": ["descr", "True", "<c16", ">f8", "|b1", "|O", "(0,", "L,"],
    "npz": [".npy", "__MACOSX/"],
    "idx": [],
    "rrec": [],
    "inspect": [],
    "mtx": ["array", "pattern", "complex", "integer", "symmetric", "skew-symmetric", "hermitian", "D+", "nan", "%"],
    "gguf": ["gpt2", "gemma2", "gemma3", "yarn", "rope.scaling.", "split.count", "general.alignment", "expert_count"],
    "schema": [
        *("anyOf", "oneOf", "allOf", "$ref", "#/$defs/a", "const", "patternProperties", "propertyNames", "maxLength"),
        *(
            "multipleOf",
            "minProperties",
            "object",
            "number",
            "true",
            "null",
            "{}",
            "[]",
            "1e300",
            "(?=",
            "(?!",
            "{2,9}",
        ),
    ],
    "onnx": ["location", "offset", "length", "../", "axis", "axes", "SAME_UPPER", "Identity", "Constant", "Shape"],
}
MATRICES = {
    "coordinates": "coordinate real symmetric\n% A comment.\n3 3 2\n1 1 1.5\n3 2 -2e3\n",
    "array": "array complex general\n2 1\n1 0\n0 -1\n",
}
LARGE_NUMBERS = ["4294967296", "9223372036854775807", "18446744073709551615", "-1"]


def write_pytorch_seeds(folder):
    """The older format has no checksums, so changes to it reach the pickle's reader."""
    import torch

    base = torch.ones(2, 3)
    values = [{"a": base.T, 1: torch.nn.Parameter(base[1])}, [np.ones((1, 2), "u1"), np.float32(1), 2**40, 0.5, {1}]]
    for (number, value), protocol in itertools.product(enumerate(values), (2, 5)):
        torch.save(
            value, folder / f"{number}-{protocol}", pickle_protocol=protocol, _use_new_zipfile_serialization=False
        )
    torch.save(base.to(torch.uint16), whole := io.BytesIO())
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(folder / "zip", "w") as target:
        for name in ("data.pkl", "data/0"):
            target.writestr(zipfile.ZipInfo(f"a/{name}"), source.read(f"archive/{name}"))


def write_gguf_seeds(folder):
    """Each type of tensor, in a model's header or in a tokenizer's."""
    import gguf

    for number, name in enumerate(["F16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K"]):
        writer, kind = gguf.GGUFWriter(folder / name, "llama"), gguf.GGMLQuantizationType[name]
        if number % 2:
            writer.add_tokenizer_model("llama" if number < 4 else "gpt2")
            writer.add_tokenizer_pre("qwen2")
            writer.add_token_list(["a", "b", "ab", "<s>"])
            writer.add_token_scores([0.0, 0.0, -1.0, 0.0])
            writer.add_token_types([1, 1, 1, 3])
            writer.add_token_merges(["a b"])
            writer.add_bos_token_id(3)
        else:
            for size in ("context_length", "embedding_length", "block_count", "head_count", "feed_forward_length"):
                getattr(writer, f"add_{size}")(2)
            writer.add_tensor("rope_freqs.weight", np.ones(1, "f4"))
        writer.add_tensor("token_embd.weight", np.ones((2, gguf.GGML_QUANT_SIZES[kind][1]), "u1"), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def write_seeds(root):
    tensors = {"a": frit.arange(6.0).reshape(2, 3), "b": frit.asarray(True), "c": frit.zeros(0, 2, dtype=frit.int16)}
    frit.save(tensors, root / "safetensors/plain")
    frit.save(tensors, root / "safetensors/described", metadata={"format": "pt"})
    frit.save({"a": [tensors["a"], (1, float("inf"))], 2: "b"}, root / "safetensors/nested")
    write_pytorch_seeds(root / "pt")
    np.save(root / "npy/fortran.npy", np.ones((2, 3), ">i4").T)
    frit.save_npy(tensors["a"], root / "npy/plain")
    frit.save_npz(tensors, root / "npz/stored")
    frit.save_npz(tensors, root / "npz/packed", compressed=True)
    idx = struct.pack(">HBBII6h", 0, 0x0B, 2, 2, 3, *range(6))
    (root / "idx/plain").write_bytes(idx)
    (root / "idx/packed").write_bytes(gzip.compress(idx, 0, mtime=0))
    with frit.data.RecordWriter(root / "rrec/plain") as writer:
        for tensor in tensors.values():
            writer.append(tensor, 1)
    for seed in [*root.glob("*/*"), *(Path(__file__).parents[1] / "cpp/images").iterdir()]:
        (root / "inspect" / f"{seed.parent.name}-{seed.name}").write_bytes(seed.read_bytes())
    write_gguf_seeds(root / "gguf")
    for name, text in MATRICES.items():
        (root / "mtx" / name).write_text(f"%%MatrixMarket matrix {text}")


def write_schema_seeds(folder):
    from schema_cases import SCHEMAS
    from tiny_models import save_tokenizer

    save_tokenizer(folder.parent)
    for number, schema in enumerate(SCHEMAS.values()):
        if len(text := json.dumps(schema, separators=(",", ":"))) < 400:
            (folder / str(number)).write_text(text)


def write_onnx_seeds(folder):
    """ONNX's own node tests, with their small inputs as constants too, and models that have all that those lack."""
    import onnx

    from onnx_node_cases import as_array, counted_cases
    from onnx_samples import SAMPLES, parse

    for case in counted_cases():
        if case.model.ByteSize() < 1000:
            model = onnx.load_from_string(case.model.SerializeToString())
            arrays = zip(model.graph.input, map(as_array, case.data_sets[0][0]), strict=True)
            small = [(info.name, array) for info, array in arrays if array.nbytes <= 64]
            model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in small)
            onnx.save(model, folder / case.name)
    for name, text in SAMPLES.items():
        onnx.save(parse(text), folder / name)
    model = parse(SAMPLES["linear"])
    for tensor in model.graph.initializer:
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
    onnx.save(model, folder.parent / "external.onnx", save_as_external_data=True, location="data", size_threshold=0)
    (folder.parent / "external.onnx").rename(folder / "external")


def fuzz(reader, root, arguments):
    words = root / f"{reader}.words"
    words.write_text("".join(f'"{word}"\n' for word in WORDS[reader] + LARGE_NUMBERS))
    command = [BUILD / "release/bin/frit_fuzz", f"--reader={reader}", f"--input={root / reader}.input", root / reader]
    runs = arguments.runs // 4 if reader == "schema" else arguments.runs  # Each one also generates an answer.
    command += [f"-seed={arguments.seed}", f"-runs={runs}", f"-dict={words}", "-reload=0"]
    # A small file cannot justify a large allocation, even at deflate's best ratio.
    # Sparse tensors and matrices, and a model's tables of positions, have limits of their own.
    most = 260 if reader in ("onnx", "mtx") else 16
    command += [
        "-max_len=1024",
        "-len_control=0",
        f"-malloc_limit_mb={most}",
        f"-artifact_prefix={BUILD}/fuzz-{reader}-",
    ]
    # Memory is reused sooner, which saves most of the page faults.
    environment = {"ASAN_OPTIONS": "quarantine_size_mb=16", **os.environ}
    done = subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True, errors="replace")
    lines = done.stderr.splitlines()
    shown = (
        [line for line in lines if not line.startswith(("#", "\tNEW_FUNC"))]
        if done.returncode
        else [line for line in lines if "DONE" in line]
    )
    print(f"fuzz {reader}: " + "\n".join(shown), flush=True)
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("readers", nargs="*", choices=list(WORDS), help="by default all")
    parser.add_argument("--runs", type=int, default=20_000, help="inputs for each reader")
    parser.add_argument("--seed", type=int, default=1, help="0 takes a random one")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        for reader in WORDS:
            Path(folder, reader).mkdir()
        sys.path.append(str(Path(__file__).parents[1] / "python/helpers"))
        write_seeds(Path(folder))
        write_schema_seeds(Path(folder, "schema"))
        if "onnx" in (arguments.readers or WORDS):
            write_onnx_seeds(Path(folder, "onnx"))
        passed = list(pool.map(lambda reader: fuzz(reader, Path(folder), arguments), arguments.readers or WORDS))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
