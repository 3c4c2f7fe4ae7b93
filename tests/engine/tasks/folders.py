"""Small models of each task, in folders as their exporters lay them out."""

import json

import numpy as np
import onnx_ir as ir
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tests.engine.graphs import build, normal
from tests.engine.runs import weight

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
WORDS = [f"{a}{b}{c}" for a in "bdklmnst" for b in "aeiou" for c in "mnr"]
TOKENS, WIDTH = len(SPECIAL) + len(WORDS), 64


def sentences(count, seed=0):
    random = np.random.default_rng([seed, 5])
    return [" ".join(random.choice(WORDS, random.integers(5, 12))) for _ in range(count)]


def tokenizer():
    made = Tokenizer(models.WordLevel({w: i for i, w in enumerate(SPECIAL + WORDS)}, "[UNK]"))
    made.pre_tokenizer = pre_tokenizers.Whitespace()
    made.add_special_tokens(SPECIAL)
    made.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B:1 [SEP]:1",
        special_tokens=[("[CLS]", 2), ("[SEP]", 3)],
    )
    return made


def write(folder, files, with_tokenizer=True):
    """`files` has models, JSON values and bytes, by their paths in the folder."""
    files = {"tokenizer.json": tokenizer().to_str().encode()} | files if with_tokenizer else files
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, ir.Model):
            ir.save(content, folder / name)
        else:
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            (folder / name).write_bytes(data)
    return folder


def text_model(output, head, seed=0, **constants):
    """Token vectors `h`, and their masked sum `pooled`, followed by a head."""
    return build(
        f"""(int64[batch, t] input_ids, int64[batch, t] attention_mask) => ({output}) {{
            e = Gather (table, input_ids) a = MatMul (e, w) h = Tanh (a)
            m = Cast <to = 1> (attention_mask) column = Unsqueeze (m, last) real = Mul (h, column)
            pooled = ReduceSum <keepdims = 0> (real, one)
            {head}
        }}""",
        table=normal(TOKENS, WIDTH),
        w=weight(WIDTH, WIDTH, seed=seed),
        last=[2],
        one=[1],
        **constants,
    )


def classifier(folder, classes=("NEGATIVE", "NEUTRAL", "POSITIVE"), seed=0):
    count = len(classes)
    model = text_model(
        f"float[batch, {count}] logits", "logits = MatMul (pooled, v)", seed, v=weight(WIDTH, count)
    )
    config = {
        "architectures": ["BertForSequenceClassification"],
        "id2label": dict(enumerate(classes)),
    }
    return write(folder, {"model.onnx": model, "config.json": config})


def embedder(folder, seed=0, pooling="pooling_mode_mean_tokens"):
    output = f"float[batch, t, {WIDTH}] last_hidden_state"
    model = text_model(output, "last_hidden_state = Identity (h)", seed)
    return write(folder, {"onnx/model.onnx": model, "1_Pooling/config.json": {pooling: True}})


def _attending(past, suffix=""):
    """Each token's vector plus the sum of the keys up to it, which the cache holds."""
    body = """
        e# = Gather (table, input_ids) k# = MatMul (e#, wk) new# = Unsqueeze (k#, one)
        keys# = Concat <axis = 2> (PAST new#)
        sums# = CumSum (keys#, two) count# = Shape <start = 1> (input_ids) back# = Neg (count#)
        own# = Slice (sums#, back#, end, second) flat# = Squeeze (own#, one)
        mixed# = Add (flat#, e#)"""
    return body.replace("PAST", f"{past}," if past else "").replace("#", suffix)


def _decoder_constants():
    sizes = {"one": [1], "two": 2, "second": [2], "end": [1 << 30]}
    matrices = {"wk": weight(WIDTH, WIDTH) / 2, "head": 4 * weight(WIDTH, TOKENS)}
    return sizes | matrices | {"table": normal(TOKENS, WIDTH)}


def _renamed(model, **names):
    for value in (*model.graph.inputs, *model.graph.outputs):
        value.name = names.get(value.name, value.name)
    return model


def language_model(forgets=False):
    """If it `forgets`, it reads its cache as zeros, which one run over a whole text cannot show."""
    cache = f"float[batch, 1, past_length, {WIDTH}]"
    model = build(
        f"""(int64[batch, t] input_ids, {cache} past)
            => (float[batch, t, {TOKENS}] logits, float[batch, 1, total, {WIDTH}] keys) {{
            kept = Mul (past, memory) {_attending("kept")}
            h = Tanh (mixed) logits = MatMul (h, head)
        }}""",
        memory=0.0 if forgets else 1.0,
        **_decoder_constants(),
    )
    return _renamed(model, past="past_key_values.0.key", keys="present.0.key")


