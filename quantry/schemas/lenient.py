"""Reading what a later release wrote, with fields and values that this one does not know."""

from functools import cache
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, TypeAdapter, ValidationError

Model = TypeVar("Model", bound=BaseModel)


def read_leniently(model: type[Model], data: Any) -> Model:
    """Validate data as a model, keeping unknown fields and unknown values of enumerations."""
    try:
        return model.model_validate(data, extra="allow")
    except ValidationError as error:
        # A recipe's own checks, such as that a rule sets something, know only today's fields.
        if any(fault["type"] not in ("literal_error", "value_error") for fault in error.errors()):
            raise
    return _constructed(model, data)


def _constructed(model: type[Model], data: dict[str, Any]) -> Model:
    known = {
        name: _value(field.annotation, data[name])
        for name, field in model.model_fields.items()
        if name in data
    }
    return model.model_construct(**data | known)


def _value(annotation: Any, value: Any) -> Any:
    try:
        return _adapter(annotation).validate_python(value, extra="allow")
    except ValidationError:
        inner = _model_in(annotation)
    if inner and isinstance(value, list):
        return [_value(inner, item) for item in value]
    return _constructed(inner, value) if inner and isinstance(value, dict) else value


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
