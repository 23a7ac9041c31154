"""Estimate how large a model's encodings are, without making any."""

import math
from dataclasses import replace
from typing import NamedTuple

from jointinf.model import natives
from jointinf.model.form import AllDifferent, Automaton, Clause, Linear, Native, Product, Rules, Table
from jointinf.sat.cnf import DIAGRAM_EDGES
from jointinf.sat.encoder import PAIRS

PER_EDGE = 3
"""Clauses for an edge of a diagram."""

PER_PART = 40
"""Clauses for a simple constraint of a global one."""

PER_BIT = 14
"""Clauses for a bit that goes into an adder."""


class Size(NamedTuple):
    """Rough counts, each within a small factor."""

    literals: int
    """The values of the listed variables."""
    clauses: int
    """Those that every encoding has."""
    terms: int
    """The weighted literals of the sums that are no counts."""
    sums: int
    """The clauses for those sums, where they cannot be kept whole."""
    arithmetic: int
    """The clauses for remainders, products and global constraints, which only CP-SAT takes whole."""


def size_of(rules: Rules) -> Size:
    sizes, listed = rules.sizes, rules.listed
    literals = sum([size if size > 2 else 1 for size, own in zip(sizes, listed, strict=True) if own])
    clauses, terms, sums = len(sizes), 0, 0
    arithmetic = 0
    for constraint in rules.constraints:
        match constraint:
            case Clause():
                clauses += 1 + sum(
                    [n // 4 for v, mask in constraint.literals if (n := mask.bit_count()) < sizes[v] - 1]
                )
            case Linear():
                simple, weighted, spelt = _sum(rules, constraint)
                clauses, terms = clauses + simple, terms + weighted
                arithmetic, sums = (arithmetic + spelt, sums) if constraint.modulus else (arithmetic, sums + spelt)
            case Table() if len(constraint.scope) == 2:
                clauses += sum([sizes[v] for v in constraint.scope]) + len(constraint.rows) // 8
            case Table():
                clauses += PER_EDGE * len(constraint.rows) * (len(constraint.scope) - 1)
            case Automaton():
                clauses += PER_EDGE * len(constraint.transitions) * len(constraint.scope) // 2
            case AllDifferent() if all(listed[v] for v in constraint.scope):
                clauses += sum([sizes[v] for v in constraint.scope]) // 3
            case AllDifferent():
                arithmetic += PER_BIT * len(constraint.scope) * sum(sizes[v].bit_length() for v in constraint.scope)
            case Product():
                arithmetic += PER_BIT * math.prod(sizes[v].bit_length() for v in constraint.scope[:2])
            case Native(kind="distinct" | "inverse"):
                clauses += sum([sizes[v] for v in constraint.scope]) // (3 if constraint.kind == "distinct" else 1)
            case Native():
                arithmetic += PER_PART * natives.parts(replace(rules, constraints=(constraint,)))
                terms += sum([sizes[v] for v in constraint.scope if listed[v]])
    return Size(literals, clauses, terms, sums, arithmetic)


def clauses_of(rules: Rules, linear: Linear) -> int:
    """The clauses for a sum that is no count."""
    return _sum(rules, linear)[2]


def _sum(rules: Rules, linear: Linear) -> tuple[int, int, int]:
    """A sum's share of `clauses`; of `terms`; and of `sums` or `arithmetic`."""
    sizes = [rules.sizes[v] for v, _ in linear.terms]
    if all(rules.listed[v] for v, _ in linear.terms):
        if len(sizes) == 2 and sizes[0] * sizes[1] <= PAIRS:
            return 2 * sum(sizes), 0, 0
        # For each term, how many amounts it can add, and the distance between the least and the most.
        kinds = [size if isinstance(w, int) else len(set(w)) for size, (_, w) in zip(sizes, linear.terms, strict=True)]
        spans = [high - low for low, high in [rules.span((term,)) for term in linear.terms]]
        if max(kinds) <= 2 and len(set(spans)) == 1 and not linear.modulus and not linear.negated:
            return 1 + len(sizes) * (min(len(sizes), 16) if linear.unless else 1) // 2, 0, 0
        width, edges, behind, ahead = 1, 0, 0, sum(spans)
        for span, n in sorted(zip(spans, kinds, strict=True)):
            edges, behind, ahead = edges + width * n, behind + span, ahead - span
            width = min(width * n, linear.modulus or min(behind, ahead, linear.high - linear.low + ahead) + 1)
        if edges <= 2 * DIAGRAM_EDGES:
            return 0, sum(sizes), PER_EDGE * edges // 2
    # A listed variable is first spelt in binary, by a gate over half its values for each bit.
    bits = [(size - 1).bit_length() for size in sizes]
    spelling = sum(
        [n * size // 2 for n, size, (v, _) in zip(bits, sizes, linear.terms, strict=True) if rules.listed[v]]
    )
    heavy = sum(
        [n * (abs(w).bit_count() if isinstance(w, int) else 2) for n, (_, w) in zip(bits, linear.terms, strict=True)]
    )
    weighted = sum([size if rules.listed[v] else n for n, size, (v, _) in zip(bits, sizes, linear.terms, strict=True)])
    return 0, weighted, spelling + PER_BIT * heavy
