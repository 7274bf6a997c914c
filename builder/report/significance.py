"""Could the gap between two models be chance?"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special  # which loads in a third of the time of scipy.stats

from builder.report.results import score_text, score_title
from builder.runs.folder import RunFolder
from builder.runs.images import groups_of_test_images
from builder.tasks.scores import Scores, merit

LEVEL = 0.05


class PairedTest(NamedTuple):
    first: str
    second: str
    better: str | None  # on the test images; None where they are level
    method: str
    images: int
    p_value: float
    could_be_chance: bool
    sentence: str

    @property
    def verdict(self) -> str:
        """Of the second, against the first."""
        if self.better is None:
            return "level"
        direction = "better" if self.better == self.second else "worse"
        return f"{direction}, could be chance" if self.could_be_chance else f"{direction}, beyond chance"


def paired_test(
    names: tuple[str, str], ours: Sequence[RunFolder], theirs: Sequence[RunFolder], score: str, tests: int
) -> PairedTest:
    """On the same test images. `tests` is how many are made together, each of which could be a false alarm."""
    first, second = (
        np.array([run.task.weighted_errors(run.test_results(), score) for run in runs], float)
        for runs in (ours, theirs)
    )
    gaps = second.mean(0) - first.mean(0)
    groups = groups_of_test_images([*ours, *theirs])
    if groups is None:
        method, p_value = "untested, as the images' groups are not at hand", 1.0
    else:
        method, p_value = _over_images(gaps, groups, are_counts=score == "accuracy" and len(ours) == len(theirs) == 1)
    has_seeds = min(len(ours), len(theirs)) > 1
    if has_seeds:  # the gap has to stand out from the seeds' spread as well as from the images'
        method += " and Welch's test over seeds"
        p_value = max(p_value, _t_test(gaps.mean(), [first.mean(1), second.mean(1)]))
    if tests > 1:
        method, p_value = f"{method}, corrected for {tests} comparisons", min(1, p_value * tests)

    is_level = np.isclose(second.mean(), first.mean(), rtol=1e-12, atol=0)
    better, worse = names if is_level or gaps.mean() > 0 else names[::-1]
    if is_level:
        finding = f"{better} and {worse} do equally well"
    elif ours[0].config.task_kind.labels == "class":
        finding = f"{better} is {100 * abs(gaps.mean()):.2f} points ahead of {worse}"
    else:
        finding = f"{better} has a lower error than {worse}"
    verdict = "That could well be chance" if p_value >= LEVEL else "That is unlikely to be chance"
    if p_value < LEVEL and not has_seeds:
        verdict += " in the choice of images, though another seed might change it"
    p_text = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    sentence = f"{finding} on the {len(gaps):,} test images. {verdict} ({p_text}, {method})."
    winner = None if is_level else better
    return PairedTest(*names, winner, method, len(gaps), float(p_value), bool(p_value >= LEVEL), sentence)


def parent_sentence(run: RunFolder, parents_scores: Scores, parents_results: dict[str, np.ndarray]) -> str:
    """Whether a fine-tuned run beats the one that it started from, on its own test images."""
    assert run.record.test
    name = run.task.deciding(run.record.test, run.config.train)
    ours, theirs = run.record.test.value(name), parents_scores.value(name)
    our_errors, their_errors = (
        run.task.weighted_errors(results, name).astype(float) for results in (run.test_results(), parents_results)
    )
    _, p_value = _over_images(their_errors - our_errors, parents_results["group"], are_counts=name == "accuracy")
    figures = f"{score_title(name)} {score_text(name, ours)} against {score_text(name, theirs)}"
    if ours == theirs:
        return f"The new model only equals its parent on the test images: {figures}"
    verb = "beats" if merit(name, ours) > merit(name, theirs) else "is worse than"
    luck = "which could be chance" if p_value >= LEVEL else "which is unlikely to be chance"
    return f"The new model {verb} its parent on the test images: {figures}, {luck}"


def _over_images(gaps: np.ndarray, groups: np.ndarray, *, are_counts: bool) -> tuple[str, float]:
    """The test's name and its p. The images of one patient go right or wrong together, so each group is one draw."""
    group_of_image = np.unique(groups, return_inverse=True)[1]
    sums, sizes = np.bincount(group_of_image, gaps), np.bincount(group_of_image)
    over_groups = f" over {len(sums):,} groups" if len(sums) < len(gaps) else ""
    if are_counts:
        return f"McNemar's exact test{over_groups}", _sign_flip_test(np.rint(sums).astype(int))
    residuals = (sums - gaps.mean() * sizes) / sizes.mean()
    return f"paired t-test{over_groups}", _t_test(gaps.mean(), [residuals])


def _sign_flip_test(sums: np.ndarray) -> float:
    """How often the total is this far from zero if each sum's sign is a coin's toss. For ones, it is McNemar's test."""
    chances = np.ones(1)  # of each total that the positive sums could come to
    for size, count in zip(*np.unique(np.abs(sums[sums != 0]), return_counts=True), strict=True):
        of_this_size = np.zeros(size * count + 1)
        of_this_size[::size] = np.diff(special.bdtr(np.arange(count + 1), count, 0.5), prepend=0)
        chances = np.convolve(chances, of_this_size)
    smaller = min(sums[sums > 0].sum(), -sums[sums < 0].sum())
    return float(min(1, 2 * chances[: smaller + 1].sum()))


def _t_test(gap: float, samples: list[np.ndarray]) -> float:
    """Two-sided, with Welch's degrees of freedom. SciPy's own gives NaN for samples without any spread."""
    if min(map(len, samples)) < 2:
        return 1
    variances = [sample.var(ddof=1) / len(sample) for sample in samples]
    if not sum(variances):
        return 0 if gap else 1
    freedom = sum(variances) ** 2 / sum(v**2 / (len(s) - 1) for v, s in zip(variances, samples, strict=True))
    return float(2 * special.stdtr(freedom, -abs(gap) / math.sqrt(sum(variances))))
