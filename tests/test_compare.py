import csv
import io
import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import python
from playwright.sync_api import sync_playwright
from scipy import stats

from builder.models import Run
from builder.report.comparison import compare
from builder.report.figures.charts import pareto_front
from builder.spec import load_config

HOSTILE = "=1+1 $x^$ [red] &lt;b&gt; _a_"


def test_one_7x7_against_three_3x3_needs_no_keras():
    result = python("-X", "importtime", "-m", "builder", "compare", "examples/one-7x7", "examples/three-3x3")
    lines = [line.split() for line in result.out.splitlines()]
    assert ["one-7x7", "200,768", "205,520,896", "7", "1"] in [line[:5] for line in lines]
    assert ["three-3x3", "110,784", "113,246,208", "7", "3"] in [line[:5] for line in lines]
    assert ["three-3x3", "44.8%", "fewer", "44.9%", "fewer", "same", "+2"] in [line[:7] for line in lines]
    assert not {line.split("|")[-1].strip() for line in result.err.splitlines()} & {"keras", "numpy"}


def test_depth_and_stages(cli):
    resnet, vgg = cli("compare", "resnet50", "vgg16", "--json").json["models"]
    assert (resnet["depth"], vgg["depth"]) == (50, 16)
    assert [stage["output"][0] for stage in resnet["stages"]] == [112, 56, 28, 14, 7, 1000]
    assert sum(stage["params"] for stage in resnet["stages"]) == 25_610_152


@pytest.fixture
def variant(digits_run):
    """Makes a copy of the digits run that has other results."""
    numbers = itertools.count(1)

    def make(*settings, validation=0.9, wrong=range(10), device=None, data=None):
        run = Run.open(shutil.copytree(digits_run.folder, f"runs/all/{next(numbers)}"))
        run.write_config(load_config(run.folder / "config.yaml", settings))
        results = run.test_results()
        results["error"] = np.isin(np.arange(359), wrong)
        results["predicted"] = (results["target"] + results["error"]) % 10
        run.write_test_results(results)
        record = run.record
        record.seed = run.config.train.seed
        record.validation.overall["accuracy"], record.test.overall["accuracy"] = validation, 1 - len(wrong) / 359
        record.device.name, record.data.fingerprint = device or record.device.name, data or record.data.fingerprint
        run.save()
        return run

    return make


def test_seeds_are_grouped_and_ranking_ignores_the_test_set(variant, cli):
    variant("name=b", "train.epochs=3", validation=0.89, wrong=[0])
    for seed, validation in ((0, 0.90), (1, 0.92), (2, 0.94), (2, 0.94)):
        variant("name=a", f"train.seed={seed}", validation=validation)
    result = cli("compare", "runs", "linear", "--json").json
    b, a, linear = result["models"]
    assert (a["rank"], b["rank"], "rank" in linear) == (1, 2, False)
    assert a["validation"] == pytest.approx({"mean": 0.92, "deviation": 0.02})
    assert (a["settings"], b["settings"]) == ({"train.epochs": 12}, {"train.epochs": 3})
    assert result["notes"] == ["runs/all/5 is left out, as it repeats the config and seed of runs/all/4."]


@pytest.mark.parametrize(
    ("worse", "p_value", "verdict"), [(3, 2 * 5 / 16, "could well be"), (9, 2 * 11 / 1024, "unlikely")]
)
def test_two_runs_get_mcnemars_test(variant, worse, p_value, verdict):
    # Both miss the images from 100 on. Only a misses image 0, and only b the next few.
    runs = (
        variant("name=a", wrong=[0, *range(100, 130)]),
        variant("name=b", wrong=[*range(1, worse + 1), *range(100, 130)]),
    )
    (test,) = compare(runs).contests[0].tests
    assert test.p_value == pytest.approx(p_value)
    assert verdict in test.sentence


