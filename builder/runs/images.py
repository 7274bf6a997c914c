"""Which images a run was trained on, and which a score of it may use."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from builder.data import Collection, Dataset, Split, load_dataset, read_source
from builder.data.cache import recalled, remembered
from builder.data.collecting import collect
from builder.data.dataset import Array, Images, Rows
from builder.data.images import Decoder
from builder.data.pixels import has_deep_pictures
from builder.data.seen import THUMBNAIL, Seen, thumbnails_of, without_test_images
from builder.data.splits import dataset_of_rows, split_collection
from builder.errors import InputError
from builder.runs import migrations
from builder.runs.folder import RESUMING_SETTINGS, RunFolder
from builder.runs.manifest import listing_in
from builder.runs.migrations import first_reading, second_reading
from builder.runs.record import SplitFacts
from builder.spec import Config
from builder.spec.overrides import Settings
from builder.support.findings import valid_text
from builder.support.progress import SILENT, Progress


class Unseen(NamedTuple):
    split: Split
    left_out: tuple[str, ...] = ()  # the names of the images that the run has seen


def split_facts(dataset: Dataset) -> dict[str, SplitFacts]:
    return {
        name: SplitFacts(images=len(split), fingerprint=split.fingerprint) for name, split in dataset.splits.items()
    }


def as_the_run_had_it(run: RunFolder, dataset: Dataset) -> Dataset:
    """With the run's own splits, if this is its data. Other data stays as it is."""
    if stored := _with_stored_splits(run, dataset.train.collection):
        return replace(dataset, train=stored.train, validation=stored.validation, test=stored.test)
    if dataset.fingerprint != run.record.data.fingerprint or split_facts(dataset) == run.record.data.splits:
        return dataset
    return without_test_images(dataset, run.seen().has_exactly(dataset.test))  # those of its parent or its teacher


def _with_stored_splits(run: RunFolder, collection: Collection) -> Dataset | None:
    """Another version, or another machine's rounding, might call one more pair of pictures copies."""
    if set(collection.classes) != set(run.classes):
        return None
    rows = run.splits()
    if not rows and run.record.data.has_first_reading and "train" in collection.parts:
        with suppress(InputError):
            rows = first_reading.rows(collection, run.config.data)
    dataset = dataset_of_rows(collection, rows, run.config.data) if rows else None
    return dataset if dataset and dataset.fingerprint == run.record.data.fingerprint else None


def _read_again(run: RunFolder, config: Config, progress: Progress = SILENT, *, download: bool = True) -> Collection:
    """The config's source, as the run read its own."""
    if listing := listing_in(run.manifest(), config.data):
        return collect(listing, Decoder.of(config), config.data, progress)
    if run.record.data.has_first_reading:
        return first_reading.read(config, progress, download=download)
    for listing in () if run.manifest() else second_reading.listings(config, run.record):
        with suppress(InputError):
            if _with_stored_splits(run, collection := collect(listing, Decoder.of(config), config.data, progress)):
                return collection
    return read_source(config, progress, download=download)


def dataset_of(run: RunFolder, config: Config, progress: Progress = SILENT, *, download: bool = True) -> Dataset:
    """The config's data, which has the run's own splits if it is the run's."""
    if run.splits() or run.record.data.has_first_reading:
        with suppress(InputError):  # other data may need today's reading, which says what is wrong
            if stored := _with_stored_splits(run, _read_again(run, config, progress, download=download)):
                return replace(stored, source=config.data.source)
    return as_the_run_had_it(run, load_dataset(config, progress, download=download))


def require_same_data(run: RunFolder, dataset: Dataset) -> None:
    before = run.record.data
    reasons = []
    if changed := set(before.classes) ^ set(dataset.classes):
        reasons.append(f"these classes came or went: {', '.join(sorted(changed))}")
    for name, now in split_facts(dataset).items():
        then = before.splits[name]
        if now != then:
            counts = f"{then.images:,} images then, {now.images:,} now"
            reasons.append(f"the {name} images or their labels are not the same ({counts})")
    if reasons:
        raise InputError(f"{run.folder}: its data has changed since it began: {reasons[0]}. Restore it, or train anew")


def own_data(run: RunFolder, data: Path | str | Dataset | None, settings: Settings, progress: Progress) -> Dataset:
    """The run's data, from where `data` says that it is now. It is refused if it has changed."""
    if isinstance(data, Dataset):
        dataset = as_the_run_had_it(run, data)
    else:
        dataset = dataset_of(run, run.config_with(data, settings, RESUMING_SETTINGS), progress)
    require_same_data(run, dataset)
    return dataset


def _test_at_hand(run: RunFolder) -> Split | None:
    """The run's test images, if exactly those are on this machine."""
    try:
        test = dataset_of(run, run.config, download=False).test
    except InputError:
        return None
    return test if test.fingerprint == run.record.data.splits["test"].fingerprint else None


def own_test_images(run: RunFolder, positions: Rows) -> Images | None:
    test = _test_at_hand(run)
    return None if test is None else test.images(positions)


