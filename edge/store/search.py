"""The form in which exams are searched, whatever the separators, letter case and accents."""

import unicodedata

_UNACCENTED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i"})
_MAX_WORDS = 8


def folded(text: str) -> str:
    """Keeps only letters and digits, so that 王^小明 and O'Neil are found as they are typed."""
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_UNACCENTED)
    return "".join(letter for letter in letters if letter.isalnum())


def search_words(query: str) -> list[str]:
    """Each must occur. A query with no letter or digit matches nothing."""
    words = query.translate(str.maketrans(",;^", "   ")).split()[:_MAX_WORDS]
    return [word for word in map(folded, words) if word] or words
