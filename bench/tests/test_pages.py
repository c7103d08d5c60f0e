"""The figures in the documentation are those of bench/results."""

import json

import pytest

from bench.__main__ import find_suites
from bench.common.errors import BenchError
from bench.common.pages import BENCHMARKS, rewritten
from bench.common.results_file import of_kind, read_results, results_path
from bench.realtime.figures import compute

SUITES = find_suites()


def passage(name, page, results):
    return " ".join(SUITES[name].passages[page](results))


@pytest.mark.parametrize(
    ("name", "page"),
    [pytest.param(name, page, id=f"{name} {page.name}") for name in SUITES for page in SUITES[name].passages],
)
def test_a_page_agrees_with_the_results(name, page):
    expected = rewritten(page, name, SUITES[name].passages[page], results_path(name))
    assert page.read_text() == expected, "run `python3 -m bench docs`"


def test_a_page_gets_real_results_only_and_keeps_its_prose(tmp_path):
    page, file = tmp_path / "page.md", tmp_path / "results.json"
    page.write_text("above\n<!-- bench:a -->\nstale\n<!-- /bench:a -->\nbelow\n")

    def text_for(suite, emulated):
        file.write_text(json.dumps({"schema": 1, "emulated": emulated, "device": "H100", "rows": []}))
        return rewritten(page, suite, lambda results: [results["device"]], file)

    assert text_for("a", emulated=False) == "above\n<!-- bench:a -->\n\nH100\n\n<!-- /bench:a -->\nbelow\n"
    with pytest.raises(BenchError, match="emulated"):
        text_for("a", emulated=True)
    with pytest.raises(BenchError, match="lacks the lines"):
        text_for("b", emulated=False)


def test_another_fault_domain_is_mentioned_only_if_it_was_measured():
    results = read_results(results_path("realtime"))
    rows = [row for row in results["rows"] if row["kind"] != "apart"]
    assert "fault domain" not in passage("realtime", BENCHMARKS, results | {"rows": rows, "figures": compute(rows)})
    rows += [row | {"kind": "apart"} for row in of_kind(rows, "mps")]
    found = compute(rows)
    text = passage("realtime", BENCHMARKS, results | {"rows": rows, "figures": found})
    assert f"at most {found['apart_p99_vs_alone']:.2f} times that alone" in text
    assert f"speed at least {found['apart_background_speed']:.2f}." in text


def test_kills_are_mentioned_only_if_there_were_any():
    results = read_results(results_path("soak"))
    results["figures"].pop("kills", None)
    assert "SIGKILL" not in passage("soak", BENCHMARKS, results)
    results["figures"]["kills"] = 123
    assert "123 busy jobs with SIGKILL" in passage("soak", BENCHMARKS, results)
