"""Reads "not" by what follows it: "not seen", "not attached", "not resolved", "not mobile"."""

from collections.abc import Sequence

from sonoeye_runtime.clinic_reports.phrase import OVER, PENDING, Stance
from sonoeye_runtime.clinic_reports.tokens import Kind, Token


def resolve_not(sentence: Sequence[Token]) -> list[Token]:
    """Turns each "not" into a cue, or folds it into the word that it reverses."""
    tokens = list(sentence)
    for index, token in enumerate(tokens):
        if not token.is_word("not") and (token.kind, token.name) != (Kind.BEFORE, Stance.DENIED):
            continue
        at = next((i for i in range(index + 1, len(tokens)) if _is_telling(tokens[i])), index)
        if opposite := _opposite(tokens[at]):
            tokens[index], tokens[at] = token.read_as(Kind.FILLER), opposite
        elif token.is_word("not"):
            rest = [later for later in tokens[index + 1 :] if later.kind is not Kind.FILLER]
            tokens[index] = _cue(token, rest[0] if rest else None)
    return tokens


def _is_telling(token: Token) -> bool:
    return token.kind not in (Kind.FILLER, Kind.GRADE) and not token.is_word("modifier")


def _opposite(token: Token) -> Token | None:
    if token.is_healthy and token.name == "attached":
        return token.read_as(Kind.CONDITION, "separation")
    if token.is_healthy:
        return token.read_as(Kind.CONDITION, "unhealthy")
    if token.kind is Kind.EITHER and token.name in OVER:
        return token.read_as(Kind.EITHER, PENDING)
    return None


def _cue(token: Token, following: Token | None) -> Token:
    if following is None:
        return token.read_as(Kind.EITHER, Stance.DENIED)
    if following.kind is Kind.UNKNOWN:
        return token.read_as(Kind.EITHER, Stance.DOUBTED)
    if following.is_subject or following.is_word("verb", "shows", "link"):
        return token.read_as(Kind.BEFORE, Stance.DENIED)
    return token.read_as(Kind.FILLER)
