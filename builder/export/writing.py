"""One export from start to end: it is written, loaded again, verified, and only then published."""

from pathlib import Path
from tempfile import TemporaryDirectory

import keras

from builder.data import Dataset
from builder.errors import CheckError, InputError
from builder.export.card import Card
from builder.export.equalising import equalise
from builder.export.formats import file_name, implementation, open_export
from builder.export.int8_check import INT8_POINTS, verify_int8
from builder.export.publishing import place_for, publish
from builder.export.serving import Served
from builder.export.verify import require_same_from_files, sample_photographs, scores_by_resizing, verify
from builder.plan import make_plan
from builder.runs.folder import RunFolder
from builder.runs.images import split_facts
from builder.runs.model import TrainedModel
from builder.runs.record import Export
from builder.startup import without_logging_setup
from builder.support.files import naming
from builder.trained import keras_predictor, trained_model, with_features

VERIFICATION_IMAGES, LEAST_IMAGES = 256, 16
VERIFICATION_MACS = 5 * 10**10  # a heavy model is verified on fewer images
CALIBRATION_IMAGES = 500
RESIZED_IMAGES = 1_000  # for int8, which is quick


def write_and_publish(
    model: TrainedModel, format: str, dataset: Dataset | None, out: Path | None, max_loss: float | None, features: bool
) -> Export:
    writer, plan, is_int8 = implementation(format), make_plan(model.config), format == "litert-int8"
    card = Card.of(model, features, has_answer_columns=format != "savedmodel")
    place = place_for(model, format, card, out)
    with keras.device("cpu:0"), TemporaryDirectory() as scratch:
        network = trained_model(model)
        path = place if place.exists() else Path(scratch, file_name(format, card))
        if not path.exists():
            calibration = {"calibration": dataset.train.sample(CALIBRATION_IMAGES)} if is_int8 and dataset else {}
            written = network
            if calibration:
                written = trained_model(model)
                equalise(plan, written, calibration["calibration"])
            with naming(path), without_logging_setup():
                writer.write(Served(with_features(model, written), card, model.references()), path, **calibration)

        try:
            reloaded, _ = open_export(path)
        except InputError as error:
            raise CheckError(f"the export does not load in its own runtime: {error}") from None
        trained = keras_predictor(model, network)
        count = min(VERIFICATION_IMAGES, max(LEAST_IMAGES, VERIFICATION_MACS // max(1, plan.macs)))
        images = (dataset.validation if dataset else sample_photographs(card.decoder)).sample(count)
        if is_int8 and dataset:
            result = verify_int8(trained, reloaded, dataset, path, INT8_POINTS if max_loss is None else max_loss)
            result.float_operations = writer.float_operations(path)
        else:
            result = verify(trained, reloaded, images, path)
        require_same_from_files(reloaded, images)
        # Other data may have images that the model has seen.
        if dataset and isinstance(model, RunFolder) and split_facts(dataset) == model.record.data.splits:
            resized = scores_by_resizing(reloaded, dataset.test.sample(RESIZED_IMAGES if is_int8 else count))
            for way, scores in resized.items():
                result.resized_score, result.resized[way] = scores.main
        result.path = str(path if path == place else publish(path, place))
    return result
