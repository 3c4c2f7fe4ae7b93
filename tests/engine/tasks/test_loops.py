"""Decoders are judged through their cache, streams as a whole, and voices with the same noise."""

import json

import jiwer
import numpy as np
import onnx_ir as ir
import onnxruntime as ort
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

import quantry
from quantry.engine.loops.stepping import in_portions, singly
from quantry.engine.loops.streams import plain_states
from quantry.engine.tasks.decoders import Decoders
from quantry.engine.tasks.own_text import sampled_texts
from quantry.engine.tasks.spectral import Spectrogram, spectral_distance
from quantry.engine.tasks.words import change_rate, leads_of, word_errors
from tests.engine.graphs import normal
from tests.engine.runs import sqnr
from tests.engine.tasks import folders
from tests.engine.tasks.folders import TOKENS, WIDTH, sentences

EMPTY = np.zeros((1, 1, 0, WIDTH), np.float32)
IDS = np.random.default_rng(0).integers(4, TOKENS, (24, 32))


def test_a_language_model_that_forgets_its_cache_fails(tmp_path, texts):
    model, broken = folders.chat(tmp_path / "a"), folders.chat(tmp_path / "b", forgets=True)
    assert quantry.compare(model, model, data=texts).verdict == "passed"
    report = quantry.compare(model, broken, data=texts)
    assert (report.task.name, report.verdict) == ("text-generation", "failed")
    assert report.task.metrics["kl"].value > 1


def test_a_lone_model_with_an_empty_cache_is_run_through_it_too():
    model, broken = (ir.to_proto(folders.language_model(forgets)) for forgets in (False, True))
    recipe = {
        "inputs": [{"name": "past_key_values.*", "fill": "empty"}],
        "outputs": [{"name": "present.*", "ignore": True}],
    }
    sound = quantry.compare(model, model, data={"input_ids": IDS}, recipe=recipe)
    assert (sound.verdict, sound.task) == ("passed", None)
    assert "never exercised" not in sound.summary
    assert (
        quantry.compare(model, broken, data={"input_ids": IDS}, recipe=recipe).verdict == "failed"
    )


def test_divergence_and_perplexity_are_those_of_the_text(tmp_path):
    model, out = folders.chat(tmp_path / "model"), tmp_path / "out"
    quantry.quantize(model, out, recipe={"scheme": "w4"})
    report = quantry.compare(model, out, data={"input_ids": IDS})

    def predictions(folder):
        session = ort.InferenceSession(folder / "model.onnx")
        feeds = ({"input_ids": row[None], "past_key_values.0.key": EMPTY} for row in IDS)
        return log_softmax(np.concatenate([session.run(None, feed)[0] for feed in feeds]), -1)

    ours, theirs = predictions(model), predictions(out)
    surprises = [
        -np.take_along_axis(one[:, :-1], IDS[:, 1:, None], -1).mean() for one in (ours, theirs)
    ]
    metrics = report.task.metrics
    assert metrics["kl"].value == pytest.approx(
        (np.exp(ours) * (ours - theirs)).sum(-1).mean(), rel=0.02
    )
    assert metrics["perplexity_ratio"].value == pytest.approx(
        np.exp(surprises[1] - surprises[0]), rel=0.01
    )
    assert report.task.scores["perplexity"].float_value == pytest.approx(
        np.exp(surprises[0]), rel=0.01
    )
    assert report.task.latencies.keys() == {"first_token", "next_token"}


def test_a_language_model_is_quantized_from_conversations(tmp_path):
    template = b"{% for m in messages %}{{ m.content }} [SEP] {% endfor %}"
    model, data = (
        folders.chat(tmp_path / "m", **{"chat_template.jinja": template}),
        tmp_path / "a.jsonl",
    )
    lines = ({"messages": [{"role": "user", "content": text}]} for text in sentences(200))
    data.write_text("\n".join(map(json.dumps, lines)))
    report = quantry.quantize(model, tmp_path / "out", data=data, recipe={"budget": {"kl": 0.02}})
    assert report.verdict == "passed"
    assert report.size.ratio > 1.5


def test_a_chat_template_cannot_reach_python(tmp_path):
    template = b"{{ messages.__class__.__mro__[1].__subclasses__() }}"
    model, data = (
        folders.chat(tmp_path / "m", **{"chat_template.jinja": template}),
        tmp_path / "a.jsonl",
    )
    data.write_text('{"messages": [{"role": "user", "content": "bam"}]}')
    with pytest.raises(quantry.InputError, match="unsafe"):
        quantry.compare(model, model, data=data)


