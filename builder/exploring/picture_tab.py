"""A picture through a trained model: its prediction, its saliency, and each layer's maps. Only this starts Keras."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib.figure import Figure
from nicegui import events, ui

from builder import inference, show
from builder.errors import BuilderError
from builder.exploring.guard import LARGEST_REQUEST
from builder.exploring.widgets import markup, rendered
from builder.plan import make_plan
from builder.report import figures
from builder.report.predictions import answer_first, cells
from builder.report.text import printable
from builder.runs.run import Run
from builder.startup import library_call
from builder.support.files import bytes_text

TOP = 5
_KERAS_THREAD = ThreadPoolExecutor(1)  # one job at a time, and none in the way of the editor


class PictureTab:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.content: bytes | None = None
        ui.label(
            printable(f"These are the trained weights of {run.config.name}. Editing the config does not change them.")
        )
        self.upload = ui.upload(
            label="Drop a picture here, or choose one with +", auto_upload=True, max_file_size=LARGEST_REQUEST - 10_000
        )
        self.upload.props("flat bordered").classes("drop").on_upload(self.take)
        self.status = ui.label().classes("quiet").props("role=status")
        self.upload.on_rejected(
            lambda: self.status.set_text(f"A picture may have up to {bytes_text(LARGEST_REQUEST)}.")
        )
        with ui.element().classes("pair"):
            self.prediction, self.saliency = markup().classes("prediction"), markup()
        layers = [node.name for node in make_plan(run.config).layers if len(node.output) == 3]
        self.layer = ui.select(layers, label="The maps of", value=next(iter(layers), None), on_change=self.show_maps)
        self.layer.props("dense outlined options-dense").classes("choice")
        self.layer.visible = False
        self.maps = markup()

    async def take(self, event: events.UploadEventArguments) -> None:
        self.content = await event.file.read()
        self.upload.reset()
        for element in (self.prediction, self.saliency, self.maps):
            element.content = ""
        self.layer.visible = False
        if await self._fill(self.prediction, self._predicted) and self.layer.value:
            await self._fill(
                self.saliency, lambda file: _picture(show.saliency(self.run, file), "The picture and its saliency")
            )
            self.layer.visible = True
            await self.show_maps()

    async def show_maps(self) -> None:
        layer = self.layer.value
        await self._fill(
            self.maps, lambda file: _picture(show.activations(self.run, file, layer), f"The maps of {layer}")
        )

    def _predicted(self, file: Path) -> str:
        (prediction,) = inference.predict(self.run, file, TOP)
        if "error" in prediction:
            raise BuilderError(f"That cannot be read: {prediction['error']}")
        if "label" in prediction and prediction.get("verdict", "sure") == "sure":
            rows = [[entry["label"], f"{entry['probability']:.1%}"] for entry in answer_first(prediction)]
        else:
            rows = [
                [name, value if isinstance(value, str) else f"{value:.4g}"]
                for name, value in cells(prediction, TOP)[1:]
            ]
        return rendered("grid", ["Prediction", ""], rows)

    async def _fill(self, element: ui.html, work: Callable[[Path], str]) -> bool:
        content = self.content or b""

        def in_thread() -> str:
            with TemporaryDirectory() as folder, library_call():
                file = Path(folder, "picture")
                file.write_bytes(content)
                return work(file)

        self.status.text = "Working. The first picture takes a few seconds, as Keras starts."
        try:
            element.content = await asyncio.get_running_loop().run_in_executor(_KERAS_THREAD, in_thread)
        except BuilderError as error:
            self.status.text = printable(str(error))
            return False
        self.status.text = ""
        return True


def _picture(figure: Figure, description: str) -> str:
    return rendered("picture", figures.embedded(figures.rendered(figure, "png"), "png"), description)
