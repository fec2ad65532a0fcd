"""A site's own phrases, each with its meaning in words that the rules know."""

import re
import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sonoeye_runtime.clinic_reports.normalise import normalise
from sonoeye_runtime.clinic_reports.sections import sentences
from sonoeye_runtime.clinic_reports.tokens import Kind, tokenise
from sonoeye_runtime.errors import WrongCallError

FILE_NAME = "phrases.toml"


@dataclass(frozen=True)
class SitePhrases:
    meanings: tuple[tuple[str, str], ...] = ()

    @classmethod
    def load(cls, path: Path | None) -> "SitePhrases":
        if path is None:
            return cls()
        try:
            table = tomllib.loads(path.read_text("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise WrongCallError(
                f'{path} needs UTF-8 lines of "phrase" = "meaning": {error}'
            ) from None
        for phrase, meaning in table.items():
            if not isinstance(meaning, str) or not phrase.strip():
                raise WrongCallError(f'{path}: write \'{phrase}\' as "phrase" = "meaning"')
            texts = (sentence.text for sentence in sentences(normalise(f"{meaning}:")))
            for token in (token for text in texts for token in tokenise(text)):
                if token.kind is Kind.UNKNOWN:
                    raise WrongCallError(
                        f"{path}: the rules do not know '{token.name}', given for '{phrase}'"
                    )
        return cls(tuple(sorted(table.items(), key=lambda entry: -len(entry[0]))))

    @classmethod
    def beside(cls, sheet: Path) -> "SitePhrases":
        """Reads the phrases.toml in a sheet's folder, if there is one."""
        path = (sheet if sheet.is_dir() else sheet.parent) / FILE_NAME
        return cls.load(path if path.is_file() else None)

    def translate(self, text: str) -> str:
        """Takes and returns normalised text."""
        if not self.meanings:
            return text
        return self._pattern.sub(lambda match: self._meaning(match.lastindex or 0), text)

    def _meaning(self, group: int) -> str:
        return normalise(self.meanings[group - 1][1]).replace("_", " ")

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        def whole_words(phrase: str) -> str:
            words = r"[\s-]+".join(map(re.escape, re.split(r"[\s-]+", phrase)))
            letter = r"[^\W\d一-鿿]"
            start = f"(?<!{letter})" if re.match(letter, phrase) else ""
            return f"({start}{words}{f'(?!{letter})' if re.match(letter, phrase[-1]) else ''})"

        return re.compile("|".join(whole_words(normalise(p).strip()) for p, _ in self.meanings))


NO_PHRASES = SitePhrases()
