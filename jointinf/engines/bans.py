"""Constraints on one variable alone, which a route can take as forbidden slots."""

import numpy as np

from jointinf.model.form import Clause, Constraint, Rules, offsets
from jointinf.runtime.arrays import Bools


def is_ban(constraint: Constraint) -> bool:
    return isinstance(constraint, Clause) and len(constraint.literals) == 1


def unbanned(rules: Rules) -> Bools:
    """For each slot, whether no ban rules it out. All variables must be scorable."""
    allowed = np.ones(rules.n_slots, dtype=bool)
    for clause in rules.constraints:
        if isinstance(clause, Clause) and is_ban(clause):
            ((variable, mask),) = clause.literals
            allowed[rules.starts[variable] + np.array(offsets(mask ^ (1 << rules.sizes[variable]) - 1))] = False
    return allowed