def translations(folder, texts):
    """A plain greedy loop, which runs the whole answer again for each token and has no cache."""
    encoder, tokenizer = ort.InferenceSession(folder / "encoder_model.onnx"), folders.tokenizer()
    decoder = ort.InferenceSession(folder / "decoder_model.onnx")
    for text in texts:
        ids, tokens = np.array([tokenizer.encode(text).ids]), [0]
        hidden = encoder.run(None, {"input_ids": ids, "attention_mask": 0 * ids + 1})[0]
        while len(tokens) < 7 and tokens[-1] != 3:
            feed = {"input_ids": np.array([tokens]), "encoder_hidden_states": hidden}
            tokens.append(int(decoder.run(None, feed)[0][0, -1].argmax()))
        yield tokenizer.decode(tokens)


def test_the_word_error_rate_is_that_of_a_plain_loop(tmp_path, texts):
    model, out = folders.translator(tmp_path / "model", merged=False), tmp_path / "out"
    rules = [
        {"part": "encoder*", "op": "MatMul", "form": "w4"},
        {"part": "decoder*", "name": "*", "scheme": "float"},
    ]
    made = quantry.quantize(model, out, recipe={"scheme": "w8", "rules": rules})
    assert {one.part for one in made.layers if one.form == "w4"} == {"encoder_model.onnx"}
    report = quantry.compare(model, out, data=texts)
    expected = jiwer.wer(*(list(translations(one, sentences(160))) for one in (model, out)))
    assert report.task.metrics["wer"].value == pytest.approx(expected, abs=0.005)
    assert expected > 0.02
    assert report.task.examples[0].float_answer != report.task.examples[0].answer


@pytest.mark.parametrize("merged", [True, False])
def test_all_parts_share_one_budget_and_the_recipe_builds_them_again(tmp_path, texts, merged):
    model, out = folders.translator(tmp_path / "model", merged), tmp_path / "out"
    recipe = {"budget": {"wer": 0.3}, "goal": "size"}
    report = quantry.quantize(model, out, data=texts, recipe=recipe)
    assert (report.task.name, report.verdict) == ("text-to-text", "passed")
    assert "never ran" not in report.summary
    run = [part for part in report.task.parts if part.role]
    assert all(part.bytes < 0.6 * part.float_bytes for part in run)
    assert {file.name for file in out.glob("*.onnx")} == {part.name for part in run}
    assert len(report.task.parts) - len(run) == 2 * merged
    again = quantry.quantize(model, tmp_path / "again", data=texts, recipe=report.recipe)
    assert [one.form for one in again.layers] == [one.form for one in report.layers]


@pytest.mark.parametrize("merged", [True, False])
def test_a_broken_cached_step_ruins_the_text(tmp_path, texts, merged):
    model, broken = (folders.translator(tmp_path / str(f), merged, f) for f in (False, True))
    report = quantry.compare(model, broken, data=texts)
    assert (report.verdict, report.deciding.metric) == ("failed", "wer")


@pytest.mark.parametrize(
    "data",
    [
        normal(400, 64),
        normal(20, 20, 64),
        normal(20, 20, 1, 64),
        [normal(9 + i, 64) for i in range(20)],
    ],
    ids=["steps", "streams", "with-batch", "any-length"],
)
def test_a_stream_shows_a_state_that_is_lost(data):
    model, broken = (ir.to_proto(folders.streamer(keeps)) for keeps in (0.9, 0.0))
    data = [{"x": one} for one in data] if isinstance(data, list) else {"x": data}
    assert quantry.compare(model, model, data=data).verdict == "passed"
    report = quantry.compare(model, broken, data=data)
    assert (report.task.name, report.verdict) == ("streaming", "failed")


def test_a_streams_figure_is_that_of_a_plain_loop(tmp_path):
    model, out = tmp_path / "model.onnx", tmp_path / "out.onnx"
    ir.save(folders.streamer(state="memory", renewed="carry"), model)
    recipe, unseen = {"scheme": "int8", "states": {"carry": "memory"}}, normal(12, 30, 64, seed=1)
    report = quantry.quantize(model, out, data=normal(12, 30, 64), evaluation=unseen, recipe=recipe)

    def answers(path):
        session = ort.InferenceSession(path)
        for stream in unseen:
            state = np.zeros((1, 64), np.float32)
            for step in stream:
                answer, state = session.run(None, {"x": step[None], "memory": state})
                yield answer

    assert report.verdict == "passed"
    assert report.task.metrics["sqnr_db"].value == pytest.approx(
        sqnr(answers(model), answers(out)), abs=0.01
    )


def test_recordings_are_cut_into_a_streams_steps(tmp_path):
    for index in range(8):
        soundfile.write(tmp_path / f"{index}.flac", 0.1 * normal(3000 + index), 22_050)
    model, broken = (ir.to_proto(folders.streamer(keeps)) for keeps in (0.9, 0.8))
    report = quantry.compare(model, broken, data=tmp_path)
    assert (report.verdict, report.samples.verdict) == ("failed", 8)


@pytest.mark.parametrize(
    ("state", "renewed", "plain"),
    [("h0", "hn", True), ("h_in", "h_out", True), ("state", "new_state", True), ("p", "q", False)],
)
def test_states_are_recognised_by_their_names(state, renewed, plain):
    found = plain_states(folders.streamer(state=state, renewed=renewed))
    assert found == ({renewed: state} if plain else {})


