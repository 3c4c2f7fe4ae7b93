"""Texts as a model's inputs: a sample each, the passages of each query, or windows of one text."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from quantry.engine.data.batches import no_samples
from quantry.engine.data.raw.columns import text_columns
from quantry.engine.data.raw.features import prepare_features
from quantry.engine.data.raw.labels import as_text, class_labels
from quantry.engine.data.raw.phonemes import spoken_sentences
from quantry.engine.data.raw.tables import Table, subject
from quantry.engine.data.raw.tokenizer import TOKENIZER_FILE, TextTokenizer
from quantry.engine.data.samples import Caption
from quantry.engine.data.signature import Input
from quantry.engine.data.source import DataSource
from quantry.engine.data.stored import LABELS, Arrays, Dataset
from quantry.errors import InputError
from quantry.files.wording import quoted

_SEGMENTS = re.compile("token_type|segment")
# These are judgements. A window is long enough for attention to matter, and a short text gets
# shorter ones, so that each of the three sets has some. More passages a query only cost time.
_WINDOW_TOKENS, _SHORTEST_WINDOW, _FEWEST_WINDOWS = 128, 32, 24
_MOST_PASSAGES = 32
_PIECE_CHARACTERS = 1 << 14


class Text(NamedTuple):
    where: str
    text: Any
    """A string or, for a language model, a list of chat messages."""
    pair: str | None
    label: str | None


def takes_text(source: DataSource) -> bool:
    """Whether the model's folder can turn text into the model's inputs."""
    configs = source.processing.configs
    has_tokens = any(each.dtype.kind in "iu" for each in source.required)
    return has_tokens and (configs.voice is not None or configs.has(TOKENIZER_FILE))


def prepare_tables(tables: Sequence[Table], source: DataSource) -> Dataset:
    """Turn the rows of tables into a model's inputs, as text if that is what the model takes."""
    if not takes_text(source):
        _refuse_text_without_a_tokenizer(source)
        return prepare_features(tables, source)
    texts = [text for table in tables if table.rows for text in _texts(table, source)]
    if not texts:
        raise no_samples()
    if source.processing.configs.voice:
        drawn = source.drawn(texts, lambda one: str(one.text))
        return spoken_sentences({one.where: str(one.text) for one in drawn}, source)
    tokenizer = TextTokenizer(source.processing.configs)
    if source.processing.text == "running":
        return _windows(texts, tokenizer, source)
    groups: dict[str, list[Text]] = {}
    for one in texts:
        by_query = source.processing.text == "queries"
        groups.setdefault(str(one.text) if by_query else one.where, []).append(one)
    drawn_groups = source.drawn(list(groups.values()), lambda one: f"{one[0].text}{one[0].pair}")
    is_listed = any(len(table.columns) > 1 for table in tables)
    return _samples([one[:_MOST_PASSAGES] for one in drawn_groups], is_listed, tokenizer, source)


def _refuse_text_without_a_tokenizer(source: DataSource) -> None:
    if any(each.name.endswith("input_ids") for each in source.required):
        raise InputError(
            "tokenizer_missing",
            f"The data is text, and there is no {TOKENIZER_FILE} to turn it into tokens. Give the "
            "model's whole folder, with that file in it, in place of the .onnx file alone.",
        )


def _texts(table: Table, source: DataSource) -> Iterator[Text]:
    processing = source.processing
    at = text_columns(table, processing.columns, processing.text == "queries", source.context)
    folder = posixpath.basename(posixpath.dirname(table.file)) or None
    is_chat = table.columns[at.text] == "messages" and processing.text == "running"
    if not any(as_text(cells[at.text]) for _, cells in table.rows):
        column = quoted(table.columns[at.text])
        raise InputError("no_samples", f"The column {column} of {subject(table.file)} is blank.")
    for where, cells in table.rows:
        text = cells[at.text] if processing.text == "running" else as_text(cells[at.text])
        pair = None if at.pair is None else as_text(cells[at.pair])
        label = None if at.label is None else as_text(cells[at.label])
        if len(table.columns) == 1 and processing.labels == "classes":
            label = folder
        if text:
            yield Text(where, _Chat(text) if is_chat else str(text), pair, label)