def test_a_gap_within_the_seeds_spread_could_be_chance(variant):
    counts = {"a": (0, 20, 100), "b": (30, 60, 120)}
    runs = [variant(f"name={name}", f"train.seed={n}", wrong=range(n)) for name in counts for n in counts[name]]
    (test,) = compare(runs).contests[0].tests
    assert test.p_value == pytest.approx(stats.ttest_ind(*counts.values(), equal_var=False).pvalue)
    assert test.could_be_chance


def test_many_models_get_a_column_of_verdicts(variant, cli):
    for number, errors in enumerate((10, 11, 12, 13, 14, 60)):
        variant(f"name=m{number}", validation=0.9 - number / 100, wrong=range(errors))
    text = cli("compare", "runs").out
    assert (text.count("could be chance"), text.count("beyond chance")) == (4, 1)
    assert "worse, beyond chance" in text


def test_a_runner_up_that_is_better_on_test_is_called_so(variant, cli):
    for number, errors in enumerate((60, 10, 60)):
        variant(f"name=m{number}", validation=0.9 - number / 100, wrong=range(errors))
    (line,) = (line for line in cli("compare", "runs").out.splitlines() if line.startswith("2. m1"))
    assert line.endswith("better, beyond chance")
    assert [test["better"] for test in cli("compare", "runs", "--json").json["tests"]] == ["m1", None]


def test_other_data_and_other_hardware_are_kept_apart(variant, cli):
    variant("name=a")
    variant("name=b", device="an abacus")
    variant("name=c", data="other")
    result = cli("compare", "runs/all", "--json").json
    assert [model["rank"] for model in result["models"]] == [1, 2, 1]
    assert [(test["first"], test["second"]) for test in result["tests"]] == [("a", "b")]
    assert len(result["notes"]) == 2
    assert "[2] an abacus" in cli("compare", "runs/all").out


def test_every_form_fits_and_keeps_names_as_text(variant, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    variant(f"name={HOSTILE!r}")
    variant("name=b", "train.optimizer=sgd")
    text = cli("compare", "runs", "vgg16", "densenet100").out
    assert max(map(len, text.splitlines())) <= 80
    assert HOSTILE in text
    assert "15,470,264,320" in text
    first, _ = csv.DictReader(io.StringIO(cli("compare", "runs", "--csv").out))
    assert (first["name"], first["params"], first["validation.mean"]) == (f"'{HOSTILE}", "24282", "0.9")
    assert r"| =1+1 \$x^\$ \[red\] \&lt;b\&gt; \_a\_ | 24,282 |" in cli("compare", "runs", "--markdown").out


def test_the_report_cannot_take_a_configs_place(cli):
    Path("a.yaml").write_text("mine")
    assert cli("compare", "--html", "a.yaml", "small").status == 2
    assert Path("a.yaml").read_text() == "mine"


def test_pareto_front():
    assert pareto_front([(3, 0.8), (1, 0.5), (2, 0.5), (3, 0.9), (4, 0.7)]) == [1, 3]


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_reports_in_a_browser(variant, digits_run, cli):
    description = "<img src=x onerror=console.error(1)></script>"
    variant(f"name={HOSTILE!r}", f"description={description!r}", validation=0.95)
    variant("name=b", "layers.0.conv.filters=4", wrong=range(5, 30))
    assert cli("compare", "runs", "resnet56", "--html", "report.html").status == 0
    events = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(str(error)))
        page.on("request", lambda request: events.append(request.url))
        reports = [path.resolve().as_uri() for path in (digits_run.report_file, Path("report.html"))]
        for report in reports:
            page.goto(report)
            assert page.evaluate("document.images.length > 2 && [...document.images].every(i => i.naturalWidth)")
        assert description in page.inner_text("body")
        assert page.locator(".cases img").count() == 24
        assert "disagree on 25 test images" in page.inner_text("body")
        table = page.locator("table").nth(1)
        for expected in (["b", HOSTILE, "resnet56"], ["resnet56", HOSTILE, "b"]):
            table.get_by_role("button", name="MACs").click()
            assert table.locator("tbody td:first-child").all_inner_texts() == expected
    assert events == reports