def chat(folder, forgets=False, **files):
    config = {"architectures": ["LlamaForCausalLM"]}
    return write(folder, {"model.onnx": language_model(forgets), "config.json": config} | files)


def _decoding(past, suffix):
    return f"""{_attending(past, suffix)}
        both{suffix} = Add (mixed{suffix}, gist) h{suffix} = Tanh (both{suffix})
        scores{suffix} = MatMul (h{suffix}, head)"""


def decoder(kind, forgets=False):
    """`kind` is `first`, `later` or `merged`."""
    inputs = f"int64[batch, t] input_ids, float[batch, s, {WIDTH}] encoder_hidden_states"
    inputs += f", float[batch, 1, past_length, {WIDTH}] past" * (kind != "first")
    ends = f"float[batch, t, {TOKENS}] scores#, float[batch, 1, total, {WIDTH}] keys#"
    body = "gist = ReduceMean <axes = [1]> (encoder_hidden_states) "
    body += "kept = Mul (past, memory) " * (kind != "first")
    if kind == "merged":
        inputs += ", bool[1] use_cache_branch"
        body += f"""scores, keys = If (use_cache_branch) <
            then_branch = later () => ({ends.replace("#", "_1")}) {{ {_decoding("kept", "_1")} }},
            else_branch = first () => ({ends.replace("#", "_0")}) {{ {_decoding("", "_0")} }}>"""
    else:
        body += _decoding("kept" * (kind == "later"), "")
    constants = _decoder_constants() | ({} if kind == "first" else {"memory": 1.0 - forgets})
    model = build(f"({inputs}) => ({ends.replace('#', '')}) {{ {body} }}", **constants)
    names = {"past": "past_key_values.0.decoder.key", "keys": "present.0.decoder.key"}
    return _renamed(model, scores="logits", **names)


def translator(folder, merged=True, forgets=False):
    output = f"float[batch, t, {WIDTH}] last_hidden_state"
    files = {
        "encoder_model.onnx": text_model(output, "last_hidden_state = Mul (h, gain)", gain=6.0),
        "decoder_model.onnx": decoder("first"),
        "decoder_with_past_model.onnx": decoder("later", forgets),
        "config.json": {"decoder_start_token_id": 0, "eos_token_id": 3, "max_target_positions": 7},
    }
    if merged:
        files["decoder_model_merged.onnx"] = decoder("merged", forgets)
    return write(folder, files)


def voice(folder, gain=1.0):
    """Each phoneme sets the shape of 256 values of sound, to which noise is added."""
    model = build(
        """(int64[batch, t] input, int64[batch] input_lengths, float[3] scales)
            => (float[batch, 1, length] output) {
            e = Gather (table, input) noise = RandomNormalLike (e) level = Gather (scales, zero)
            scaled = Mul (noise, level) z = Add (e, scaled) wave = MatMul (z, w)
            output = Reshape (wave, flat)
        }""",
        table=normal(40, WIDTH),
        w=weight(WIDTH, 256) * gain,
        zero=0,
        flat=[1, 1, -1],
    )
    letters = {letter: [i] for i, letter in enumerate("_^$ abcdefghijklmnopqrstuvwxyz")}
    config = {"phoneme_id_map": letters, "phoneme_type": "text"}
    return write(folder, {"voice.onnx": model, "voice.onnx.json": config}, with_tokenizer=False)


def streamer(keeps=0.9, state="state", renewed="stateN"):
    return build(
        f"""(float[1, 64] x, float[1, 64] {state}) => (float[1, 8] y, float[1, 64] {renewed}) {{
            a = MatMul (x, w) old = Mul ({state}, keeps) {renewed} = Add (a, old)
            y = MatMul ({renewed}, v)
        }}""",
        w=weight(64, 64),
        v=weight(64, 8),
        keeps=keeps,
    )


def pixel_model(folder, architecture, outputs, head, seed=0, **constants):
    model = build(
        f"""(float[1, 3, 16, 16] pixel_values) => ({outputs}) {{
            a = Conv <pads = [1, 1, 1, 1]> (pixel_values, k) r = Relu (a)
            maps = Conv (r, last) {head}
        }}""",
        k=weight(64, 3, 3, 3),
        last=4 * weight(4, 64, 1, 1, seed=seed),
        **constants,
    )
    processor = {"size": {"height": 16, "width": 16}, "image_mean": 0.5, "image_std": 0.25}
    config = {
        "architectures": [architecture],
        "id2label": dict(enumerate(["cat", "dog, hound", "eel", "fox"])),
    }
    files = {"model.onnx": model, "config.json": config, "preprocessor_config.json": processor}
    return write(folder, files, with_tokenizer=False)
