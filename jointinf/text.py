"""A string variable that carries its own rules."""

import pickle
import re
import uuid
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

from jointinf.automata.checks import Check
from jointinf.automata.language import MAX_LENGTH, Definition, Language, language
from jointinf.errors import TooLargeError
from jointinf.model.spelling import Spelling

PRINTABLE = "".join(map(chr, range(32, 127)))


class Text:
    r"""A string that matches a pattern. Its scores are `Frames`, or a dict from strings to probabilities.

    Args:
        pattern: A regular expression for the whole string.
        name: What results and errors call it.
        max_length: The most characters. `chars`, `length` and `number()` need it if the pattern sets no bound.
        alphabet: The characters that `.`, `\w` and negated classes stand for. Printable ASCII by default.
        ignore: Labels that may be printed and count as the blank, unless the pattern names them.
        aliases: The character that a label counts as.
        check: Strings for which this is false are not allowed. It must not raise: python-stdnum's `is_valid` fits.

    Example:
        >>> plate = Text(r"[A-Z]{2}\d{3}", name="plate", ignore=" -")
        >>> plate.allows("AB-123"), plate.allows("AB-12")
        (True, False)
    """

    def __init__(
        self,
        pattern: str | re.Pattern[str],
        *,
        name: str,
        max_length: int | None = None,
        alphabet: Iterable[str] | None = None,
        ignore: Iterable[str] = " ",
        aliases: Mapping[str, str] | None = None,
        check: Callable[[str], object] | None = None,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise ValueError(f"A text's name must be a string that is not empty, not {name!r}.")
        if check is not None and not callable(check):
            raise TypeError(f"check must be a function from a string to True or False, not {check!r}.")
        if max_length is not None and (max_length != int(max_length) or max_length < 1):
            raise ValueError(f"max_length must be a positive integer, not {max_length!r}.")
        if max_length is not None and max_length > MAX_LENGTH:
            raise TooLargeError(f"max_length may be at most {MAX_LENGTH:,}, not {max_length:,}.")
        for label, to in (aliases or {}).items():
            if not (isinstance(label, str) and label and isinstance(to, str) and len(to) <= 1):
                raise ValueError(
                    f"aliases maps a label to one character, or to '' for the blank, not {label!r} to {to!r}."
                )
        self.name, self.pattern, self.check = name, pattern, check
        checks, misprint = self._built_in()
        self._definition = Definition(
            pattern,
            None if max_length is None else int(max_length),
            PRINTABLE if alphabet is None else "".join(alphabet),
            frozenset(ignore or ()) - {""},
            tuple((aliases or {}).items()),
            checks,
            misprint,
        )
        # A copy that comes back from a worker is the same text; another of the same name is not.
        self._identity = uuid.uuid4().int
        self.max_length: int | None = self.language.most

    def _built_in(self) -> tuple[tuple[Check, ...], float]:
        """The checks that the search follows, and the chance that the printed text fails them."""
        return (), 0.0

    @cached_property
    def language(self) -> Language:
        return language(self._definition)

    @cached_property
    def spelling(self) -> Spelling:
        return Spelling(self)

    @property
    def chars(self) -> Any:
        """A CPMpy array of `max_length` code points, as `ord` gives them, and 0 past the end."""
        return self.spelling.chars

    @property
    def length(self) -> Any:
        """The number of characters, as a CPMpy variable."""
        return self.spelling.length

    def number(self) -> Any:
        """The integer that the digits spell, as a CPMpy variable: "12.50" is 1250.

        It is negative if the string starts or ends with "-", and 0 if there are no digits.

        Raises:
            TooLargeError: If a match may have more than 18 digits.
        """
        return self.spelling.number

    def allows(self, string: str) -> bool:
        """Whether a string, as printed, matches the pattern and passes the checks."""
        return self.unmet(self.language.normalised(string)) is None

    def unmet(self, value: str) -> str | None:
        """The rule that a string breaks, in words, or None. It is taken as a value: no alias is replaced in it."""
        if not self.language.matches(value):
            return f"{self.name} matches its pattern"
        if not self.language.passes(value) or (self.check is not None and not self.check(value)):
            return f"{self.name} passes its check"
        return None

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            raise TypeError(f"To fix {self.name} to a string, pass given={{text: {other!r}}}.")
        return isinstance(other, Text) and self._identity == other._identity

    def __getstate__(self) -> dict[str, Any]:
        state = {key: value for key, value in vars(self).items() if key != "language"}
        if self.check is not None:
            import cloudpickle  # type: ignore[import-untyped]

            # A check is often a lambda, which pickle refuses.
            state["check"] = cloudpickle.dumps(self.check)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, check=state["check"] and pickle.loads(state["check"]))

    def __repr__(self) -> str:
        return self.name
