"""Seeded inputs for the two models, as a list with one feed for each sample."""

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image
from sklearn.datasets import load_sample_images
from tokenizers import Tokenizer

from quantry.cli.demo import sentences

MINILM = "Xenova/all-MiniLM-L6-v2"
IMAGENET_MEAN, IMAGENET_STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def pictures(count):
    """Crops of scikit-learn's two photographs, varied in size, orientation and colour."""
    random = np.random.default_rng(0)
    photographs = load_sample_images().images
    feeds = []
    for index in range(count):
        photograph = photographs[index % 2]
        side = random.integers(96, min(photograph.shape[:2]))
        top, left = (random.integers(length - side) for length in photograph.shape[:2])
        crop = Image.fromarray(photograph[top : top + side, left : left + side])
        pixels = np.float32(crop.resize((224, 224), Image.Resampling.BILINEAR)) / 255
        pixels = np.rot90(pixels, random.integers(4))[..., random.permutation(3)]
        pixels = pixels ** np.float32(random.uniform(0.6, 1.5))
        normalised = (pixels - IMAGENET_MEAN) / IMAGENET_STD
        feeds.append({"pixels": np.ascontiguousarray(normalised.transpose(2, 0, 1)[None])})
    return feeds


def texts(count):
    """The demo's made-up sentences as MiniLM's tokens, with no padding."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.no_padding()
    feeds = []
    for text in sentences(count):
        ids = np.int64([tokenizer.encode(text).ids])
        feeds.append(
            {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
        )
    return feeds
