from quantry.cli.summary import print_summary
from quantry.schemas.report import Report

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
        kernels={},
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
        "stem",
        "[few_samples]",
    ):
        assert words in printed
    assert printed.count("[/bold] :smile: \\x1b[2J") == 4
