from dataclasses import replace

import pytest
from conftest import python

import zoo
from builder.plan import formulas, windows


def test_classroom_has_the_courses_parameter_count(cli):
    result = cli("check", "classroom")
    assert result.status == 0
    assert "Total params: 541,094" in result.out
    assert "Keras agrees" in result.out


@pytest.fixture
def broken(monkeypatch):
    """For patching a formula, whose earlier results must be forgotten, and whose wrong ones too."""
    formulas.account_for.cache_clear()
    yield monkeypatch
    formulas.account_for.cache_clear()


def test_a_broken_count_formula_fails_the_check_and_names_the_layer(cli, broken):
    right = formulas.dense

    def forgets_the_bias(layer, source):
        account = right(layer, source)
        return replace(account, trainable=account.trainable - layer.units)

    broken.setattr(formulas, "dense", forgets_the_bias)
    result = cli("check", "classroom")
    assert result.status == 1
    assert "dense1: calculated 500, 512,000 trainable and 0 other parameters, but Keras has 500, 512,500" in result.err
    assert "conv1" not in result.err


@pytest.mark.parametrize("command", ["check", "train"])
def test_a_broken_shape_formula_fails_too(cli, broken, tmp_path, command):
    right = windows.Window.output.fget
    broken.setattr(windows.Window, "output", property(lambda window: right(window) + (window.stride == 2)))
    result = cli(command, "digits")
    assert result.status == 1
    assert "pool1: calculated 5×5×32" in result.err
    assert not (tmp_path / "runs").exists()


def test_summary_json_has_the_documented_keys(cli):
    summary = cli("summary", "classroom", "--json").json
    assert (summary["name"], summary["input"], summary["output"]) == ("classroom", [32, 32, 3], [10])
    assert (summary["params"], summary["trainable_params"], summary["non_trainable_params"]) == (541094, 541094, 0)
    assert summary["macs"] == 32 * 32 * 16 * 27 + 16 * 16 * 32 * 144 + 8 * 8 * 64 * 288 + 1024 * 500 + 5000
    first = {"name": "conv1", "type": "conv", "output": [32, 32, 16], "params": 448, "receptive_field": 3}
    assert first.items() <= summary["layers"][0].items()


@pytest.mark.parametrize("command", [["summary", "small"], ["list"]])
def test_the_hand_calculation_imports_no_framework(command):
    result = python("-X", "importtime", "-m", "builder", *command)
    imported = {line.split("|")[-1].strip().split(".")[0] for line in result.err.splitlines()}
    assert result.status == 0
    assert "pydantic" in imported
    assert not imported & {"keras", "tensorflow", "numpy"}


def test_list_shows_the_whole_zoo(cli):
    assert [model["name"] for model in cli("list", "--json").json] == zoo.names()
    assert "541,094" in cli("list").out


def test_an_unknown_model_gets_a_suggestion(cli):
    assert cli("summary", "smal") == (2, "", "smal: no such file or zoo model; did you mean 'small'?\n")


def test_users_text_cannot_steer_the_terminal(cli):
    result = cli("summary", "digits", "--set", r'description="[red]\e[2Jhello"')
    assert r"[red]\x1b[2Jhello" in result.out
