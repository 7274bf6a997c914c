"""A picture through a trained model: its prediction, its saliency, and each layer's maps. Only this starts Keras."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib.figure import Figure
from nicegui import events, ui
from nicegui.elements.upload_files import FileUpload

from builder import inference, show
from builder.classroom.page.guard import LARGEST_REQUEST
from builder.classroom.page.widgets import markup, rendered
from builder.errors import BuilderError
from builder.models import Model
from builder.plan import make_plan
from builder.report import figures
from builder.report.predictions import answer_first, cells
from builder.report.text import printable
from builder.startup import library_call
from builder.support.files import bytes_text

TOP = 5
CLASSES_NAMED = 12
_KERAS_THREAD = ThreadPoolExecutor(1)  # one job at a time, and none in the way of the editor


class PictureTab:
    def __init__(self, run: Model) -> None:
        self.run = run
        self.file: FileUpload | None = None  # the one that was dropped last
        ui.label(
            printable(f"These are the trained weights of {run.config.name}. Editing the config does not change them.")
        )
        if run.config.task_kind.labels != "numbers":
            ui.label(printable(_what_it_knows(run))).classes("note")
        upload = ui.upload(
            label="Drop a picture here, or choose one with +",
            max_file_size=LARGEST_REQUEST - 10_000,
            on_upload=self.take,
            on_rejected=lambda: self.clear(f"A picture may have up to {bytes_text(LARGEST_REQUEST)}."),
        )
        upload.props("flat bordered hide-upload-btn no-thumbnails").classes("drop")
        upload.on(
            "added",
            lambda: self.clear("That cannot be read. Drop one picture, and not a folder."),
            js_handler=f"([file]) => page.upload({upload.id}, file, emit)",
        )
        self.name = ui.label().classes("file")
        self.status = ui.label().classes("quiet").props("role=status")
        with ui.element().classes("pair"):
            self.prediction, self.saliency = markup().classes("prediction"), markup()
        layers = [node.name for node in make_plan(run.config).layers if len(node.output) == 3]
        self.layer = ui.select(layers, label="The maps of", value=next(iter(layers), None), on_change=self.show_maps)
        self.layer.props("dense outlined options-dense").classes("choice")
        self.layer.visible = False
        self.maps = markup()

    def clear(self, reason: str = "") -> None:
        self.file, self.name.text, self.status.text = None, "", reason
        for element in (self.prediction, self.saliency, self.maps):
            element.content = ""
        self.layer.visible = False

    async def take(self, event: events.UploadEventArguments) -> None:
        self.clear()
        self.file, self.name.text = event.file, printable(event.file.name)
        if not await self._fill(self.prediction, self._predicted) or not self.layer.value:
            return
        if await self._fill(
            self.saliency, lambda path: _picture(show.saliency(self.run, path), "The picture and its saliency")
        ):
            self.layer.visible = True
            await self.show_maps()

    async def show_maps(self) -> None:
        layer = self.layer.value
        await self._fill(
            self.maps, lambda path: _picture(show.activations(self.run, path, layer), f"The maps of {layer}")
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
        """Whether it worked, and no other picture has been dropped meanwhile."""
        dropped = self.file
        if dropped is None:
            return False
        content = await dropped.read()

        def in_thread() -> str:
            with TemporaryDirectory() as folder, library_call():
                file = Path(folder, "picture")
                file.write_bytes(content)
                return work(file)

        self.status.text = "Working. The first picture takes a few seconds, as Keras starts."
        try:
            result, failure = await asyncio.get_running_loop().run_in_executor(_KERAS_THREAD, in_thread), ""
        except BuilderError as error:
            result, failure = "", printable(str(error))
        if self.file is not dropped:
            return False
        element.content, self.status.text = result, failure
        return not failure


def _what_it_knows(run: Model) -> str:
    classes = run.classes
    names = ", ".join(classes[:CLASSES_NAMED]) + (", and others" if len(classes) > CLASSES_NAMED else "")
    return (
        f"The model knows only {len(classes):,} classes: {names}. "
        "A picture of anything else may be taken for one of them, even with a high probability."
    )


def _picture(figure: Figure, description: str) -> str:
    return rendered("picture", figures.embedded(figures.rendered(figure, "png"), "png"), description)
