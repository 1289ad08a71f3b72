"""Pairs the actions that a loss scores with the draws that they came from."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from autograd_clinic.diagnosis.facts.graph import Array, Value
from autograd_clinic.diagnosis.facts.numbers import Actions, Numbers
from autograd_clinic.diagnosis.rules.numbers.rows import Term, by_pass

Source = tuple[Actions, int]  # a draw, and a row of it
CONTEXT = 3  # tokens in a row, by which a completion is recognised


@dataclass
class Pairs:
    """The rows of one pass whose actions were drawn since its weights last changed."""

    rows: Term
    score: Actions
    sources: list[Source]
    scored: Array
    drawn: Array
    has_states: bool  # and not a language model's tokens

    @property
    def draw(self) -> Actions:
        return self.sources[0][0]

    @property
    def differs(self) -> Array:
        return abs(self.scored - self.drawn) > max(self.score.tolerance, self.draw.tolerance)

    @property
    def is_one_network(self) -> bool:
        return self.draw.value.layer is self.score.value.layer


def pair(term: Term, numbers: Numbers) -> Iterator[Pairs]:
    scores, serials = numbers.scores, np.array([draw.serial for draw in numbers.draws])
    for rows in by_pass(term):
        during = rows[0].during
        draws = numbers.draws[
            slice(*np.searchsorted(serials, [during.last_change, during.serial], "right"))
        ]
        score = scores[rows[0].value]
        draws = [
            d
            for d in draws
            if d.choices == score.choices and (d.look is None or d.look.serial > during.last_change)
        ]
        if not draws:
            continue
        has_states = score.look is not None and (numbers.saw_environment or not score.look.is_index)
        found = _by_input(rows, draws, scores) if has_states else _by_tokens(rows, draws, scores)
        paired = [(row, sources) for row, sources in zip(rows, found) if sources]
        if paired:
            scored = np.array([scores[row.value].log_probs[row.place] for row, _ in paired])
            # Where a state or a completion repeats, the draw that fits best speaks for the code.
            best = [
                min(sources, key=lambda s: abs(_log_prob(s) - own))
                for (_, sources), own in zip(paired, scored)
            ]
            drawn = np.array([draw.log_probs[index] for draw, index in best])
            yield Pairs([row for row, _ in paired], score, best, scored, drawn, has_states)


def _by_input(rows: Term, draws: list[Actions], scores: dict[Value, Actions]) -> list[list[Source]]:
    """The same input to the network and the same action, or any action if that is continuous."""
    known: dict[bytes, list[Source]] = defaultdict(list)
    for draw in draws:
        for index, given in enumerate([] if draw.look is None else draw.look.rows):
            known[given.tobytes() + draw.actions[index].tobytes()].append((draw, index))
            if not draw.choices:
                known[given.tobytes()].append((draw, index))
    for sources in known.values():
        sources.sort(key=_log_prob)
    found = []
    for row in rows:
        assert row.action is not None
        key = b"" if row.look is None else row.look.rows[row.index].tobytes()
        sources = known.get(key + row.action.tobytes()) or known.get(key, [])
        place = bisect(sources, scores[row.value].log_probs[row.place], key=_log_prob)
        nearest = sources[max(0, place - 1) : place + 1]
        found.append([s for s in nearest if s[0].actions.shape[1] == len(row.action)])
    return found


def _log_prob(source: Source) -> float:
    return source[0].log_probs[source[1]]


def _by_tokens(
    rows: Term, draws: list[Actions], scores: dict[Value, Actions]
) -> list[list[Source]]:
    """A model that writes draws a column of tokens at a time, and scores them row by row."""
    if any(draw.look is not None and not draw.look.is_index for draw in draws):
        return []
    by_size: dict[int, list[Actions]] = defaultdict(list)
    for draw in draws:
        by_size[len(draw.actions)].append(draw)
    texts = [
        [(draw, row) for draw in columns]
        for size, columns in by_size.items()
        for row in range(size)
    ]
    values = list(dict.fromkeys(row.value for row in rows))
    tokens = np.concatenate([scores[value].actions[:, 0] for value in values]).tolist()
    starts = dict(zip(values, np.cumsum([0, *(len(scores[value].actions) for value in values)])))
    places = [starts[row.value] + row.place for row in rows]

    def token(source: Source) -> float:
        return float(source[0].actions[source[1], 0])

    for order in (
        [s for text in texts for s in text],
        [(d, i) for d in draws for i in range(len(d.actions))],
    ):
        drawn = list(map(token, order))
        if drawn == tokens and len(set(tokens)) > 1:
            return [[order[place]] for place in places]
        if drawn == [tokens[place] for place in places] and len(set(drawn)) > 1:  # prompts masked
            return [[source] for source in order]
    stretches: dict[tuple, list[list[Source]]] = defaultdict(list)
    for text in texts:
        written = list(map(token, text))
        for start in range(len(text) - CONTEXT + 1):
            stretches[tuple(written[start : start + CONTEXT])].append(text[start : start + CONTEXT])

    def look_up(tokens: list[float]) -> list[list[Source]]:
        return [
            [
                stretch[back]
                for back in range(min(CONTEXT, place + 1))
                for stretch in stretches.get(tuple(tokens[place - back :][:CONTEXT]), ())
            ]
            for place in places
        ]

    found, by_chance = (
        look_up(tokens),
        look_up(np.random.default_rng(0).permutation(tokens).tolist()),
    )
    is_their_text = (
        np.mean(list(map(bool, found))) > 0.9 and np.mean(list(map(bool, by_chance))) < 0.7
    )
    return found if is_their_text else []
