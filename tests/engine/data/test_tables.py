"""Tables and text as people save them give the same samples as clean ones, or a clear refusal."""

import csv
import io
import json
import tarfile

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save as safetensors

from quantry.catalog import limits
from quantry.engine.context import Context
from quantry.engine.data.raw.tables import parse_table
from quantry.engine.data.reader import open_samples
from quantry.engine.data.source import Processing
from quantry.errors import InputError
from quantry.files.configs import Configs
from quantry.files.folders import ModelFolder
from quantry.schemas.inputs import Columns
from tests.engine.data.signatures import taking
from tests.engine.tasks import folders

MATRIX = {"x": ["n", 2]}
VALUES = [[1.5, -2000.25], [0.125, 3]]


def rows(samples, name="x"):
    return [sample.feed[name][0].tolist() for sample in samples]


@pytest.mark.parametrize(
    "saved",
    [
        b"a,b\n1.5,-2000.25\n0.125,3\n",
        b"1.5,-2000.25\n0.125,3",
        b"# a,b\n1.5,-2000.25\n0.125,3",
        b"\xef\xbb\xbfa;b\r\n1,5;-2.000,25\r\n0,125;3\r\n;\r\n",
        "a\tb\r\n1.5\t\u22122000.25\r\n0.125\t3\r\n".encode("utf-16"),
        b'sep=,\nReadings of May,\n\na,b,\n1.5,"-2,000.25",\n0.125,3,\n',
        b",a,b\n0,1.5,-2000.25\n1,0.125,3\n",
        b"0,1\n1.5,-2000.25\n0.125,3\n",
        b"a, b\r1.5, -2000.25\ra, b\r0.125, 3\r",
        b"1.500000e+00 -2.000250e+03\n1.250000e-01 3.000000e+00\n",
        b"H\xf6he,b\n1.5,-2000.25\n0.125,3\n",
    ],
)
def test_a_matrix_however_it_was_saved(load, saved):
    assert rows(load(MATRIX, saved)) == VALUES


def test_columns_go_to_the_inputs_of_their_names(load):
    inputs = {"home_town": ("string", ["n", 1]), "age": ("int64", ["n", 1]), "pay": ["n", 1]}
    first, second = load(inputs, b"Pay,note,Age,Home town,label\n1.5,x,41,Oslo,1\n,y,7,Rome,0\n")
    assert {name: own.item() for name, own in first.feed.items()} == {
        "home_town": "Oslo",
        "age": 41,
        "pay": 1.5,
    }
    assert np.isnan(second.feed["pay"]).all()
    assert (first.labels.tolist(), second.labels.tolist()) == ([1], [0])


