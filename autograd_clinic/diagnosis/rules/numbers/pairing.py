"""Pairs the actions that a loss scores with the samples that they came from."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...facts.graph import Array, Value
from ...facts.numbers import Actions, Numbers
from .fitting import mostly
from .rows import LossRows

SampleRow = tuple[Actions, int]  # a sample, and a row of it
FOUND_BY_CHANCE = 0.7  # with a tiny vocabulary, even shuffled tokens look like some completion
CONTEXT = 3  # tokens in a row, by which a completion is recognised


@dataclass
class Pairs:
    """The rows of one pass whose actions were sampled since its weights last changed."""

    rows: LossRows
    score: Actions
    sources: list[SampleRow]
    scored: Array
    sampled: Array
    has_states: bool  # and not a language model's tokens

    @property
    def sample(self) -> Actions:
        return self.sources[0][0]

    @property
    def differs(self) -> Array:
        return abs(self.scored - self.sampled) > max(self.score.tolerance, self.sample.tolerance)

    @property
    def is_first(self) -> bool:
        return self.rows[0].captured.last_change < 0

    @property
    def is_one_network(self) -> bool:
        return self.sample.value.layer is self.score.value.layer


def pair(term: LossRows, numbers: Numbers) -> Iterator[Pairs]:
    scores, serials = numbers.scores, np.array([sample.serial for sample in numbers.samples])
    for rows in term.by_pass():
        captured = rows[0].captured
        since, score = captured.last_change, scores[rows[0].value]
        start, end = np.searchsorted(serials, [since, captured.serial], "right")
        samples = [one for one in numbers.samples[start:end] if one.choices == score.choices]
        samples = [one for one in samples if one.batch is None or one.batch.serial > since]
        has_states = score.batch is not None and (
            numbers.saw_environment or not score.batch.is_index
        )
        found = (_by_input if has_states else _by_tokens)(rows, samples, scores) if samples else []
        if paired := LossRows(row for row, sources in zip(rows, found) if sources):
            scored = np.array([scores[row.value].log_probs[row.place] for row in paired])
            # Where a state or a completion repeats, the sample that fits best speaks for the code.
            choices = zip(filter(None, found), scored)
            best = [min(some, key=lambda s: abs(_log_prob(s) - own)) for some, own in choices]
            yield Pairs(paired, score, best, scored, np.array([*map(_log_prob, best)]), has_states)


def _by_input(
    rows: LossRows, samples: list[Actions], scores: dict[Value, Actions]
) -> list[list[SampleRow]]:
    """The same input to the network and the same action, or any action if that is continuous."""
    known: dict[bytes, list[SampleRow]] = defaultdict(list)
    for sample in samples:
        for index, given in enumerate([] if sample.batch is None else sample.batch.rows):
            known[given.tobytes() + sample.actions[index].tobytes()].append((sample, index))
            if not sample.choices:
                known[given.tobytes()].append((sample, index))
    for sources in known.values():
        sources.sort(key=_log_prob)
    found = []
    for row in rows:
        assert row.action is not None
        key = b"" if row.batch is None else row.batch.rows[row.index].tobytes()
        sources = known.get(key + row.action.tobytes()) or known.get(key, [])
        place = bisect(sources, scores[row.value].log_probs[row.place], key=_log_prob)
        nearest = sources[max(0, place - 1) : place + 1]
        found.append([s for s in nearest if s[0].actions.shape[1] == len(row.action)])
    return found


def _log_prob(source: SampleRow) -> float:
    return source[0].log_probs[source[1]]


def _by_tokens(
    rows: LossRows, samples: list[Actions], scores: dict[Value, Actions]
) -> list[list[SampleRow]]:
    """A model that writes samples a column of tokens at a time, and scores them row by row."""
    if any(sample.batch is not None and not sample.batch.is_index for sample in samples):
        return []
    by_size: dict[int, list[Actions]] = defaultdict(list)
    for sample in samples:
        by_size[len(sample.actions)].append(sample)
    texts = [[(one, row) for one in some] for size, some in by_size.items() for row in range(size)]
    values = list(dict.fromkeys(row.value for row in rows))
    tokens = np.concatenate([scores[value].actions[:, 0] for value in values]).tolist()
    starts = dict(zip(values, np.cumsum([0, *(len(scores[value].actions) for value in values)])))
    places = [starts[row.value] + row.place for row in rows]

    def token(source: SampleRow) -> float:
        return float(source[0].actions[source[1], 0])

    by_position = [(sample, row) for sample in samples for row in range(len(sample.actions))]
    for order in ([source for text in texts for source in text], by_position):
        sampled = list(map(token, order))
        # A finished completion goes on sampling, and its tokens are then replaced by padding.
        replaced = [own for own, other in zip(tokens, sampled) if own != other]
        is_padded = len(set(replaced)) <= 1 and len(replaced) < len(tokens) - len(texts) / 2
        if len(sampled) == len(tokens) and is_padded and len(set(tokens)) > 1:
            return [[order[place]] for place in places]
        if sampled == [tokens[place] for place in places] and len(set(sampled)) > 1:
            return [[source] for source in order]  # the prompts are masked
    stretches: dict[tuple, list[list[SampleRow]]] = defaultdict(list)
    for text in texts:
        written = list(map(token, text))
        for start in range(len(text) - CONTEXT + 1):
            stretches[tuple(written[start : start + CONTEXT])].append(text[start : start + CONTEXT])

    def look_up(tokens: list[float]) -> list[list[SampleRow]]:
        return [
            [
                stretch[back]
                for back in range(min(CONTEXT, place + 1))
                for stretch in stretches.get(tuple(tokens[place - back :][:CONTEXT]), ())
            ]
            for place in places
        ]

    found = look_up(tokens)
    shuffled = look_up(np.random.default_rng(0).permutation(tokens).tolist())
    is_by_chance = np.mean([*map(bool, shuffled)]) > FOUND_BY_CHANCE
    return found if mostly(np.array([*map(bool, found)])) and not is_by_chance else []
