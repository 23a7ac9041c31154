"""The sizes past which jointinf refuses a model. docs/limits.md states them for users."""

MAX_BOUND = 2**62 - 1
"""Largest magnitude of a variable's bound: answers are 64-bit integers."""

MAX_SCORED_DOMAIN = 100_000
"""Most values of one scored variable."""

MAX_SLOTS = 5_000_000
"""Most values of all scored variables together."""

MAX_DEPTH = 2_000
"""Deepest nesting of one expression."""

MAX_CONSTRAINT_PARTS = 250_000
"""Most simple constraints that one of the user's constraints may break into."""

MAX_CLAUSES = 5_000_000
"""Most clauses in a Boolean encoding."""
