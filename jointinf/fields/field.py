"""What all ready texts share: upper case, checks that the search follows, and the chance of a misprint."""

from collections.abc import Mapping
from string import ascii_lowercase

from jointinf.automata.checks import Check
from jointinf.text import Text

_UPPER = {letter: letter.upper() for letter in ascii_lowercase}


class Field(Text):
    """A text with built-in checks."""

    def __init__(
        self,
        pattern: str,
        name: str,
        *checks: Check,
        misprint: float = 0.0,
        ignore: str = " ",
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        # Up to a half, a string that fails is never likelier than one that passes; the search's bounds rest on that.
        if not 0 <= misprint <= 0.5:
            raise ValueError(f"misprint is the chance that the printed text fails its check, 0 to 0.5, not {misprint}.")
        self._checks = checks, float(misprint)
        super().__init__(pattern, name=name, ignore=ignore, aliases={**_UPPER, **(aliases or {})})

    def _built_in(self) -> tuple[tuple[Check, ...], float]:
        return self._checks
