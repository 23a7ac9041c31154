"""Ready rules. Each returns a plain CPMpy expression, which works on every backend and in CPMpy itself."""

from jointinf.rules.digits import iban, luhn, number
from jointinf.rules.sequences import contiguous, pattern
from jointinf.rules.tagging import bio
from jointinf.rules.trees import hierarchy

__all__ = ["bio", "contiguous", "hierarchy", "iban", "luhn", "number", "pattern"]
