"""The samples that changed most, as a report shows them."""

from collections.abc import Callable, Mapping

from pydantic import PrivateAttr

from quantry.engine.data.media import media_of, shortened
from quantry.engine.data.samples import Caption
from quantry.schemas.task_report import ChangedExample

_Fields = Callable[[], Mapping[str, object]]


class _Draft(ChangedExample):
    """A search compares every sample many times, so pictures and sounds are made only at last."""

    _more: _Fields = PrivateAttr(default=dict)


def example(
    caption: Caption, float_answer: str, answer: str, change: float, more: _Fields = dict
) -> ChangedExample:
    """An example for the report. `more` gives further fields, if it comes to be shown."""
    draft = _Draft(
        sample=shortened(caption.shown),
        float_answer=shortened(float_answer),
        answer=shortened(answer),
        label=caption.label and shortened(caption.label),
        change=change,
    )
    draft._more = lambda: {**media_of(caption), **more()}
    return draft


def illustrated(found: ChangedExample) -> ChangedExample:
    """The example with its picture, its boxes and its sounds."""
    more = found._more() if isinstance(found, _Draft) else {}
    return ChangedExample.model_validate({**found.model_dump(), **more})
