"""A sentence's phrases: what lies between its commas and conjunctions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from sonoeye_runtime.clinic_reports.tokens import CUES, Kind, Token


class Stance(StrEnum):
    """Most are the names of cues in grammar.toml."""

    AFFIRMED = "affirmed"
    DENIED = "denied"
    DOUBTED = "doubted"
    """The writer is not sure."""
    AMBIGUOUS = "ambiguous"
    """The grammar allows two readings."""
    ASIDE = "aside"
    REQUEST = "request"
    PAST = "past"
    OPERATED = "operated"
    GONE = "gone"


OPEN = (Stance.DOUBTED, Stance.AMBIGUOUS)
CURRENT = (Stance.AFFIRMED, *OPEN)
OVER = (Stance.PAST, Stance.OPERATED, Stance.GONE)
PENDING, PERSISTS, STEADY = STILL = "pending", "persists", "steady"
"""The cues that keep a finding in the present."""


@dataclass
class Phrase:
    join: str
    """The kind of the one before it."""
    tokens: list[Token] = field(default_factory=list)
    stances: list[Stance] = field(default_factory=list)
    """One for each token."""

    def held(self, *stances: Stance) -> list[Token]:
        pairs = zip(self.tokens, self.stances, strict=True)
        return [token for token, stance in pairs if stance in stances]

    def names(self, kind: Kind, *stances: Stance) -> set[str]:
        """Of any stance, if none is given."""
        tokens = self.held(*stances) if stances else self.tokens
        return {token.name for token in tokens if token.kind is kind}

    def has(self, *kinds: Kind) -> bool:
        return any(token.kind in kinds for token in self.tokens)

    def has_word(self, *names: str) -> bool:
        return any(token.is_word(*names) for token in self.tokens)

    def has_abnormal(self, *stances: Stance) -> bool:
        return bool(self.names(Kind.FINDING, *stances) or self.names(Kind.SIGN, *stances))

    def has_healthy(self, *stances: Stance) -> bool:
        return any(token.is_healthy for token in (self.held(*stances) if stances else self.tokens))

    @property
    def has_subject(self) -> bool:
        return any(token.is_subject for token in self.tokens)

    @property
    def is_described(self) -> bool:
        return self.has(Kind.GRADE) or self.has_word("modifier")

    @property
    def stands_alone(self) -> bool:
        """Has a verb or a cue of its own, and so is no mere item of a list."""
        return self.has_healthy() or self.has(*CUES) or self.has_word("verb", "shows", "link")


def split_phrases(tokens: Sequence[Token]) -> Iterator[Phrase]:
    """Cuts at each join, and between two eyes where no join parts them."""
    phrase = Phrase("but")
    for token in tokens:
        sides = phrase.names(Kind.SIDE)
        if token.kind is Kind.JOIN:
            if any(earlier.kind is not Kind.JOIN for earlier in phrase.tokens):
                yield phrase
                phrase = Phrase(token.name)
            elif token.name != "comma" and phrase.join != "but":  # ", or"
                phrase.join = token.name
        elif token.kind is Kind.SIDE and sides and token.name not in sides:
            side = [earlier.kind for earlier in phrase.tokens].index(Kind.SIDE)
            trails = any(earlier.is_subject for earlier in phrase.tokens[:side])
            cut = side + 1 if trails else len(phrase.tokens)
            yield Phrase(phrase.join, phrase.tokens[:cut])
            phrase = Phrase("but", phrase.tokens[cut:])
        phrase.tokens.append(token)
    yield phrase
