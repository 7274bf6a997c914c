"""Model files at the lowest Keras that we allow. .ci/installs also opens the shipped ones with that very version."""

import io
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import builder
import zoo
from builder.models import Run


def test_no_model_file_has_options_that_keras_3_13_refuses(digits_run):
    for folder in (digits_run.folder, *zoo.weights().values()):
        assert b"input_axes" not in zipfile.ZipFile(folder / "model.keras").read("config.json")


def point_elsewhere(model_file, way):
    with zipfile.ZipFile(model_file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    weights, name = io.BytesIO(members["model.weights.h5"]), "layers/conv2d/vars/0"
    with h5py.File(weights, "r+") as file, h5py.File("other.h5", "w") as other:
        other["secret"] = values = file.pop(name)[()]
        if way == "link":
            file[name] = h5py.ExternalLink(str(Path("other.h5").resolve()), "secret")
        elif way == "storage":
            values.tofile("secret")
            external = [(str(Path("secret").resolve()), 0, values.nbytes)]
            file.create_dataset(name, values.shape, np.float32, external=external)
        else:
            layout = h5py.VirtualLayout(values.shape, np.float32)
            layout[:] = h5py.VirtualSource(other["secret"])
            file.create_virtual_dataset(name, layout)
    with zipfile.ZipFile(model_file, "w") as archive:
        for member, content in (members | {"model.weights.h5": weights.getvalue()}).items():
            archive.writestr(member, content)


@pytest.mark.parametrize("way", ["link", "storage", "virtual"])
def test_a_file_that_points_to_another_is_refused_before_keras_reads_it(digits_run, way):
    run = Run.open(shutil.copytree(digits_run.folder, "run"))
    point_elsewhere(run.model_file, way)
    run.record.checksums[run.model_file.name] = run.weights_checksum
    run.save()
    for call in (builder.open("run").keras_model, lambda: builder.load(run.model_file)):
        with pytest.raises(builder.InputError, match="points to data elsewhere"):
            call()
