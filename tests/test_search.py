"""Searching within a budget, and timing networks that are not trained."""

import json
import math
import subprocess
import sys
import time
from pathlib import Path

import pytest
from ai_edge_litert.interpreter import Interpreter
from conftest import TINY, layers_plan, write

import builder
import zoo
from builder.api.studies import search_space
from builder.models import Run
from builder.plan import make_plan
from builder.runs.record import Timing
from builder.searching.costs import CostModel
from builder.searching.equal_time import equal_time_settings, training_cost
from builder.searching.proposing import Proposer
from builder.searching.spaces import Architectures
from builder.spec.budget import Budget


def proposer_for(model, budget):
    space = search_space(model, {"budget": budget, "search": {"trials": 1}})
    candidates = Architectures(space)
    candidates.outputs, candidates.training_images = 10, 45_000
    return Proposer(candidates, CostModel(space.sweep.budget, ()), space.sweep.search, True, 0)


def whole_training_cost(plan):
    config = plan.config
    costs = []
    for share in config.train.grow.sizes:
        side = math.ceil(config.input[0] * share)
        costs.append(training_cost(make_plan(config.model_copy(update={"input": (side, side, config.input[2])}))))
    return config.train.epochs.at_least * sum(costs) / len(costs)


def changes(values, others):
    return sum(values[name] != others[name] for name in values)


@pytest.mark.quick
def test_budgets_are_read_in_their_units():
    budget = Budget(params="1.5k", macs="2,000,000", memory="64 KiB", bytes="0.1MB", latency="500us")
    assert budget.limits == {"params": 1_500, "macs": 2e6, "memory": 65_536, "bytes": 100_000, "latency": 0.5}


@pytest.mark.quick
def test_peak_memory_counts_what_a_shortcut_keeps_alive():
    chain = ["conv: {filters: 8, norm: batch}", "conv: 16", "conv: 8"]
    assert layers_plan((10, 10, 3), *chain).peak_activations == 100 * (8 + 16)
    skipping = layers_plan((10, 10, 3), chain[0], "residual: [conv: 16, conv: 8]")
    assert skipping.peak_activations == 100 * (8 + 16 + 8)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("model", "budget"),
    [
        ("small", {"params": "90k", "macs": "8M"}),
        ("small", {"params": 900}),
        ("lenet5", {"memory": "8kB"}),
        ("fast", {"macs": "30M"}),
    ],
)
def test_every_proposal_is_new_within_the_budget_and_by_the_design_rules(model, budget):
    proposer = proposer_for(model, budget)
    plans = [proposer.next().plan for _ in range(5)]
    assert len({plan.config.model_dump_json() for plan in plans}) == 5
    for plan in plans:
        costs = {"params": plan.params, "macs": plan.macs, "memory": plan.peak_activations}
        assert all(costs[name] <= most for name, most in Budget(**budget).limits.items())
        assert plan.config.allow == ()
        assert all(node.output[-1].bit_count() == 1 for node in plan.layers if node.type == "conv")
        assert whole_training_cost(plan) <= whole_training_cost(proposer.space.base)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("budget", "filters"), [({}, [32, 32, 64, 64, 128, 128]), ({"params": "100k"}, [16, 16, 32, 32, 64, 64])]
)
def test_the_first_candidate_is_the_model_made_thinner_until_it_fits(budget, filters):
    plan = proposer_for("small", budget).next().plan
    assert [node.output[-1] for node in plan.layers if node.type == "conv"] == filters
    assert [node.type for node in plan.layers] == [node.type for node in zoo.plan("small").layers]


@pytest.mark.quick
def test_a_search_opens_near_the_model_and_then_follows_optuna():
    proposer = proposer_for("small", {"params": "100k"})
    own = proposer_for("small", {}).next().values
    opening = [proposer.next() for _ in range(8)]
    assert all(changes(candidate.values, own) <= 2 for candidate in opening)
    assert len({(candidate.plan.params, candidate.plan.macs) for candidate in opening[1:]}) == 7
    assert all(candidate.plan.params > 80_000 for candidate in opening[1:])

    for score, candidate in enumerate(opening):
        proposer.pruner.study.tell(proposer.twin(candidate.values), score)
    later = [proposer.next() for _ in range(6)]
    assert all(candidate.plan.params <= 100_000 for candidate in later)
    assert any(changes(candidate.values, own) > 2 for candidate in later)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("images", "epochs", "grow"), [(45_000, 4, {"sizes": [0.75, 0.75, 1], "min_images": 10_000}), (9_000, 3, None)]
)
def test_smaller_images_pay_for_a_last_epoch_only_where_they_are_used(images, epochs, grow):
    model = zoo.plan("small")
    a_little_dearer = zoo.plan("small", {"layers.0.conv.kernel": 4})
    assert equal_time_settings(model, model, images) == {"train.epochs": {"at_least": 4, "min_steps": 700}}
    settings = equal_time_settings(model, a_little_dearer, images)
    assert (settings["train.epochs"]["at_least"], settings.get("train.grow")) == (epochs, grow)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--budget", "params=50", "--trials", 2], "the smallest candidate needs at least: parameters "),
        (["--budget", "params=5k", "latency=0.1us", "--trials", 2], "nothing can meet the budget"),
        (["--budget", "size=1kB", "--trials", 2], "budget.size"),
        (["--budget", "bytes=1ms", "--trials", 2], "unknown unit"),
        (["--budget", "params"], "--budget takes KEY=VALUE"),
        (["--budget", "params=5k"], "with trials or minutes"),
    ],
)
def test_what_cannot_be_searched_is_refused_before_training(cli, arguments, message):
    result = cli("search", "digits", *arguments)
    assert (result.status, message in result.err, Path("runs").exists()) == (2, True, False), result.err


