"""Train a binarised classifier of handwritten digits, and have a Quantry service pack it.

    pip install scikit-learn
    quantry serve &
    python examples/binary_digits.py [--url http://127.0.0.1:8000] [--folder binary-digits]

The hidden layers have weights and inputs of +1 and -1. Training keeps a float copy of each weight,
and lets gradients pass straight through Sign. The first layer reads pixels, so it stays wider.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

import quantry

WIDTHS = (64, 256, 256, 256, 10)
EPOCHS, BATCH, RATE = 30, 100, 0.01
EPSILON = 1e-5
random = np.random.default_rng(0)


class Layer:
    """A product and a batch normalisation."""

    def __init__(self, inputs, outputs, binary):
        self.binary = binary
        self.latent = random.normal(0, 0.2, (inputs, outputs)).astype(np.float32)
        self.gain, self.shift = np.ones(outputs, np.float32), np.zeros(outputs, np.float32)
        self.squares = [0.0, 0.0, 0.0]

    def forward(self, x):
        self.x = x
        self.inputs = np.sign(x) if self.binary else x
        self.weights = np.sign(self.latent) if self.binary else self.latent
        sums = self.inputs @ self.weights
        self.mean, self.variance = sums.mean(axis=0), sums.var(axis=0)
        self.normal = (sums - self.mean) / np.sqrt(self.variance + EPSILON)
        return self.normal * self.gain + self.shift

    def backward(self, error, rate):
        """Takes a step of RMSProp, and gives the gradient of the input."""
        along = (error * self.normal).mean(axis=0)
        sums = (error - error.mean(axis=0) - self.normal * along) * self.gain
        sums /= np.sqrt(self.variance + EPSILON)
        earlier = (sums @ self.weights.T) * (np.abs(self.x) < 1)
        gradients = self.inputs.T @ sums, along, error.mean(axis=0)
        for n, parameter in enumerate((self.latent, self.gain, self.shift)):
            self.squares[n] = 0.9 * self.squares[n] + 0.1 * gradients[n] ** 2
            parameter -= rate * gradients[n] / (np.sqrt(self.squares[n]) + 1e-8)
        np.clip(self.latent, -1, 1, out=self.latent)
        return earlier


def forward(layers, x):
    for layer in layers:
        x = layer.forward(x)
    return x


def train(images, labels):
    layers = [Layer(*widths, binary=n > 0) for n, widths in enumerate(pairwise(WIDTHS))]
    for epoch in range(EPOCHS):
        for batch in np.array_split(random.permutation(len(images)), len(images) // BATCH):
            scores = np.exp(forward(layers, images[batch]))
            error = scores / scores.sum(axis=1, keepdims=True)
            error[np.arange(len(batch)), labels[batch]] -= 1
            for layer in reversed(layers):
                error = layer.backward(error, RATE * (1 - epoch / EPOCHS))
    forward(layers, images)  # leaves each layer with the statistics of the whole set
    return layers


def export(layers, path):
    """As a framework would: float weights, behind a Sign."""
    nodes, constants = [], []

    def add(op_type, name, *inputs):
        nodes.append(helper.make_node(op_type, inputs, [name], name))
        return name

    def stored(layer, n, field):
        constants.append(numpy_helper.from_array(getattr(layer, field), f"{field}{n}"))
        return constants[-1].name

    x = "pixels"
    for n, layer in enumerate(layers):
        weights = stored(layer, n, "latent")
        if layer.binary:
            x, weights = add("Sign", f"inputs{n}", x), add("Sign", f"weights{n}", weights)
        statistics = [stored(layer, n, field) for field in ("gain", "shift", "mean", "variance")]
        name = "logits" if layer is layers[-1] else f"normalised{n}"
        x = add("BatchNormalization", name, add("MatMul", f"layer{n}", x, weights), *statistics)
    inputs, outputs = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", width])]
        for name, width in (("pixels", WIDTHS[0]), ("logits", WIDTHS[-1]))
    )
    graph = helper.make_graph(nodes, "digits", inputs, outputs, constants)
    opsets = [helper.make_opsetid("", 21)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)


def main():
    parser = argparse.ArgumentParser(description="Train and pack a binarised classifier.")
    parser.add_argument("--url", default="http://127.0.0.1:8000", help="of the service")
    parser.add_argument("--folder", type=Path, default="binary-digits", help="for the files")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    trained, packed, data, held_out = (
        options.folder / name for name in ("trained.onnx", "packed.onnx", "train.npz", "test.npz")
    )

    images, labels = load_digits(return_X_y=True)
    images = (images / 16).astype(np.float32)
    test, seen = np.split(random.permutation(len(images)), [400])
    with threadpool_limits(1):  # the products are too small to share out
        export(train(images[seen], labels[seen]), trained)
    np.savez(data, pixels=images[seen], labels=labels[seen])
    np.savez(held_out, pixels=images[test], labels=labels[test])

    with quantry.Client(options.url) as client:
        report = client.quantize(trained, packed, data=data, evaluation=held_out)
    print(f"{report.verdict}: {report.summary}")
    for layer in report.layers:
        if layer.op == "MatMul":
            print(f"{layer.name}: {layer.form}")
    for path, device in ((trained, "cpu"), (packed, "cpu"), (packed, "bitserial")):
        (logits,) = quantry.Session(path, device=device).run({"pixels": images[test]})
        right = np.mean(logits.argmax(axis=1) == labels[test])
        print(f"{path.name} on {device}: {right:.2%} right, {path.stat().st_size} bytes")


if __name__ == "__main__":
    main()
