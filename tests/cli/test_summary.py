import io
import re
import sys

from quantry.cli.failures import exit_statuses
from quantry.cli.summary import print_summary
from quantry.schemas.conformance import ConformanceReport
from quantry.schemas.report import Report
from tests.example_reports import named_everywhere, report

HOSTILE = "[/bold] :smile: \x1b[2J"


def test_the_summary_has_the_essentials_and_names_stay_text(capsys):
    candidate = {"forms": {}, "sqnr_db": 12.34, "bytes": 2e6, "recipe": {}, "within_budget": False}
    group = {"axis": 1, "channels": "4-83", "sqnr_db": 3, "cosine": 0.5}
    report = Report(
        verdict="failed",
        summary="Over budget.",
        outputs=[{"name": HOSTILE, "sqnr_db": 12.34, "missed": ["sqnr_db"], "groups": [group]}],
        size={"float_bytes": 8e6, "bytes": 2e6, "ratio": 4},
        latency={"float_ms": 41, "ms": 2.5, "speedup": 16.4, "threads": 1},
        kernels={"verdict": "failed", "layer": "stem/conv", "reason": "It saturates."},
        verifications=[
            {
                "device": {"name": "openvino"},
                "verdict": "failed",
                "outputs": [{"name": "a", "sqnr_db": 30}, {"name": "b", "sqnr_db": 7.77}],
                "kernels": {"verdict": "failed", "layer": HOSTILE},
            }
        ],
        regions={
            "regions": [{"first": "a", "last": "b", "operators": {}}],
            "conversions": [{"kind": "quantize", "node": "q", "region": 0}] * 2,
        },
        device={"name": "cpu"},
        target={"name": "qnn", "simulated": True},
        samples={"verdict": 8},
        layers=[{"name": n, "op": "Softmax", "form": "float", "reason": HOSTILE} for n in "ab"],
        search={"candidates": [{"name": HOSTILE, "chosen": True, **candidate}], "blame": ["stem"]},
        recipe={},
        warnings=[{"code": "few_samples", "message": HOSTILE}],
    )
    print_summary(report)
    printed = capsys.readouterr().out
    for words in (
        "FAILED: Over budget.",
        "8.0 MB -> 2.0 MB (4.00x)",
        "41.0 ms -> 2.5 ms (16.40x) on 1 thread",
        "qnn, simulated on cpu",
        "missed sqnr_db",
        "2  Softmax: ",
        "chosen, outside the budget",
        "channels 4-83",
        "Blame    stem",
        "failed at stem/conv: It saturates.",
        "1 in integers; conversions: 2 quantize",
        "[few_samples]",
    ):
        assert words in printed
    assert printed.count("[/bold] :smile: \\x1b[2J") == 6
    assert re.search(r"openvino +failed +7.8 dB +- +kernels failed at", printed)


def test_conformance_shows_each_device_and_only_its_first_failures(capsys):
    failure = {"seed": 1, "operators": [], "operand_type": "int8", "message": HOSTILE}
    failures = [{"case": "c", "bundle": f"bundle-{n}", **failure} for n in range(9)]
    report = ConformanceReport(
        verdict="failed",
        summary="One departs.",
        graphs=20,
        devices=[{"name": "cpu", "passed": 8, "failed": 9, "skipped": 3, "failures": failures}],
        splits=[{"name": "synthetic", "passed": 20}],
    )
    print_summary(report)
    printed = capsys.readouterr().out
    assert re.search(r"FAILED: One departs.*cpu +8 +9 +0 +3.*synthetic +20", printed, re.DOTALL)
    assert "bundle-0: [/bold]" in printed and "bundle-5" not in printed and "4 more" in printed


def test_a_name_that_the_locale_cannot_spell_is_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    with exit_statuses():
        print_summary(named_everywhere("größe"))
    assert b"Output gr\\xf6\\xdfe is" in sys.stdout.buffer.getvalue()


def test_outputs_that_were_not_measured_get_no_table(capsys):
    print_summary(report(verdict="unverified", outputs=[{"name": "logits"}]))
    assert "logits" not in capsys.readouterr().out