def groups_of_test_images(runs: Sequence[RunFolder]) -> Rows | None:
    """For runs with the same test images. Older runs did not keep the groups, which then come from the data."""
    for results in map(RunFolder.test_results, runs):
        if "group" in results:
            return results["group"]
    kinds = {finding.kind for finding in runs[0].findings}
    if kinds & {"groups", "copies"} and (test := _test_at_hand(runs[0])):
        return test.groups
    return None if "groups" in kinds else np.arange(len(results["error"]))


def source_to_score(run: RunFolder, config: Config, progress: Progress) -> Collection:
    """The run's own data is read by the rules that it was trained under, and other data by today's."""
    if run.record.data.has_first_reading and not run.config.data.is_public:
        with suppress(InputError):
            as_then = _read_again(run, config, progress)
            if config.data.source == run.config.data.source or _own_test(run, as_then) is not None:
                return as_then
    if run.record.data.has_first_reading:
        return read_source(config, progress)
    collection = _read_again(run, config, progress)
    if Decoder.of(config).pixel_range == "measure" and has_deep_pictures(collection):
        return read_source(config.with_data(pixel_range="type"), progress)  # the run had none to measure
    return collection


def images_to_score(run: RunFolder, source: Collection | Dataset, progress: Progress) -> Unseen:
    """The source's test images, or all where it has none, without those that the run has seen."""
    for finding in source.findings:
        progress.note(finding.brief)
    split = _own_test(run, source)
    if split is not None and run.has_published_test_set:
        return Unseen(split)
    if split is not None and migrations.has_checked_its_test_images(run.record):
        # Training has held it against its parents. The rule for copies may have learned more since.
        is_itself_seen = is_seen = _is_in_seen_group(split, run.seen().has_exactly(split.collection.everything))
    else:
        if split is None:
            split = _test_or_all(run, source)
        seen_images = seen_by(run, split.collection)
        is_itself_seen, is_seen = seen_images[split.rows], _is_in_seen_group(split, seen_images)
    grouped_by = split.collection.grouped_by if (is_seen & ~is_itself_seen).any() else ""
    or_related = f", or on others of their group by {grouped_by}" if grouped_by else ""
    if is_seen.all():
        message = f"trained or validated on all {len(split):,} of these images{or_related}; score others"
        raise InputError(f"{run.folder}: {message}")
    if is_seen.any():
        progress.note(f"Left out {is_seen.sum():,} images that the run trained or validated on{or_related}")
    left_out = tuple(valid_text(split.collection.name(row)) for row in split.rows[is_seen])
    return Unseen(replace(split, rows=split.rows[~is_seen]), left_out)


def _test_or_all(run: RunFolder, source: Collection | Dataset) -> Split:
    if isinstance(source, Dataset):
        return source.test
    migrations.require_knowable(run.folder, run.config, run.record, run.seen().digests, source)
    return Split(source, source.parts["test"]) if "test" in source.parts else source.everything


def without_images_of(parent: RunFolder, dataset: Dataset, own: Seen | None) -> Dataset:
    """For a run that starts from `parent`, or learns from it. `own` is what the run has seen of a public set."""
    test = dataset.test
    is_known = own.has_exactly(test) if own else _is_in_seen_group(test, seen_by(parent, test.collection))
    if is_known.all():
        raise InputError(
            f"{parent.folder}: has learned from all {len(test):,} test images, so they cannot test a run that builds "
            "on it; add new images, or give them a test folder of images that it has not seen"
        )
    return without_test_images(dataset, is_known)


def seen_by(run: RunFolder, collection: Collection) -> Array:
    """Which of a source's images the run has trained or validated on, or are copies of those."""
    return run.seen().has(collection, lambda: _thumbnails_at_hand(run))


def _is_in_seen_group(split: Split, seen_images: Array) -> Array:
    """Another picture of a seen patient is seen too. `seen_images` is about all of the split's source."""
    return np.isin(split.groups, split.collection.groups[seen_images])


def keep_thumbnails(dataset: Dataset) -> None:
    """In the cache and not in the run, which may be passed on. They know copies again once the data has moved."""
    if dataset.train.collection.copies is not None:
        remembered(f"thumbnails {dataset.fingerprint}", lambda: thumbnails_of(dataset.train.collection))


def _thumbnails_at_hand(run: RunFolder) -> Array:
    """Of the run's data, and of that of the runs that it builds on."""
    found, waiting, visited = [np.empty(0, THUMBNAIL)], [run], {run.folder.resolve()}
    while waiting:
        run = waiting.pop()
        with suppress(InputError):
            kept = recalled(f"thumbnails {run.record.data.fingerprint}")
            found.append(thumbnails_of(_read_again(run, run.config, download=False)) if kept is None else kept)
        for folder in set(run.origins) - visited:
            visited.add(folder)
            with suppress(InputError):
                waiting.append(RunFolder.open(folder))
    return np.concatenate(found)


def _own_test(run: RunFolder, source: Collection | Dataset) -> Split | None:
    """The run's test images, if this is the very data that it had."""
    if isinstance(source, Dataset):
        dataset = source
    else:
        try:
            dataset = _with_stored_splits(run, source) or split_collection(source, run.config.data)
        except InputError:
            return None
    dataset = as_the_run_had_it(run, dataset)
    return dataset.test if split_facts(dataset) == run.record.data.splits else None
