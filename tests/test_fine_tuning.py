from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

import zoo
from builder.data import dataset_for
from builder.trained import trained_model
from builder.workflow import train


@pytest.mark.parametrize("freeze", [True, False])
def test_a_run_gets_a_new_head(digits_run, freeze):
    settings = [f"train.start_from={digits_run.folder}", f"train.freeze_body={freeze}", "train.epochs=4"]
    plan = zoo.plan(digits_run.folder, settings)
    digits = load_digits()
    run = train(plan, dataset=dataset_for(plan.config, (digits.images / 16, digits.target % 2)))
    assert run.record.test.overall["accuracy"] > 0.95
    assert run.record.data.normalize == digits_run.record.data.normalize
    before, after = trained_model(digits_run), trained_model(run)
    for layer, weight in (("conv1", "kernel"), ("norm2", "moving_mean"), ("norm3", "gamma")):
        values = [getattr(model.get_layer(layer), weight).numpy() for model in (before, after)]
        assert np.array_equal(*values) == freeze
    assert zoo.summary(run.folder)["trainable_params"] == (130 if freeze else 23_538)


def test_a_start_that_does_not_fit_is_refused(digits_run, cli):
    result = cli("train", "digits", "--from", digits_run.folder, "--set", "layers.1.conv.filters=64")
    assert result.status == 2
    assert "differ from these at conv2" in result.err
    assert "is not a run folder" in cli("train", "digits", "--from", "nowhere").err
    assert "would freeze random weights" in cli("train", "digits", "--set", "train.freeze_body=true").err
    assert not Path("runs").exists()