@pytest.mark.parametrize(
    ("saved", "code", "words"),
    [
        (b"a\tb\n1,250\t3\n", "ambiguous_number", "'1,250', at line 2"),
        (b"a,b\n1,2\n3,12 kg\n", "type_mismatch", "'b' has '12 kg' at line 3"),
        (b"a,b\n1,2\n3,4\n5,6,7\n", "invalid_table", "line 4 has 3 cells"),
        (b'a,b\n1,2\n3,4\n5,"6\n', "invalid_table", "stray quotation mark"),
        (b"a,b,c\n1,2,3\n", "missing_column", '"features": ["a", "b"]'),
        (b"a,b\n", "no_samples", "no samples"),
        (b"PAR1\x15 and no more", "damaged_file", "Parquet"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(load, saved, code, words):
    with pytest.raises(InputError) as refusal:
        load(MATRIX, saved)
    assert refusal.value.code == code
    assert words in refusal.value.message


def parquet(**columns):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), file)
    return file.getvalue()


def tar(mode="w:gz", **files):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"./data/{name.replace('_', '.')}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


@pytest.mark.parametrize(
    "saved",
    [
        parquet(a=[1.5, 0.125], b=[-2000.25, 3]),
        safetensors({"x": np.float32(VALUES)}),
        tar(one_csv=b"a,b\n1.5,-2000.25\n", two_csv=b"a,b\n0.125,3\n", README_md=b"# Data"),
        tar("w", x_safetensors=safetensors({"x": np.float32(VALUES)})),
        tar("w:xz", x_jsonl=b'{"x": [1.5, -2000.25]}\n{"x": [0.125, 3]}'),
    ],
    ids=["parquet", "safetensors", "tgz", "tar", "txz"],
)
def test_other_containers(load, saved):
    assert rows(load(MATRIX, saved)) == VALUES


def test_a_parquet_file_that_unpacks_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(limits, "TEXT_BYTES", 100_000)
    with pytest.raises(InputError, match="unpacks to more than 100,000 bytes"):
        load(MATRIX, parquet(a=["x" * 1000] * 1000, b=[1] * 1000))


def test_a_tar_that_is_cut_short_is_refused(load):
    with pytest.raises(InputError, match="cut short"):
        load(MATRIX, tar("w", a_csv=b"1,2\n" * 1000)[:2000])


@pytest.fixture
def read_text(tmp_path):
    configs = Configs(ModelFolder.of(folders.classifier(tmp_path / "model")))

    def read(saved, **columns):
        (tmp_path / "data").write_bytes(saved)
        model, processing = (
            taking({"input_ids": ("int64", ["n", "t"])}),
            Processing(configs, Columns(**columns)),
        )
        samples = open_samples(tmp_path / "data", model, [], Context(tmp_path), processing)
        return [(one.caption().shown, one.labels and one.labels.item()) for one in samples]

    return read


TEXTS = ['bam, "ben" bin', "dam caf\u00e9 dor", "[kin] lam tur"]


@pytest.mark.parametrize(
    "saved",
    [
        "\n".join(TEXTS).encode(),
        ("\r\n\r\n".join(TEXTS) + " \r\n").encode("utf-8-sig"),
        "\n".join(TEXTS).encode("utf-16"),
        "\n".join(TEXTS).encode("cp1252"),
        'text\n"bam, ""ben"" bin"\ndam caf\u00e9 dor\n[kin] lam tur\n'.encode(),
        "\n".join(json.dumps({"id": i, "text": text}) for i, text in enumerate(TEXTS)).encode(),
        parquet(text=TEXTS),
    ],
)
def test_lines_of_text_however_they_were_saved(read_text, saved):
    assert read_text(saved) == [(text, None) for text in TEXTS]


def test_prose_with_commas_or_brackets_is_not_a_table(read_text):
    lines = ["[kin] bam, ben", "dam, din", "lam, lin", "tam, tin"]
    assert read_text("\n".join(lines).encode()) == [(line, None) for line in lines]


@pytest.mark.parametrize(
    ("saved", "columns"),
    [
        (b"text,label\nbam ben bin,positive\ndam den din,NEUTRAL\n", {}),
        (b"My reviews;\n;\n Label ;TEXT\n2;bam ben bin\n1,0;dam den din\n", {}),
        (b"id,body,stars\n7,bam ben bin,2\n8,dam den din,1\n", {"text": "body", "label": "Stars"}),
        ("text,label\nbam ben bin,\uff30OSITIVE\ndam den din,neutral\n".encode(), {}),
        (b"bam ben bin\t2\ndam den din\t1\n", {"label": "2"}),
    ],
)
def test_texts_with_labels(read_text, saved, columns):
    assert read_text(saved, **columns) == [("bam ben bin", 2), ("dam den din", 1)]


@pytest.mark.parametrize("stray", ["n/a", "NaN", "", "#DIV/0!"])
def test_one_stray_label_does_not_cost_the_others(read_text, stray):
    texts = list(dict.fromkeys(folders.sentences(20)))
    labels = [stray, *["2"] * (len(texts) - 1)]
    saved = "text,label\n" + "".join(f"{a},{b}\n" for a, b in zip(texts, labels, strict=True))
    assert dict(read_text(saved.encode())) == dict.fromkeys(texts, 2) | {texts[0]: -1}


@pytest.mark.parametrize(
    ("saved", "words"),
    [(b"text,label\n,1\n,2\n", "'text' of the data is blank"), (b"text\nbam\0\nben\n", "NUL")],
)
def test_text_that_cannot_be_read_is_refused_with_its_cause(read_text, saved, words):
    with pytest.raises(InputError, match=words):
        read_text(saved)


def test_two_columns_that_could_be_the_text_are_not_guessed_at(read_text):
    with pytest.raises(InputError, match='"text": "title"'):
        read_text(b"title,body,label\nbam ben bin,dam den din,1\n")


def test_text_for_a_lone_model_asks_for_its_folder(load):
    with pytest.raises(InputError, match="whole folder"):
        load({"input_ids": ("int64", ["n", "t"])}, b"Some words.\n")


CELLS = st.text(st.sampled_from('ab ,;\t"\n\u00e9'), min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6), st.sampled_from(",;"))
def test_what_a_csv_writer_writes_is_read_back(cells, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows(
        [("text", "label"), *cells]
    )
    table = parse_table(file.getvalue(), "", {"text"}, may_be_prose=True)
    assert [tuple(row.cells) for row in table.rows] == cells
