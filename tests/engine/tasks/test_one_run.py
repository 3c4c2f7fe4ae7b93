"""Tasks that run one model once: each figure is held to one that is worked out here."""

import csv

import numpy as np
import onnxruntime as ort
import pytest
from scipy.stats import spearmanr

import quantry
from tests.engine.runs import weight
from tests.engine.tasks import folders
from tests.engine.tasks.folders import WIDTH, sentences


def outputs(model, rows):
    session, tokenizer = ort.InferenceSession(model), folders.tokenizer()
    ids = [np.array([tokenizer.encode(*np.atleast_1d(row).tolist()).ids]) for row in rows]
    return [
        session.run(None, {"input_ids": one, "attention_mask": 0 * one + 1})[0][0] for one in ids
    ]


def table(path, header, rows, **form):
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, **form).writerows([header, *rows])
    return path


def test_a_classifier_from_a_spreadsheet_with_class_names(tmp_path):
    model, rows = folders.classifier(tmp_path / "model"), sentences(400)
    names = np.array(["negative", "Neutral", "POSITIVE"])
    truth = names[np.argmax(outputs(model / "model.onnx", rows), 1)]
    truth[::10] = "negative"
    data = table(
        tmp_path / "a.csv", ["Review", "Sentiment"], zip(rows, truth, strict=True), delimiter=";"
    )
    recipe = {"scheme": "int8", "budget": {"accuracy_drop": 0.05}}
    report = quantry.quantize(model, tmp_path / "out", data=data, recipe=recipe)
    assert (report.verdict, report.task.name) == ("passed", "classification")
    assert report.task.metrics["accuracy_drop"].held
    assert 0.85 < report.task.scores["accuracy"].float_value < 0.99
    assert report.task.examples[0].sample in rows
    assert report.task.examples[0].float_answer.split()[0] in ("NEGATIVE", "NEUTRAL", "POSITIVE")
    assert sorted(one.name for one in (tmp_path / "out").iterdir()) == sorted(
        one.name for one in model.iterdir()
    )


def test_labels_that_are_no_classes_are_refused_only_if_the_budget_needs_them(tmp_path):
    model = folders.classifier(tmp_path / "model")
    data = table(tmp_path / "a.csv", ["text", "label"], [(one, "spam") for one in sentences(20)])
    assert "labels_ignored" in {w.code for w in quantry.compare(model, model, data=data).warnings}
    with pytest.raises(quantry.InputError, match=r"'spam' are not classes.*'NEGATIVE'"):
        quantry.compare(model, model, data=data, recipe={"budget": {"accuracy_drop": 0.01}})


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ("pooling_mode_mean_tokens", lambda x: x.mean(0)),
        ("pooling_mode_max_tokens", lambda x: x.max(0)),
    ],
)
def test_recall_is_that_of_the_pooled_vectors(tmp_path, texts, pooling, pool):
    model, out = folders.embedder(tmp_path / "model", pooling=pooling), tmp_path / "out"
    quantry.quantize(model, out, recipe={"scheme": "w4"})
    report = quantry.compare(model, out, data=texts, recipe={"budget": {"recall": 0.99}})

    def neighbours(folder):
        vectors = np.array(list(map(pool, outputs(folder / "onnx/model.onnx", sentences(160)))))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.argsort(-(vectors @ vectors.T), 1)[:, 1:11]

    shared = [len(set(a) & set(b)) for a, b in zip(neighbours(model), neighbours(out), strict=True)]
    assert report.task.metrics["recall"].value == pytest.approx(np.mean(shared) / 10, abs=0.002)
    assert (report.verdict, report.deciding.metric) == ("failed", "recall")


def test_the_search_meets_a_limit_on_recall(tmp_path, texts):
    model = folders.embedder(tmp_path / "model")
    recipe = {"budget": {"recall": 0.95}, "goal": "size"}
    report = quantry.quantize(model, tmp_path / "out", data=texts, recipe=recipe)
    assert report.verdict == "passed"
    assert report.size.ratio > 2
    assert {one.deciding.output for one in report.search.candidates} == {"embedding"}


def test_too_few_samples_for_neighbours_never_pass_a_limit_on_recall(tmp_path):
    model, data = folders.embedder(tmp_path / "model"), tmp_path / "few.txt"
    data.write_text("\n".join(sentences(3)))
    report = quantry.compare(model, model, data=data, recipe={"budget": {"recall": 0.9}})
    assert report.verdict == "unverified"
    assert "nothing to measure `recall`" in report.summary


