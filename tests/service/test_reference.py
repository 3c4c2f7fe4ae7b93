import re
from html import unescape

from quantry_service.reference import _prose, _type


def test_the_page_has_every_call_and_field_and_needs_nothing_from_outside(api):
    answer, spec = api.get("/docs"), api.get("/openapi.json").json()
    sections = dict(re.findall('<section id="(.*?)">(.*?)</section>', answer.text, re.DOTALL))
    for path, operations in spec["paths"].items():
        for operation in operations.values():
            names = [path, *(one["name"] for one in operation.get("parameters", ()))]
            assert all(name in sections[operation["operationId"]] for name in names)
    for name, schema in spec["components"]["schemas"].items():
        for field in schema.get("properties", ()):
            assert f"<code>{field}</code>" in unescape(sections[name])
    for link in set(re.findall('(?:href|src)="(.*?)"', answer.text)):
        if link.startswith("#"):
            assert f'id="{link[1:]}"' in answer.text
        else:
            assert "//" not in link and api.get(f"/{link}").status_code == 200
    assert "<script" not in answer.text
    assert answer.headers["content-security-policy"].startswith("default-src 'none'")


def test_descriptions_stay_text():
    assert _prose("<b> or `<i>`") == "&lt;b&gt; or <code>&lt;i&gt;</code>"
    words = _type({"type": "array", "items": {"const": "<"}, "maxItems": 1000})
    assert words == "list of <code>&#34;&lt;&#34;</code> (up to 1,000 items)"
