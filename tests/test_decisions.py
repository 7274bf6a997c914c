"""What is scored and shown is what the model answers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import write
from PIL import Image
from scipy import ndimage, stats
from sklearn.datasets import load_digits

import builder
import zoo
from builder import show

DIGITS = load_digits()
LINEAR = "input: [8, 8, 1]\nlayers: []\nhead: {task: binary}\ntrain: {epochs: 5, batch_size: 32, optimizer: adam}"


def write_parts(folder, count, contrast, seed=0):
    """A fifth are defects, which are that much darker at the top."""
    random = np.random.default_rng(seed)
    for number in range(count):
        name, pixels = ("ok" if number % 5 else "defect"), random.normal(128, 30, (8, 8))
        pixels[:4] -= contrast * (name == "defect")
        Path(folder, name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(f"{folder}/{name}/{number}.png")


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    home = tmp_path_factory.mktemp("detector")
    write_parts(home / "parts", 1_500, contrast=12)
    write_parts(home / "new", 1_000, contrast=12, seed=1)
    settings = {"decision": {"recall": "90%", "find": "defect"}, "data.validation": 0.3}
    return builder.train(LINEAR, home / "parts", set=settings, out=home)


def new_parts(run):
    return Path(run.config.data.source).with_name("new")


def test_the_sought_class_is_never_guessed_and_is_named(cli):
    write_parts("parts", 200, contrast=20)
    train = "train", write(LINEAR + "\ndecision: {recall: 95%}"), "--data", "parts"
    refused = cli(*train)
    assert (refused.status, "'defect' or 'ok'" in refused.err, Path("runs").exists()) == (2, True, False)
    assert " of defect, wrongly reports" in cli(*train, "--set", "data.positive=defect").out
    assert builder.open("runs/model").record.rule.sought == ("defect",)


def test_evaluate_scores_what_predict_answers(detector, cli):
    labels = {name: [each.label for each in detector.predict(new_parts(detector) / name)] for name in ("defect", "ok")}
    confusion = [[found.count("defect"), found.count("ok")] for found in labels.values()]
    scores = cli("evaluate", detector.folder, "--data", new_parts(detector), "--json").json
    assert scores["confusion"] == confusion
    assert (scores["positive"], scores["recall"]) == ("defect", confusion[0][0] / 200)
    assert scores["recall"] > 0.85 > 0.75 > scores["plain"]["recall"]
    assert scores["decision"]["false_alarms"] == confusion[1][0] / 800
    assert "without the rule" in cli("evaluate", detector.folder).out
    assert detector.evaluate() == detector.record.test


def test_pictures_show_the_rules_answer(detector):
    predictions = detector.predict(new_parts(detector) / "defect")
    overruled = next(each for each in predictions if each.label != each.top[0]["label"])
    titles = [axes.get_title() for axes in show.saliency(conv_twin(detector), overruled.path).axes]
    assert any("defect:" in title for title in titles), titles
    wrong = len(detector.test_results()["error"]) - np.trace(detector.evaluate().confusion)
    assert f"of {wrong} errors" in show.mistakes(detector).get_suptitle()


def conv_twin(detector):
    """Saliency needs a feature map. This one changes nothing, so the twin learns what the detector did."""
    return builder.train(detector.config, set={"layers": [{"activation": "none"}]})


def test_a_rule_that_reports_most_good_parts_is_a_finding():
    write_parts("parts", 600, contrast=0)
    run = builder.train(LINEAR, "parts", set={"decision": {"recall": 0.95, "find": "defect"}})
    assert any("of the other images as defect" in finding.message for finding in run.findings)


def test_a_withheld_answer_is_not_right():
    noisy = (DIGITS.images / 16 + np.random.default_rng(0).normal(0, 0.3, DIGITS.images.shape)).clip(0, 1)
    run = builder.train("digits", (noisy, DIGITS.target), set={"decision.accuracy": 0.95, "train.epochs": 3})
    test = run.given_data.test
    labels = np.array([prediction.label for prediction in run.predict(test.images())])
    scores = run.evaluate()
    assert scores.overall["accuracy"] == np.mean(labels == test.targets.astype(str)) < scores.plain.overall["accuracy"]
    assert sum(row["withheld"] for row in scores.per_class.values()) == np.sum(labels == "unsure") > 0


def test_numbers_keep_the_names_that_they_were_trained_with():
    def digits(*wanted):
        chosen = np.isin(DIGITS.target, wanted)
        return DIGITS.images[chosen] / 16, DIGITS.target[chosen]

    run = builder.train("digits", digits(0, 2, 3), names=["zero", "one", "two", "three"])
    scores = builder.open(run.folder).evaluate(digits(0, 2))
    assert [name for name, row in scores.per_class.items() if row["images"]] == ["zero", "two"]
    assert scores.overall["accuracy"] > 0.95
    assert builder.open(run.folder).decide(accuracy=0.8, data=digits(0, 2, 3)).classes == ("zero", "two", "three")

    record = json.loads((run.folder / "run.json").read_text())
    del record["data"]["label_names"]  # as in release 0.2.0
    (run.folder / "run.json").write_text(json.dumps(record))
    with pytest.raises(builder.InputError, match="does not say which number"):
        builder.open(run.folder).evaluate(digits(0, 2))


def test_the_positive_class_does_not_make_other_data(cli):
    write_parts("parts", 200, contrast=20)
    for name, positive in (("first", "defect"), ("second", "ok")):
        builder.train(LINEAR, "parts", set={"name": name, "data.positive": positive})
    result = cli("compare", "runs", "--json", "--html", "report.html").json
    assert (sorted(model["rank"] for model in result["models"]), len(result["tests"])) == ([1, 2], 1)
    first, second = (builder.open(f"runs/{name}") for name in ("first", "second"))
    files = [first.config.data.source + f"/{name}" for name in ("defect", "ok")]
    disputed = sum(
        one.label != other.label for one, other in zip(first.predict(files), second.predict(files), strict=True)
    )
    shown = int(Path("report.html").read_text().partition("disagree on ")[2].split()[0])
    assert shown <= disputed


@pytest.mark.parametrize("is_older", [False, True], ids=["today's runs", "runs without groups"])
def test_one_patients_images_count_as_one_draw(is_older):
    write_parts("scans", 400, contrast=20)
    rows = [f"{file},{file.parent.name},p{int(file.stem) // 10}" for file in sorted(Path("scans").glob("*/*"))]
    labels = write("\n".join(["file,label,patient", *rows]), "labels.csv")
    runs = [builder.train(LINEAR, labels, set={"name": name, "train.epochs": 1}) for name in "ab"]
    patients = builder.read_data(labels).dataset.test.groups
    first, second, *_ = np.unique(patients)
    errors = [np.zeros(len(patients), bool), np.isin(patients, [first, second])]
    for run, error in zip(runs, errors, strict=True):
        results = run.test_results() | {"error": error}
        run.write_test_results({key: each for key, each in results.items() if not (is_older and key == "group")})
    (test,) = builder.compare(*runs).data()["tests"]
    gaps = [errors[1][patients == patient].sum() for patient in np.unique(patients)]
    expected = stats.permutation_test([gaps], np.sum, permutation_type="samples").pvalue
    assert (test["p_value"], test["could_be_chance"]) == (pytest.approx(expected), True)


@pytest.mark.quick
@pytest.mark.parametrize("name", zoo.names())
def test_no_zoo_model_moves_the_picture_of_a_regression(name):
    config = zoo.plan(name, {"head.task": "regression"}).config
    assert (config.data.augment.shift, config.data.augment.cutout, config.data.resize) == (0, 0, "stretch")


def test_a_run_with_a_teacher_on_other_splits_is_resumed_audited_and_decided():
    def interrupt(figures):
        raise KeyboardInterrupt

    settings = {"train.teacher": "zoo:digits", "data.seed": 1, "train.epochs": 2}
    with pytest.raises(KeyboardInterrupt):
        builder.train("digits", set=settings, on_epoch=interrupt)
    run = builder.resume("runs/digits/1")
    tested = run.record.data.splits["test"].images
    assert tested < 359 / 2
    assert "of 1,438 training labels" in run.audit().title
    assert np.sum(run.decide(recall=0.8, find="3").record.test.confusion) == tested
    assert np.sum(builder.evaluate(run.saved_model).confusion) == tested


def write_sources(random):
    """Twelve sources, numbered in a row. Each has a look of its own, and its own share of defects."""
    number = 0
    for source in range(12):
        look = ndimage.gaussian_filter(random.normal(0, 60, (8, 8)), 0.7)
        for is_defect in random.random(40) < (0.1, 0.7, 0.3, 0.6)[source % 4]:
            file = Path("parts", "test" if source in (5, 6) else "train", "defect" if is_defect else "ok")
            file.mkdir(parents=True, exist_ok=True)
            pixels = (128 + look + random.normal(0, 15, (8, 8))).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(file / f"part{number}.png")
            number += 1


@pytest.mark.quick
def test_folds_hold_out_whole_sources_where_the_test_set_does():
    from builder.data.folds import folds_of

    write_sources(np.random.default_rng(0))
    dataset = builder.read_data("parts").dataset
    sources = np.array([int(Path(dataset.known.collection.files[row]).stem[4:]) // 40 for row in dataset.known.rows])
    folds = folds_of(dataset)
    assert sorted(np.concatenate(folds)) == list(range(400))
    assert sorted(source for fold in folds for source in set(sources[fold])) == [0, 1, 2, 3, 4, 7, 8, 9, 10, 11]


def test_a_fitted_head_validates_as_it_tests_on_files_that_are_numbered_by_source():
    write_sources(np.random.default_rng(0))
    for name in ("defect", "ok"):
        shutil.copytree(f"parts/test/{name}", f"parts/train/{name}", dirs_exist_ok=True)
    settings = {
        "head": {"task": "binary", "dense": [], "dropout": 0},
        "train.fit_head": True,
        "train.freeze_body": True,
    }
    run = builder.train("digits", "parts/train", start_from="digits", set=settings)
    known = builder.read_data("parts/train").dataset.known
    chances = run.out_of_fold()[:, 0]
    held_out_auc = stats.mannwhitneyu(chances[known.targets == 1], chances[known.targets == 0]).statistic
    held_out_auc /= np.prod(np.bincount(known.targets))
    assert held_out_auc == pytest.approx(run.record.test.overall["auc"], abs=0.1)


def test_a_head_is_fitted_on_the_features_that_ship():
    """The pictures differ so little that bfloat16's rounding shifts their features by more."""
    random, labels = np.random.default_rng(0), np.arange(600) % 3
    look, marks = random.uniform(60, 200, (8, 8)), random.normal(0, 0.25, (3, 8, 8))
    images = np.rint(look + marks[labels] + random.normal(0, 0.5, (600, 8, 8))).astype(np.uint8)
    settings = {"head.dense": [], "head.dropout": 0, "train.fit_head": True, "train.freeze_body": True}
    exact, mixed = (
        builder.train("digits", (images, labels), start_from="digits", set=settings | {"train.precision": precision})
        for precision in ("float32", "mixed_bfloat16")
    )
    assert exact.record.test.overall["accuracy"] > 0.8
    assert mixed.record.test.overall["accuracy"] == pytest.approx(exact.record.test.overall["accuracy"], abs=0.03)