def test_a_reranker_is_judged_query_by_query(tmp_path):
    model, out = folders.classifier(tmp_path / "model", ["SCORE"]), tmp_path / "out"
    quantry.quantize(model, out, recipe={"scheme": "w2"})
    pairs = [(query, one) for i, query in enumerate(sentences(30)) for one in sentences(6, i + 1)]
    shuffled = [pairs[i] for i in np.random.default_rng(0).permutation(len(pairs))]
    data = table(tmp_path / "a.tsv", ["query", "passage"], shuffled, delimiter="\t")
    report = quantry.compare(model, out, data=data)
    ours, theirs = (np.reshape(outputs(one / "model.onnx", pairs), (30, 6)) for one in (model, out))
    metrics = report.task.metrics
    assert (report.task.name, report.verdict) == ("ranking", "failed")
    assert metrics["agreement"].value == pytest.approx(np.mean(ours.argmax(1) == theirs.argmax(1)))
    correlations = [spearmanr(a, b).statistic for a, b in zip(ours, theirs, strict=True)]
    assert metrics["rank_correlation"].value == pytest.approx(np.mean(correlations))


def test_queries_with_one_passage_each_do_not_agree_for_free(tmp_path):
    model, other = (folders.classifier(tmp_path / str(i), ["SCORE"], seed=i) for i in (0, 1))
    pairs = zip(sentences(80), sentences(80, 1), strict=True)
    data = table(tmp_path / "a.csv", ["text", "text_pair"], pairs)
    report = quantry.compare(model, other, data=data, recipe={"budget": {"agreement": 0.9}})
    assert report.task.metrics["agreement"].held is False
    assert "ranked together" in report.summary


def test_tokens_are_classified_one_by_one(tmp_path, texts):
    def tagger(seed):
        head = "logits = MatMul (h, v)"
        model = folders.text_model("float[batch, t, 5] logits", head, v=weight(WIDTH, 5, seed=seed))
        config = {"architectures": ["BertForTokenClassification"]}
        return folders.write(tmp_path / str(seed), {"model.onnx": model, "config.json": config})

    report = quantry.compare(tagger(0), tagger(1), data=texts)
    assert (report.task.name, report.verdict) == ("token-classification", "failed")
    assert report.task.metrics["agreement"].value < 0.5
    example = report.task.examples[0]
    assert example.float_answer.partition(":")[0] in [*example.sample.split(), "[CLS]", "[SEP]"]


def test_pictures_take_their_labels_from_class_folders(tmp_path, pictures):
    head = "m = GlobalAveragePool (maps) logits = Flatten (m)"
    model = folders.pixel_model(
        tmp_path / "m", "ViTForImageClassification", "float[1, 4] logits", head
    )
    report = quantry.compare(model, model, data=pictures)
    assert (report.verdict, report.samples.verdict) == ("passed", 48)
    assert not {"files_skipped", "labels_ignored"} & {one.code for one in report.warnings}


@pytest.mark.parametrize(("seed", "verdict"), [(0, "passed"), (1, "failed")])
def test_masks_are_compared_by_their_mean_iou(tmp_path, pictures, seed, verdict):
    def segmenter(name, seed):
        ends = "float[1, 4, 16, 16] logits", "logits = Identity (maps)"
        return folders.pixel_model(tmp_path / name, "SegformerForSemanticSegmentation", *ends, seed)

    report = quantry.compare(segmenter("a", 0), segmenter("b", seed), data=pictures)
    assert (report.task.name, report.verdict) == ("segmentation", verdict)
    assert (report.task.metrics["agreement"].value == 1) == (verdict == "passed")


@pytest.mark.parametrize(("shift", "verdict"), [(0.0, "passed"), (0.3, "failed")])
def test_a_detector_is_judged_by_its_boxes(tmp_path, pictures, shift, verdict):
    def detector(name, shift):
        head = """c = Slice (maps, zeros, ends) rows = Reshape (c, shape)
            logits = Transpose <perm = [0, 2, 1]> (rows) s = Sigmoid (logits) t = Mul (s, small)
            pred_boxes = Add (t, boxes)"""
        sizes = {"zeros": [0] * 4, "ends": [1, 4, 1, 8], "shape": [1, 4, 8], "small": 0.01}
        boxes = np.array([[[0.1 * i + shift, 0.5 + shift, 0.1, 0.1] for i in range(8)]])
        ends = "float[1, 8, 4] logits, float[1, 8, 4] pred_boxes"
        return folders.pixel_model(
            tmp_path / name, "DetrForObjectDetection", ends, head, boxes=boxes, **sizes
        )

    report = quantry.compare(detector("a", 0.0), detector("b", shift), data=pictures)
    assert (report.task.name, report.verdict) == ("detection", verdict)
    assert report.task.metrics["agreement"].value == (verdict == "passed")


def test_a_limit_of_another_task_is_refused_with_one_that_fits(tmp_path, texts):
    model = folders.embedder(tmp_path / "model")
    with pytest.raises(quantry.InputError, match=r"`wer` budget does not apply.*\"recall\": 0.95"):
        quantry.compare(model, model, data=texts, recipe={"budget": {"wer": 0.1}})
