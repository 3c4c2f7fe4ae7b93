"""Finding the messages in the source that offer something to paste."""

import ast
import re
from functools import cache
from typing import NamedTuple

from tests.harness import ROOT

_PACKAGES = ("quantry", "service", "workers")
_JSON = "<JSON>"
_ORDERS = "add|choose|fill|give|leave|lower|name|pass|quantize|raise|remove|set|try|turn|use|write"
_PASTEABLE = re.compile(
    "|".join(
        [
            _JSON,
            r'[{\[]"\w+"|"\w+": [\[{<]',  # JSON, with or without its braces
            r"(^|[\s(`])(--[a-z]|-[a-zA-Z] [A-Z])",  # an option
            r"\b(quantry|python|pip|curl|git|apt|brew|openssl) (-|[a-z]+\b)(?=.*`)",  # a command
            r"`[\w.]+[(=]|`(onnx|numpy|torch|json)\.|`import ",  # Python
            r"`\w+: ",  # a header
            rf"(^|[.:,] |\(|or )(?i:{_ORDERS}) [^.]*(`|QUANTRY_)",  # an order about a field
        ]
    )
)
_TWO_WORDS = re.compile(r'[a-z`]:? [a-z`"<-]')
_NOT_MESSAGES = ("description", "help", "metavar")
_PAGES_AND_TABLES = ("quantry/catalog/manual", "quantry/catalog/data_formats.py")


class Offer(NamedTuple):
    place: str
    text: str


@cache
def offers():
    trees = {
        str(file.relative_to(ROOT)): ast.parse(file.read_bytes())
        for package in _PACKAGES
        for file in sorted((ROOT / package).rglob("*.py"))
    }
    return find_offers(trees)


def find_offers(trees):
    writers = _json_writers(trees.values())
    return [
        Offer(f"{path}:{node.lineno}", text)
        for path, tree in trees.items()
        if not path.startswith(_PAGES_AND_TABLES)
        for node, text in _sentences(tree, writers)
        if _PASTEABLE.search(text)
    ]


def _sentences(tree, writers):
    """Each string with two words in it, other than docstrings, help and scripts for Redis."""
    nodes = list(ast.walk(tree))
    skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}
    holders = set(writers)
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            skipped.update(node.values)
        elif isinstance(node, ast.keyword) and node.arg in _NOT_MESSAGES:
            skipped.update(ast.walk(node))
        elif isinstance(node, ast.Assign) and _is_json(node.value, writers):
            holders |= {target.id for target in node.targets if isinstance(target, ast.Name)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr | ast.Constant) and node not in skipped:
            text = "".join(_piece(part, holders) for part in getattr(node, "values", [node]))
            if _TWO_WORDS.search(text) and not re.search(r"redis\.call|^local ", text):
                yield node, text


def _piece(part, holders):
    if isinstance(part, ast.Constant):
        return part.value if isinstance(part.value, str) else ""
    return _JSON if _is_json(part, holders) else "<>"


def _callee(node):
    called = node.func if isinstance(node, ast.Call) else None
    return getattr(called, "attr", None) or getattr(called, "id", None)


def _is_json(node, writers):
    """Whether the expression is what a writer gives, alone or with signs around it."""
    match node:
        case ast.Call(func=ast.Attribute(value=text, attr="replace")):
            return _is_json(text, writers)
        case ast.BinOp() | ast.JoinedStr() | ast.FormattedValue():
            return any(_is_json(child, writers) for child in ast.iter_child_nodes(node))
        case ast.Name():
            return node.id in writers
    return _callee(node) in writers


def _json_writers(trees):
    """`dumps`, and the functions that return nothing but what such a function writes."""
    returns = [
        (function.name, node.value)
        for tree in trees
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef)
        for node in function.body
        if isinstance(node, ast.Return) and node.value and not _has_words(node.value)
    ]
    writers = {"dumps"}
    while found := {name for name, value in returns if _is_json(value, writers)} - writers:
        writers |= found
    return writers - {"format"}  # a log's formatter writes JSON, but `str.format` does not


def _has_words(tree):
    parts = ast.walk(tree) if isinstance(tree, ast.JoinedStr | ast.BinOp) else ()
    return any(" " in str(node.value) for node in parts if isinstance(node, ast.Constant))
