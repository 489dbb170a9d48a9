"""frit's side of the fine-tuning rows. It is a whole `finetune` run, which waits in its callback between blocks."""

import json
import sys
import tempfile
import time

import frit
from workloads.finetuning import RANK, WORK, reset_resident_peak, resident_bytes


def main(device: str, name: str, shared_file: str) -> None:
    work, at_start, started = WORK[name], resident_bytes(), 0.0
    facts: dict[str, object] = {}
    frit.set_memory_limit(device, work.memory)

    def on_start(plan: frit.models.FinetunePlan) -> None:
        facts.update(micro_batch_size=plan.micro_batch_size, gradient_checkpointing=plan.gradient_checkpointing)
        reset_resident_peak()

    def on_log(report: frit.TrainingReport) -> None:
        nonlocal started
        if report.step == 1:
            frit.save({"result": frit.asarray(report.metrics["loss"], device="cpu")}, shared_file)
        if report.step < work.warm_up:
            return
        if report.step == work.warm_up:
            peak = resident_bytes("VmHWM") - at_start if device == "cpu" else frit.stats().peak_bytes
            print(json.dumps(facts | {"peak_bytes": peak}), flush=True)
        else:
            print((time.perf_counter() - started) / (work.block * work.tokens), flush=True)
        if sys.stdin.readline() != "\n":
            sys.exit()
        started = time.perf_counter()

    with tempfile.TemporaryDirectory() as out:
        frit.models.finetune(
            f"{shared_file}.{name}", f"{shared_file}.{name}/data.jsonl", out,
            rank=RANK, bits=work.bits, batch_size=work.rows, max_length=work.length, validation=0, shuffle=False,
            device=device, dtype=frit.float32 if device == "cpu" else frit.bfloat16,
            log_every=work.block, progress=False, on_start=on_start, on_log=on_log,
        )  # fmt: skip


if __name__ == "__main__":
    main(*sys.argv[1:])
