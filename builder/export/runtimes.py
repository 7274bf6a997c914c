"""Opening LiteRT and ONNX files. Their runtimes start in a fraction of a second, and need no TensorFlow."""

import threading
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from builder.data.dataset import Images
from builder.export.card import CARD_NAME, Card
from builder.runs.predictor import Answers
from builder.startup import first_use
from builder.support.hardware import core_count
from builder.tasks import task_named


def load_litert(path: Path) -> tuple[Callable[[Images], Answers], Card]:
    with zipfile.ZipFile(path) as archive:
        card = Card.model_validate_json(archive.read(CARD_NAME))
    with first_use("ai_edge_litert"):
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(model_content=path.read_bytes(), num_threads=core_count())
        interpreter.allocate_tensors()  # the first time, it says that it has chosen its kernels
    serve = interpreter.get_signature_runner()
    details = serve.get_output_details()
    in_use = threading.Lock()  # threads that share an interpreter get each other's answers

    def answer(images: Images) -> Answers:
        with in_use:
            results = serve(image=np.ascontiguousarray(images))
        answers = {}
        for key, name in card.outputs.items():
            scale, zero = details[name]["quantization"]
            answers[key] = (results[name].astype(np.float32) - zero) * scale if scale else results[name]
        return _with_network_outputs(answers, card)

    return answer, card


def load_onnx(path: Path) -> tuple[Callable[[Images], Answers], Card]:
    with first_use("onnxruntime"):
        import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    card = Card.model_validate_json(session.get_modelmeta().custom_metadata_map[CARD_NAME])

    def answer(images: Images) -> Answers:
        results = session.run(list(card.outputs.values()), {"image": images})
        return _with_network_outputs(dict(zip(card.outputs, results, strict=True)), card)

    return answer, card


def _with_network_outputs(answers: Answers, card: Card) -> Answers:
    """The file has a column for each class, and a binary network's one output is the last of them."""
    count = task_named(card.task).output_count(card.classes)
    return answers | {"outputs": answers["outputs"][:, -count:]}
