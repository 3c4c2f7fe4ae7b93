from quantry.catalog.data_formats import DATA_FORMATS
from quantry.catalog.devices import DEVICES
from quantry.catalog.forms import FORMS
from quantry.catalog.metrics import METRICS
from quantry.schemas.capabilities import engine_capabilities


def published(table):
    return {row["name"]: row for row in engine_capabilities().model_dump(mode="json")[table]}


def test_every_row_is_published_in_its_order():
    tables = {"forms": FORMS, "metrics": METRICS}
    for name, table in (tables | {"data_formats": DATA_FORMATS, "device_details": DEVICES}).items():
        assert list(published(name)) == list(table)


def test_a_row_says_what_a_client_needs_to_show_it():
    assert published("forms")["w4"]["weights"] == {"type": "int", "bits": 4, "granularity": "block"}
    agreement = {"label": "Agreement", "unit": "%", "bound": "floor", "most": 1}
    assert agreement.items() <= published("metrics")["agreement"].items()
    assert published("data_formats")["json"]["extensions"] == [".json", ".jsonl"]
    assert published("device_details")["cuda"]["gpu"]
    assert published("operators")["Relu"]["forms"] == ["static", "int16", "fp16"]
