"""Lists what users can rely on in the installed Quantry, one fact to a line.

At a release, the output of `python -m tests.released.surface` is saved as `VERSION/surface.txt`.
"""

import inspect
import json
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer.main
from pydantic import BaseModel
from pydantic_settings import BaseSettings

import quantry
import quantry.store  # defines the settings
from quantry.cli.main import app

_OPENAPI = Path(quantry.__file__).parent.parent / "openapi" / "openapi.json"


def surface():
    spec = json.loads(_OPENAPI.read_text(encoding="utf-8"))
    command = typer.main.get_command(app)
    return {*_python(), *_command("quantry", command), *_variables(), *_http(spec)}


def _python():
    for name in quantry.__all__:
        exported = getattr(quantry, name)
        yield f"python {name}"
        if not inspect.isclass(exported):
            yield from _signature(name, exported)
        elif issubclass(exported, BaseModel):
            yield from (f"python {name}.{field}" for field in exported.model_fields)
        else:
            yield from _class(name, exported)


def _class(name, exported):
    yield from _signature(name, exported.__init__)
    for base in exported.__mro__[1:]:
        if base.__name__ in quantry.__all__:
            yield f"python {name} is a {base.__name__}"
    for member, value in inspect.getmembers(exported):
        is_public = not member.startswith("_") or member in ("__enter__", "__exit__")
        if is_public and not hasattr(Exception, member):
            yield f"python {name}.{member}"
            if inspect.isfunction(value):
                yield from _signature(f"{name}.{member}", value)


def _signature(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    yield f"python {name}() requires {[p.name for p in named if p.default is p.empty]}"
    for position, each in enumerate(named):
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"python {name}() takes {each.name}{default}"
        if each.kind is not each.KEYWORD_ONLY:
            yield f"python {name}() takes {each.name} at position {position}"
    for each in parameters:
        if each.kind is each.VAR_KEYWORD:  # annotated as Unpack[a TypedDict]
            (keywords,) = each.annotation.__args__
            yield from (f"python {name}() takes {key}" for key in keywords.__annotations__)


def _command(path, command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each not in arguments]
    required = sorted(each.opts[0] for each in options if each.required)
    yield f"command {path} takes {len(arguments)} arguments and requires {required}"
    for each in options:
        kind = "a switch" if each.is_flag else "repeatable" if each.multiple else "one value"
        for flag in each.opts:
            yield f"command {path} {flag} is {kind}, by default {each.default}"
            for choice in _choices(each.type_descriptor.annotation):
                yield f"command {path} {flag} may be {choice}"
            if each.envvar:
                yield f"command {path} {flag} reads {each.envvar}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _command(f"{path} {name}", subcommand)


def _choices(annotation):
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def _variables():
    for settings in BaseSettings.__subclasses__():
        if settings.model_config["env_prefix"] == "QUANTRY_":
            yield from (f"variable QUANTRY_{name.upper()}" for name in settings.model_fields)


def _http(spec):
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            route = f"route {method.upper()} {path}"
            parameters = operation.get("parameters", [])
            yield f"{route} requires {sorted(p['name'] for p in parameters if p.get('required'))}"
            for each in parameters:
                yield from _values(f"{route} {each['in']} {each['name']}", each["schema"])
            for media_type in operation.get("requestBody", {}).get("content", {}):
                yield f"{route} accepts {media_type}"
            for status, response in operation["responses"].items():
                for media_type in response.get("content", ["nothing"]):
                    yield f"{route} answers {status} with {media_type}"
    for name, schema in spec["components"]["schemas"].items():
        name = _unsuffixed(name)
        if schema.get("additionalProperties") is False:  # a request, or a part of one
            yield f"schema {name} requires {sorted(schema.get('required', []))}"
        for field, rule in schema.get("properties", {}).items():
            yield from _values(f"schema {name}.{field}", rule)


def _values(subject, rule):
    """Yields a fact for each type or value that the rule allows."""
    for alternative in rule.get("anyOf", rule.get("oneOf", [])):
        yield from _values(subject, alternative)
    if "items" in rule:
        yield from _values(f"{subject}[]", rule["items"])
    for value in [*rule.get("enum", []), *([rule["const"]] if "const" in rule else [])]:
        yield f"{subject} may be {json.dumps(value)}"
    if kind := rule.get("type") or _unsuffixed(rule.get("$ref", "").rpartition("/")[2]):
        yield f"{subject} may be of type {kind}"


def _unsuffixed(name):
    """FastAPI gives a model two schemas if it is read and written differently."""
    return name.removesuffix("-Input").removesuffix("-Output")


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
