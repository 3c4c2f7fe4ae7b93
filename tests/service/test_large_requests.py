"""A huge request is refused before it is parsed, and none is validated on the event loop."""

import asyncio
import json
import time

import pytest

from quantry.schemas.recipe_limits import MOST_RULES
from quantry_service import job_requests
from tests.service.conftest import problem

MANY = 300_000
HUGE = {
    "rules": lambda: b'{"recipe":{"rules":[%s{}]}}' % (b'{"op":"A","scheme":"w4"},' * MANY),
    "empty rules": lambda: b'{"recipe":{"rules":[%s{}]}}' % (b"{}," * 8 * MANY),
    "ops": lambda: b'{"kind":"partition","ops":[%s1]}' % (b"1," * 10 * MANY),
    "unknown fields": lambda: b'{%s"a":1}' % b"".join(b'"%d":1,' % n for n in range(MANY)),
    "nesting": lambda: b"[" * 20 * MANY,
}


@pytest.fixture
def parsed(monkeypatch):
    """For each body that reaches the parser, whether that was on an event loop."""
    calls, validate = [], job_requests.REQUEST.validate_json

    def watched(text):
        calls.append(asyncio._get_running_loop() is not None)
        return validate(text)

    monkeypatch.setattr(job_requests.REQUEST, "validate_json", watched)
    return calls


@pytest.mark.parametrize("name", HUGE)
def test_a_huge_request_is_refused_unparsed(api, parsed, name):
    assert "10,000 `rules`" in problem(api.post("/v1/jobs", content=HUGE[name]()), 413, "too_large")
    assert parsed == []


def test_a_recipe_at_its_limit_is_accepted_and_one_past_it_is_named(api, ids, parsed):
    rule = {"name": 'a,[{"b', "op": "Conv", "scheme": "w4", "form": None, "calibration": "mse"}
    rule |= {"symmetry": "symmetric", "block_size": 32}
    full, over = ({"recipe": {"rules": [rule] * count}} for count in (MOST_RULES, MOST_RULES + 1))
    assert api.post("/v1/jobs", json=ids | full).status_code == 202
    assert "`recipe.rules`: it has 10,001" in problem(api.post("/v1/jobs", json=ids | over), 422)
    assert api.post("/v1/jobs", json=ids).status_code == 202
    assert parsed == [False] * 3


@pytest.mark.parametrize(
    "body", [b'"' + b'\\"' * MANY, json.dumps({"k" * 20 * MANY: 1}).encode()], ids=["open", "long"]
)
def test_a_huge_string_gets_a_quick_and_short_answer(api, body):
    started = time.process_time()
    assert len(problem(api.post("/v1/jobs", content=body), 422, "invalid_request")) < 5000
    assert time.process_time() - started < 2
