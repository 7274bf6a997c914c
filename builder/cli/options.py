"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from builder.errors import InputError

Model = Annotated[str, Argument(metavar="MODEL", help="A YAML file, a zoo name, or a .keras or .h5 file.")]
RunFolder = Annotated[str, Argument(metavar="RUN", help="A run folder, such as runs/small/1.")]
Trained = Annotated[str, Argument(metavar="RUN", help="A run folder, or the name of a trained zoo model.")]
TrainedOrExport = Annotated[str, Argument(metavar="RUN", help="A run folder, a trained zoo model, or an export.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a config value: train.epochs=2.")
]
Source = Annotated[str | None, Option("--data", metavar="SOURCE", help="The data, in place of data.source.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
AsCsv = Annotated[bool, Option("--csv", help="Print CSV.")]
Verbose = Annotated[bool, Option("--verbose", help="Show TensorFlow's own log lines.")]
Formats = Annotated[
    list[str] | None, Option("--format", metavar="FORMAT", help="For --latency: litert, litert-int8 or onnx.")
]
RunsHome = Annotated[Path, Option("--out", metavar="DIR", help="Where runs/ and saved_models/ go.")]
SweepsHome = Annotated[Path, Option("--out", metavar="DIR", help="Where runs/, saved_models/ and sweeps/ go.")]
Cluster = Annotated[str | None, Option("--ray", metavar="ADDRESS", help="Run the trials on this Ray cluster.")]


def require_one_form(as_csv: bool, as_json: bool) -> None:
    if as_csv and as_json:
        raise InputError("--csv and --json are two forms of one output; choose one")
