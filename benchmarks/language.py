"""A small language model at several sizes, beside llama.cpp and onnxruntime-genai's own int4.

KL is the divergence from the float model on the second halves of eight chunks of 256 tokens, as
llama-perplexity measures it. The code is from Python's standard library, which no tool saw.
"""

import argparse
import inspect
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime as ort
from scipy.special import log_softmax
from tokenizers import Tokenizer

from benchmarks.commands import PEER_PYTHON, header, quantize, recipe, row
from benchmarks.zoo import DATA, ZOO

_CHUNKS, _LENGTH, _HEAD_SIZE = 8, 256, 64
_DECODING = recipe(benchmark={"prompt_tokens": 1, "answer_tokens": 64})
REQUESTS = {
    "w4": ("--scheme", "w4"),
    "size, kl=0.022": ("--goal", "size", "--budget", "kl=0.022"),
    "decoding, kl=0.06": ("--budget", "kl=0.06", *_DECODING),
    "w8": ("--scheme", "w8"),
}
GENAI = {"int4": (), "k_quant_mixed": ("algo_config=k_quant_mixed",)}
LLAMA_CPP = ("IQ4_XS", "Q4_K_M", "Q8_0")


class Decoder:
    def __init__(self, folder):
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._session = ort.InferenceSession(folder / "model.onnx", options)
        pasts = [one for one in self._session.get_inputs() if one.name.startswith("past")]
        self._empty = {one.name: np.zeros((1, one.shape[1], 0, _HEAD_SIZE), "f") for one in pasts}
        self._names = [
            "logits",
            *(one.replace("past_key_values", "present") for one in self._empty),
        ]

    def run(self, ids, cache=None):
        cache = cache or self._empty
        mask = np.ones((1, next(iter(cache.values())).shape[2] + len(ids)), np.int64)
        feed = {"input_ids": np.array([ids]), "attention_mask": mask, **cache}
        logits, *present = self._session.run(self._names, feed)
        return logits[0], dict(zip(cache, present, strict=True))

    def log_shares(self, chunks):
        return [log_softmax(self.run(ids)[0][_LENGTH // 2 : -1], -1) for ids in chunks]


def decoding_speedup(models, ids):
    caches, times = [model.run(ids[:128])[1] for model in models], ([], [])
    for _ in range(20):
        for model, cache, taken in zip(models, caches, times, strict=True):
            for _ in range(3):
                start = time.thread_time()
                model.run(ids[128:129], cache)
                taken.append(time.thread_time() - start)
    return np.quantile(times[0], 0.25) / np.quantile(times[1], 0.25)


class Judge:
    def __init__(self, folder, texts):
        words, self._float = Tokenizer.from_file(str(folder / "tokenizer.json")), Decoder(folder)
        tokens = (words.encode(text.read_text()).ids[: _CHUNKS * _LENGTH] for text in texts)
        self._chunks = [np.reshape(ids, (_CHUNKS, _LENGTH)).tolist() for ids in tokens]
        self._expected = [self._float.log_shares(chunks) for chunks in self._chunks]

    def cells(self, folder):
        model, size = Decoder(folder), sum(one.stat().st_size for one in folder.glob("model.onnx*"))
        divergences = (
            np.mean(
                [
                    (np.exp(p) * (p - q)).sum(-1)
                    for p, q in zip(expected, model.log_shares(chunks), strict=True)
                ]
            )
            for expected, chunks in zip(self._expected, self._chunks, strict=True)
        )
        speedup = decoding_speedup([self._float, model], self._chunks[0][0])
        return f"{size / 1e6:.1f}", *(f"{one:.4f}" for one in divergences), f"{speedup:.2f}"


def run(*command):
    return subprocess.run([*map(str, command)], check=True, capture_output=True, text=True).stdout


def peer(*arguments):
    run(PEER_PYTHON, "-m", "benchmarks.language_peers", *arguments)


def llama_cpp(kinds, calibration, texts, scratch):
    """With an importance matrix from as many calibration tokens as Quantry takes."""
    peer("gguf", whole := scratch / "float.gguf")
    matrix, small = scratch / "matrix.gguf", scratch / "small.gguf"
    run(
        "llama-imatrix", "-m", whole, "-f", calibration, "-c", _LENGTH, "--chunks", 32, "-o", matrix
    )
    options = "-c", _LENGTH, "--chunks", _CHUNKS, "--kl-divergence-base"
    for text in texts:
        run("llama-perplexity", "-m", whole, "-f", text, *options, scratch / f"{text.stem}.kl")
    for kind in kinds:
        run("llama-quantize", "--imatrix", matrix, whole, small, kind)
        printed = (
            run(
                "llama-perplexity",
                "-m",
                small,
                *options,
                scratch / f"{text.stem}.kl",
                "--kl-divergence",
            )
            for text in texts
        )
        found = [float(re.search(r"Mean +KLD: +([\d.]+)", one)[1]) for one in printed]
        size = f"{small.stat().st_size / 1e6:.1f}"
        row("llama.cpp", kind, size, *(f"{one:.4f}" for one in found), "", "", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=[*REQUESTS, *GENAI, *LLAMA_CPP])
    rows, calibration = parser.parse_args().rows, DATA / "prose-calibration.txt"
    if not (model := ZOO / "chat").exists():
        peer("genai", model, "fp32")
    header(
        "Tool",
        "Request",
        "MB",
        "KL on prose",
        "KL on code",
        "Decoding speed-up",
        "Minutes",
        "Peak GB",
    )
    with tempfile.TemporaryDirectory() as name:
        (code := (scratch := Path(name)) / "code.txt").write_text(inspect.getsource(argparse))
        texts = [DATA / "prose-evaluation.txt", code]
        judge = Judge(model, texts)
        for index, request in enumerate(rows):
            output = scratch / f"result-{index}"
            if request in REQUESTS:
                cost, _ = quantize(model, calibration, output, *REQUESTS[request])
                costs = f"{cost.seconds / 60:.0f}", f"{cost.peak_mb / 1e3:.1f}"
                row("Quantry", request, *judge.cells(output), *costs)
            elif request in GENAI:
                peer("genai", output, "int4", *GENAI[request])
                row("onnxruntime-genai", request, *judge.cells(output), "", "")
        if kinds := [one for one in rows if one in LLAMA_CPP]:
            llama_cpp(kinds, calibration, texts, scratch)


if __name__ == "__main__":
    main()