class _Chat(NamedTuple):
    messages: Any


def _samples(
    groups: Sequence[list[Text]], is_listed: bool, tokenizer: TextTokenizer, source: DataSource
) -> Dataset:
    """A record for each group, with a row for each of its texts."""
    tokens, prefix = _token_input(source), source.processing.configs.model.prefix
    fixed = _fixed_length(tokens)
    labels = class_labels([one.label for group in groups for one in group], source, is_listed)
    records: dict[str, Arrays] = {}
    done = cut = 0
    for group in groups:
        most = fixed or tokenizer.most_tokens
        rows = [tokenizer.encode(prefix + one.text, one.pair, most) for one in group]
        cut += sum(was_cut for _, _, was_cut in rows)
        width = fixed or max(len(ids) for ids, _, _ in rows)
        arrays = {tokens.name: [_padded(ids, width, tokenizer.padding) for ids, _, _ in rows]}
        for each in source.inputs.values():
            if _SEGMENTS.search(each.name):
                arrays[each.name] = [_padded(segments, width, 0) for _, segments, _ in rows]
            elif "mask" in each.name and len(each.dims or "bt") == 2:
                arrays[each.name] = [_padded([1] * len(ids), width, 0) for ids, _, _ in rows]
        stored = {name: source.spool.add(np.array(own, np.int64)) for name, own in arrays.items()}
        if labels is not None:
            stored.setdefault(LABELS, source.spool.add(labels[done : done + len(group)]))
        records[group[0].where], done = stored, done + len(group)
    if cut:
        message = f"{cut:,} of {done:,} texts were cut to the {most:,} tokens that the model takes."
        source.context.warn("texts_truncated", message)
    captions = {group[0].where: tuple(map(_caption, group)) for group in groups}
    return Dataset(records, typed=False, captions=captions)


def _windows(texts: Sequence[Text], tokenizer: TextTokenizer, source: DataSource) -> Dataset:
    """Windows of equal length, cut from all the texts end to end."""
    tokens, opening = _token_input(source), tokenizer.opening
    written = (
        tokenizer.chat(one.text.messages, one.where) if isinstance(one.text, _Chat) else one.text
        for one in texts
    )
    whole = "\n\n".join(written)
    # Tokenizing all of a large text would be wasted, so pieces are drawn from all over it.
    pieces = re.findall(rf"(?s).{{1,{_PIECE_CHARACTERS}}}\S{{0,100}}", whole)
    step = max(1, len(pieces) // (source.processing.most or len(pieces)))
    stream = [token for piece in pieces[::step] for token in tokenizer.encode_whole(piece)]
    size = int(np.clip(len(stream) // _FEWEST_WINDOWS, _SHORTEST_WINDOW, _WINDOW_TOKENS))
    size = (_fixed_length(tokens) or min(size, tokenizer.most_tokens)) - len(opening)
    if len(stream) < size:
        message = f"The text has only {len(stream)} tokens. Give a few thousand words or more."
        raise InputError("no_samples", message)
    windows = {
        f"tokens from {i}": stream[i : i + size] for i in range(0, len(stream) - size + 1, size)
    }
    drawn = source.drawn(list(windows), lambda name: str(windows[name]))
    return Dataset(
        {
            name: {tokens.name: source.spool.add(np.array([opening + windows[name]]))}
            for name in drawn
        },
        typed=False,
        captions={name: (Caption(tokenizer.decode(windows[name])),) for name in drawn},
    )


def _token_input(source: DataSource) -> Input:
    integers = [each for each in source.required if each.dtype.kind in "iu"]
    return next((each for each in integers if each.name.endswith("input_ids")), integers[0])


def _fixed_length(tokens: Input) -> int | None:
    length = (tokens.dims or (None,))[-1]
    return length if isinstance(length, int) and length > 1 else None


def _padded(values: list[int], width: int, padding: int) -> list[int]:
    return values + [padding] * (width - len(values))


def _caption(one: Text) -> Caption:
    return Caption(one.text if one.pair is None else f"{one.text} | {one.pair}", one.label)