@pytest.mark.parametrize("state", ["finished", "interrupted"])
def test_a_second_release_run_on_a_folder_keeps_its_split_and_its_rule(cli, state):
    """Its config names no class, so it sought the second."""
    stored = Path(shutil.copytree(Path(__file__).parent / "fixtures/folder-run-format-2", "stored"))
    finished = json.loads((stored / "finished/run.json").read_text())
    resumed = cli("resume", stored / state, "--data", stored / "photos", "--json").json
    assert resumed["data"]["splits"] == finished["data"]["splits"]
    assert resumed["rule"]["sought"] == ["ok"]
    assert resumed["rule"]["least_chances"] == pytest.approx(finished["rule"]["least_chances"], abs=1e-3)
    scores = cli("evaluate", stored / state, "--data", stored / "photos", "--json").json
    assert scores["plain"]["confusion"] == finished["test"]["confusion"]
    comparison = builder.compare(stored / "finished", stored / "interrupted")
    if state == "interrupted":  # its scores are now with the rule, and the other's are not
        assert sorted("without the rule" in contest.title for contest in comparison.contests) == [False, True]


def test_a_search_says_which_of_its_scores_are_with_the_rule(cli):
    write_parts("parts", 200, contrast=10)
    write(LINEAR.replace("layers: []", "layers: [conv: 4]") + "\ndecision: {recall: 95%, find: defect}")
    write("models: model.yaml\nseeds: 1\nbudget: {params: 2k}\nsearch: {trials: 1}", "find.yaml")
    lines = builder.run_sweep("find.yaml", data="parts").lines()
    assert lines["Validation"].endswith("without the rule") and lines["Test"].endswith("with the rule")
    assert "of defect" in lines["Decision"]
