"""For each picture, the few others that might be its copies, found without trying all pairs."""

from functools import cached_property

import numpy as np

from builder.data.copies.matching import CHUNK, LEAST_MATCH, PIXELS, Pairs, matches, stretching
from builder.data.dataset import THUMBNAIL_SIDE, Array, Images, Rows

OUTLINE_FREQUENCIES = 6
ZOOM_MARGIN = 0.07  # a second outline leaves this much out on each side, to find cropped copies
CELL_SIZE = 300  # pictures in a cell, on average
CELLS_SEARCHED = 3
SUSPECTS = 3  # for each view of a picture
LEAST_OUTLINE_MATCH = 0.5
CROWD_RANK = 30  # the picture that is this far down among the nearest is a look-alike, and no copy
LEAST_CROWD_RANK = 8  # on little data
SUSPECTS_ALWAYS_TRIED = 20_000
LEAST_YIELD = 0.01  # of copies among the further suspects, for the search to go on


class Index:
    """Cells of similar outlines, so that a picture is held against its neighbours and not against all."""

    def __init__(self, thumbnails: Images, rows: Rows) -> None:
        self.thumbnails, self.rows = thumbnails, rows
        self._order = np.argsort(rows)
        self.crowd_rank = min(CROWD_RANK, max(LEAST_CROWD_RANK, len(rows) // 6))
        self.outlines = outlines = _outlines(thumbnails, rows, 0)
        self.zoomed = _outlines(thumbnails, rows, ZOOM_MARGIN)
        count = max(1, min(len(outlines) // CELL_SIZE, 4 * int(len(outlines) ** 0.5)))
        self.centres = outlines[:: len(outlines) // count][:count]
        for _ in range(3):  # k-means
            sums = np.zeros_like(self.centres)
            np.add.at(sums, self._nearest_cells(outlines, 1)[:, 0], outlines)
            self.centres = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-6)
        self.cell_of = self._nearest_cells(outlines, 1)[:, 0]
        self.members = _by_value(self.cell_of, count)

    def _nearest_cells(self, outlines: Array, count: int) -> Rows:
        parts = np.array_split(outlines, len(outlines) // CHUNK + 1)
        return np.concatenate([_best(part @ self.centres.T, min(count, len(self.centres)))[0] for part in parts])

    @cached_property
    def nearest(self) -> tuple[Rows, Array]:
        """For each picture, the positions of the few whose outlines are nearest to its own, and how near they are."""
        return self._neighbours(self.outlines)

    def suspects(self) -> Pairs:
        """The likeliest first."""
        mirror = np.tile((-1) ** np.arange(OUTLINE_FREQUENCIES), OUTLINE_FREQUENCIES).astype(np.float32)
        count, codes, similarities = len(self.outlines), [], []
        searches = [
            (self.nearest, False),
            (self._neighbours(self.outlines * mirror), True),
            (self._neighbours(self.zoomed), False),
            (self._neighbours(self.zoomed * mirror), True),
        ]
        for (others, similarity), is_mirrored in searches:
            own = np.arange(count)[:, None]
            wanted = similarity > LEAST_OUTLINE_MATCH
            code = (np.minimum(own, others) * count + np.maximum(own, others)) * 2 + is_mirrored  # one number a pair
            codes.append(code[wanted])
            similarities.append(similarity[wanted])
        ranked = np.concatenate(codes)[np.argsort(-np.concatenate(similarities), kind="stable")]
        ranked = ranked[np.sort(np.unique(ranked, return_index=True)[1])]
        return Pairs(self.rows[ranked // 2 // count], self.rows[ranked // 2 % count], ranked % 2 == 1)

    def _neighbours(self, queries: Array) -> tuple[Rows, Array]:
        """For each picture, the few others that are nearest to this view of it, and how near they are."""
        cells = self._nearest_cells(queries, CELLS_SEARCHED)
        others, similarity = np.zeros((cells.size, SUSPECTS), np.intp), np.zeros((cells.size, SUSPECTS), np.float32)
        for members, places in zip(self.members, _by_value(cells.flatten(), len(self.members)), strict=True):
            for start in range(0, len(places) if len(members) else 0, CHUNK):
                part = places[start : start + CHUNK]
                askers = part // cells.shape[1]
                scores = queries[askers] @ self.outlines[members].T
                own = np.searchsorted(members, askers).clip(max=len(members) - 1)
                is_member = members[own] == askers
                scores[is_member, own[is_member]] = 0
                best, similarity[part] = _best(scores, SUSPECTS)
                others[part] = members[best]
        best, similarity = _best(similarity.reshape(len(queries), -1), SUSPECTS)
        return np.take_along_axis(others.reshape(len(queries), -1), best, axis=1), similarity

    def crowd(self, rows: Rows) -> Array:
        """How well each of these pictures matches a mere look-alike."""
        return matches(self.thumbnails, Pairs(rows, self._look_alikes(rows), np.zeros(len(rows), bool)))

    def nearest_matches(self, row: int, others: Rows) -> tuple[Rows, Array]:
        """Those of the others whose outlines are nearest to a picture's, and how well it matches each."""
        similarity = self.outlines[self._positions(others)] @ self.outlines[self._positions(row)]
        nearest = others[np.argsort(-similarity, kind="stable")[:CROWD_RANK]]
        return nearest, matches(
            self.thumbnails, Pairs(np.full(len(nearest), row), nearest, np.zeros(len(nearest), bool))
        )

    def _positions(self, rows: Rows | int) -> Rows:
        return self._order[np.searchsorted(self.rows, rows, sorter=self._order)]

    def _look_alikes(self, rows: Rows) -> Rows:
        """For each of these, a picture that is like it, but too far down the list to be a copy."""
        askers = self._positions(rows)
        found = np.empty(len(rows), np.intp)
        for members, places in zip(self.members, _by_value(self.cell_of[askers], len(self.members)), strict=True):
            if len(members) < 2 * CROWD_RANK:
                members = np.arange(len(self.outlines))
            rank = min(self.crowd_rank, len(members) - 1)
            for part in np.array_split(places, len(places) // CHUNK + 1):
                similarity = self.outlines[askers[part]] @ self.outlines[members].T
                found[part] = members[np.argpartition(-similarity, rank, axis=1)[:, rank]]
        return self.rows[found]


def close_pairs(thumbnails: Images, index: Index) -> tuple[Pairs, Array]:
    """The pairs that match closely, and how closely. It goes down the suspects until hardly any does."""
    suspects = index.suspects()
    closeness = np.zeros(len(suspects.first), np.float32)
    for start in range(0, len(closeness), CHUNK):
        part = slice(start, start + CHUNK)
        closeness[part] = matches(thumbnails, suspects.chosen(part))
        if start > SUSPECTS_ALWAYS_TRIED and np.mean(closeness[part] > LEAST_MATCH) < LEAST_YIELD:
            break
    is_close = closeness > LEAST_MATCH
    return suspects.chosen(is_close), closeness[is_close]


def _by_value(values: Array, count: int) -> list[Rows]:
    """The positions of each value from 0 up to `count`."""
    return np.split(np.argsort(values, kind="stable"), np.cumsum(np.bincount(values, minlength=count))[:-1])


def _best(scores: Array, count: int) -> tuple[Rows, Array]:
    """The columns of each row's few highest scores, and those scores. It overwrites them."""
    rows, columns, values = np.arange(len(scores)), [], []
    for _ in range(count):
        columns.append(scores.argmax(axis=1))
        values.append(scores[rows, columns[-1]])
        scores[rows, columns[-1]] = -np.inf
    return np.stack(columns, axis=1), np.stack(values, axis=1)


def _outlines(thumbnails: Images, rows: Rows, margin: float) -> Array:
    """The lowest cosine coefficients of each picture, as a vector of length 1."""
    frequencies = np.arange(OUTLINE_FREQUENCIES)
    basis = np.cos(np.outer(frequencies, PIXELS) * np.pi / THUMBNAIL_SIDE) @ stretching(margin, -margin)
    # Photographs have the more of a frequency the lower it is. This evens them out.
    weights = np.hypot(*np.meshgrid(frequencies, frequencies)).flatten()
    projection = (np.kron(basis, basis).T * weights).astype(np.float32)
    parts = np.array_split(rows, len(rows) // CHUNK + 1)
    outlines = np.concatenate(
        [thumbnails[part].reshape(len(part), -1).astype(np.float32) @ projection for part in parts]
    )
    return np.asarray(outlines / np.linalg.norm(outlines, axis=1, keepdims=True).clip(THUMBNAIL_SIDE))
