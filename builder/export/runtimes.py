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
    return litert_runner(path.read_bytes(), card, core_count()), card


def litert_runner(content: bytes, card: Card, threads: int) -> Callable[[Images], Answers]:
    with first_use("ai_edge_litert"):
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(model_content=content, num_threads=threads)
        interpreter.allocate_tensors()  # the first time, it says that it has chosen its kernels
    serve = interpreter.get_signature_runner()
    details = serve.get_output_details()
    outputs, count = card.outputs, _output_count(card)
    in_use = threading.Lock()  # threads that share an interpreter get each other's answers

    def answer(images: Images) -> Answers:
        with in_use:
            results = serve(image=np.ascontiguousarray(images))
        answers = {}
        for key, name in outputs.items():
            scale, zero = details[name]["quantization"]
            answers[key] = (results[name].astype(np.float32) - zero) * scale if scale else results[name]
        return _with_network_outputs(answers, count)

    return answer


def load_onnx(path: Path) -> tuple[Callable[[Images], Answers], Card]:
    with first_use("onnxruntime"):
        import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    card = Card.model_validate_json(session.get_modelmeta().custom_metadata_map[CARD_NAME])

    outputs, count = card.outputs, _output_count(card)

    def answer(images: Images) -> Answers:
        results = session.run(list(outputs.values()), {"image": images})
        return _with_network_outputs(dict(zip(outputs, results, strict=True)), count)

    return answer, card


def _output_count(card: Card) -> int:
    return task_named(card.task).output_count(card.classes)


def _with_network_outputs(answers: Answers, count: int) -> Answers:
    """The file has a column for each class, and a binary network's one output is the last of them."""
    return answers | {"outputs": answers["outputs"][:, -count:]}
