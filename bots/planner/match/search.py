"""The state of one task's search of one output: which of its words a number has, and what was assumed on the way."""

from bots.planner.catalogue.files import file_words
from bots.planner.catalogue.reading import Reading
from bots.planner.catalogue.series import Series
from bots.planner.fields import TriedCommand, unexplained_words
from bots.planner.terms import COUNTERS, Terms, mentioned, names_in, terms


class Search:
    def __init__(self, run: TriedCommand) -> None:
        self.run, self.wanted, self.catalogue = run, run.wanted, run.catalogue
        self.asked: Terms = (
            *self.wanted.names,
            *self.wanted.dataset,
            *(word for word in self.wanted.words if word[0] == "@"),
        )
        self.hinted: Terms = names_in(terms(self.wanted.task.settings))
        self.assumed: list[str] = []
        self.unsure = False
        """A step of the search would have needed lines of a long log that are not catalogued."""
        self.guessed: set[Reading] = set()
        """Closing lines that may repeat such a line."""
        self.unnamed = False
        """No number is labelled with the quantity, so the code has to say what they are."""

    def mentions(self, reading: Reading, shortened: bool = False, own: bool = False) -> frozenset[str]:
        asked = (*self.asked, *self.hinted)
        # A file that is named after the command's settings is no more about them than the rest of its output.
        given = set(file_words(reading.file)).intersection(self.run.candidate.said)
        outer = tuple(word for word in reading.outer if word not in given)
        parts = (reading.label,) if own else (reading.label, reading.near, outer)
        found = frozenset().union(
            *(mentioned(self.wanted.words + self.hinted, part, shortened) for part in parts)
        ) & set(asked)
        settings = {name: number for name, number in reading.settings.items() if name not in COUNTERS and name != "#"}
        pairs = {word for name, number in settings.items() if number in asked for word in (name, number)}
        return found | (pairs & set(asked))

    def unexplained(self, series: Series, near: bool = False) -> list[str]:
        words = series.last.near if near else series.last.label
        return [
            word
            for word in unexplained_words(words, self.wanted, self.run)
            if word not in series.last.settings.values() or not near and series.kind == "single"
        ]

    def agree(self, one: Reading, other: Reading) -> bool:
        """Whether they are one number, printed to different precision or as a percentage."""
        texts = [self.catalogue.value(each) for each in (one, other)]
        if not texts[0] or not texts[1]:
            return False
        steps = [10 ** -len(text.partition(".")[2]) if "e" not in text.lower() else 0 for text in texts if text]
        first, second = float(texts[0]), float(texts[1])
        return any(
            abs(first * a - second * b) <= max(steps[0] * a, steps[1] * b) / 2 * 1.001
            for a, b in ((1, 1), (100, 1), (1, 100))
        )
