"""The handler of each form."""

from collections.abc import Mapping

from quantry.catalog.forms import FORMS, FamilyName, Form
from quantry.engine.forms.binary import BinaryHandler
from quantry.engine.forms.blocks.handler import BlocksHandler
from quantry.engine.forms.dynamic.handler import DynamicHandler
from quantry.engine.forms.float8 import Float8Handler
from quantry.engine.forms.floats import FloatsHandler
from quantry.engine.forms.folded import FoldedHandler
from quantry.engine.forms.interface import FormHandler
from quantry.engine.forms.rows import RowsHandler
from quantry.engine.forms.static import StaticHandler

_FAMILIES: Mapping[FamilyName, type[FormHandler]] = {
    "floats": FloatsHandler,
    "static": StaticHandler,
    "dynamic": DynamicHandler,
    "rows": RowsHandler,
    "folded": FoldedHandler,
    "blocks": BlocksHandler,
    "float8": Float8Handler,
    "binary": BinaryHandler,
}

HANDLERS: Mapping[Form, FormHandler] = {
    name: _FAMILIES[row.family](row) for name, row in FORMS.items()
}