def test_a_voice_is_compared_under_the_same_noise(tmp_path):
    model, data = folders.voice(tmp_path / "model"), tmp_path / "lines.txt"
    data.write_text("\n".join(sentences(24)))
    same = quantry.compare(model, model, data=data)
    assert (same.verdict, same.task.metrics["spectral_distance"].value) == ("passed", 0)
    louder = quantry.compare(model, folders.voice(tmp_path / "louder", gain=2.0), data=data)
    assert louder.task.metrics["spectral_distance"].value == pytest.approx(6, abs=0.25)
    report = quantry.quantize(model, tmp_path / "out", data=data)
    assert (report.task.name, report.verdict) == ("text-to-speech", "passed")
    assert "RandomNormalLike" in {
        node.op_type for node in ir.load(tmp_path / "out/voice.onnx").graph
    }


def test_the_spectral_distance_forgives_phase_and_timing_but_not_other_sound():
    def tune(pitches, lengths, phase=0.0):
        notes = (
            np.sin(p * np.arange(n) + phase) * np.hanning(n)
            for p, n in zip(pitches, lengths, strict=True)
        )
        return Spectrogram.of(np.concatenate(list(notes)), 22_050)

    plain = tune([0.1, 0.2, 0.15], [9000] * 3)
    assert spectral_distance(plain, tune([0.1, 0.2, 0.15], [9000] * 3, phase=2)) < 0.1
    assert spectral_distance(plain, tune([0.1, 0.2, 0.15], [9500, 8700, 9200])) < 0.5
    assert spectral_distance(plain, tune([0.1, 0.3, 0.15], [9000] * 3)) > 2
    assert spectral_distance(plain, tune([0.1, 0.2, 0.15], [12_000] * 3)) > 6


@given(st.integers(2, 500), st.sampled_from([in_portions, singly]))
def test_a_schedule_covers_every_token_once_and_has_a_single_cached_step(length, schedule):
    cuts = schedule(length)
    assert (cuts[0], cuts[-1]) == (0, length)
    assert min(np.diff(cuts)[1:]) == 1 <= cuts[1]


@pytest.mark.parametrize(
    ("reference", "text", "spoken", "expected"),
    [
        ("Well, it's high-tech.", "well its high tech", True, (0, 4)),
        ("Well, fine.", "well fine.", False, (1, 2)),
        ("", "a b", True, (2, 0)),
        ("你好吗", "你们好吗", True, (1, 3)),
    ],
)
def test_word_errors(reference, text, spoken, expected):
    assert word_errors(reference, text, spoken) == expected


def test_a_decoder_is_timed_on_the_prompt_and_the_answer_that_the_recipe_gives(
    tmp_path, texts, monkeypatch
):
    model, replay, seen = folders.chat(tmp_path / "model"), Decoders.replay, set()

    def watched(self, sessions, tokens, prompt, context):
        seen.add((prompt, tokens.shape[1] - prompt))
        return replay(self, sessions, tokens, prompt, context)

    monkeypatch.setattr(Decoders, "replay", watched)
    recipe = {"benchmark": {"prompt_tokens": 200, "answer_tokens": 5}}
    assert quantry.quantize(model, tmp_path / "out", data=texts, recipe=recipe).latency
    assert seen == {(200, 5), (200, 0)}


def test_a_models_own_text_is_drawn_as_it_predicts_and_repeats():
    class Counting:
        """It mostly counts up, and says 0 one time in four."""

        def step(self, tokens):
            logits = np.full((len(tokens), 1, 50), -np.inf, np.float32)
            logits[:, 0, 0] = np.log(0.25)
            logits[np.arange(len(tokens)), 0, tokens[:, 0] % 49 + 1] = np.log(0.75)
            return logits

    texts = np.concatenate(sampled_texts(Counting, 20, 100, lambda _: None))
    assert texts.shape == (20, 100) and len(set(texts[:, 0])) > 10
    before, after = texts[:, :-1], texts[:, 1:]
    assert ((after == 0) | (after == before % 49 + 1)).all()
    assert (after == 0).mean() == pytest.approx(0.25, abs=0.03)
    assert np.array_equal(texts, np.concatenate(sampled_texts(Counting, 20, 100, lambda _: None)))


def test_the_expected_changes_do_not_depend_on_which_error_met_which_lead():
    random = np.random.default_rng(0)
    floats = np.stack([random.uniform(0, 4, 20000), np.zeros(20000)], 1)
    noisy = floats + np.array([1, 0]) * random.normal(0, 0.2, (20000, 1))
    actual = np.mean(noisy.argmax(1) != floats.argmax(1))
    lucky = floats + np.abs(noisy - floats)
    rates = [change_rate(leads_of(floats, one)) for one in (noisy, lucky)]
    assert rates == pytest.approx([actual] * 2, rel=0.1)
