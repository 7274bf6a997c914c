"""HDF5 can take a tensor from any other file on the disk. Not every Keras that we allow refuses that, so we do."""

import io
import zipfile
from pathlib import Path
from typing import Any

import h5py

from builder.errors import InputError

WEIGHTS_MEMBER = "model.weights.h5"


def require_self_contained(path: Path) -> None:
    """For a .keras or an .h5 file, before Keras reads it."""
    if h5py.is_hdf5(path):
        _require_own_data(path, path)
    if zipfile.is_zipfile(path):  # a file can be both
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            if WEIGHTS_MEMBER not in names:  # older versions of Keras would unpickle an .npz
                raise InputError(f"{path}: is damaged, or has its weights in another form than {WEIGHTS_MEMBER}")
            _require_own_data(io.BytesIO(archive.read(WEIGHTS_MEMBER)), path)


def _require_own_data(source: Path | io.BytesIO, path: Path) -> None:
    with h5py.File(source, "r") as file:

        def leads_outside(name: str, link: Any) -> str | None:
            if isinstance(link, h5py.HardLink):
                item = file[name]
                return name if isinstance(item, h5py.Dataset) and (item.external or item.is_virtual) else None
            return name

        if name := file.visititems_links(leads_outside):
            raise InputError(f"{path}: its '{name}' points to data elsewhere, which is never read from a model's file")