def test_a_search_outlasts_a_kill_and_tests_only_its_winner(cli):
    write(TINY)
    arguments = ["search", "model.yaml", "--budget", "bytes=12kB", "--set", "train.epochs=6"]
    with subprocess.Popen([sys.executable, "-m", "builder", *arguments, "--trials=2"]) as process:
        while process.poll() is None and not list(Path().glob("runs/*-2/1/history.csv")):
            time.sleep(0.01)
        process.kill()
    (first,) = Path().glob("runs/*-1/1/checkpoint.npz")
    before = json.loads(next(Path().glob("sweeps/*/search.json")).read_bytes())["trials"]
    trained_at = first.stat().st_mtime_ns
    time.sleep(0.5)  # for its worker to notice

    result = cli(*arguments, "--trials=5", "--json").json
    firsts = [trial for trial in result["trials"] if trial["seed"] == 0]
    assert [trial["values"] for trial in firsts[:2]] == [trial["values"] for trial in before]
    assert (len(firsts), len(result["trials"]), first.stat().st_mtime_ns) == (5, 5 + 3 * 2, trained_at)

    best, runs = result["best"], [Run.open(trial["run"]) for trial in result["trials"]]
    winner = Run.open(best["run"])
    assert {run.config.name for run in runs if run.record.test} == {winner.config.name}
    means = {}
    for name in {run.config.name for run in runs if run.record.seed}:
        seeds = [run for run in runs if run.config.name == name]
        means[name] = sum(max(row["validation_accuracy"] for row in run.history()) for run in seeds) / 3
    assert means[winner.config.name] == max(means.values()) == pytest.approx(best["validation"])

    assert Path(best["export"]["path"]).stat().st_size == pytest.approx(best["costs"]["bytes"], rel=0.01)
    assert best["export"]["bytes"] <= 12_000
    tidy = builder.load(best["config"], {"head.outputs": 10}).config
    assert tidy.model_dump() == winner.config.model_dump()
    assert len(Path(best["config"]).read_text().splitlines()) < 30
    report = Path(result["report"]).read_text()
    assert "Pareto front" in report and "Every candidate" in report


def test_a_search_keeps_within_a_latency_that_most_candidates_are_over(monkeypatch):
    """The clock is replaced by one that counts each file's filters, so that no load on the machine matters."""

    def timings(predictors):
        interpreter = opened[-1]
        kernels = [op["inputs"][1] for op in interpreter._get_ops_details() if op["op_name"] == "CONV_2D"]
        milliseconds = sum(int(interpreter.get_tensor(kernel).shape[0]) for kernel in kernels)
        return [Timing(milliseconds, milliseconds, milliseconds)]

    opened, allocate = [], Interpreter.allocate_tensors
    monkeypatch.setattr(Interpreter, "allocate_tensors", lambda self: (opened.append(self), allocate(self))[1])
    for module in ("searching.costs", "export.verify"):
        monkeypatch.setattr(f"builder.{module}.timings", timings)
    write(TINY)
    search = "{trials: 3, values: {layers.0.conv.filters: [4, 32, 64]}}"
    outcome = builder.run_sweep(
        write(f"models: model.yaml\nseeds: 1\nbudget: {{latency: 8ms}}\nsearch: {search}", "a.yaml")
    )
    assert {trial.config.layers[0].filters for trial in outcome.trials} == {4}
    assert outcome.best.export.latency_ms == 4


def test_a_sweep_file_searches_its_own_values(cli):
    write(TINY)
    values = "{layers.0.conv.filters: [4, 8, 64], train.learning_rate: {min: 0.02, max: 0.2, log: true}}"
    write(
        f"models: model.yaml\nseeds: 1\nbudget: {{params: 2k}}\nprune: false\nsearch: {{trials: 5, values: {values}}}",
        "find.yaml",
    )
    outcome = builder.run_sweep("find.yaml")
    assert {trial.config.layers[0].filters for trial in outcome.trials} <= {4, 8}
    assert make_plan(outcome.best.run.config).params <= 2_000
    assert sum(outcome.importance.values()) == pytest.approx(1)
    assert "Which choices mattered" in outcome.report_file.read_text()
    assert "none to list" in cli("sweep", "find.yaml", "--dry-run").err


def test_untrained_models_are_timed_as_exports(cli):
    result = cli("summary", "lenet5", "--latency", "--json").json
    assert list(result["exports"]) == ["litert", "litert-int8", "onnx"]
    assert result["exports"]["litert"]["bytes"] == pytest.approx(4 * 61_706, rel=0.03)
    low, high = result["exports"]["onnx"]["latency_range_ms"]
    assert 0 < low <= result["exports"]["onnx"]["latency_ms"] <= high
    assert {layer["name"] for layer in result["layers"] if layer["macs"]} <= result["ms_by_layer"].keys()

    text = cli("compare", "linear", "digits", "--latency", "--format", "onnx").out
    assert ["linear", "onnx"] in [line.split()[:2] for line in text.splitlines()]
    assert result["timed_on"] in text.replace("\n", " ")
