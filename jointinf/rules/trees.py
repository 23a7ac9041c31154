"""Rules over a hierarchy of labels."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

import cpmpy as cp
import pandas as pd

from jointinf.model.private import Variable
from jointinf.rules.operands import row


def hierarchy(nodes: Any, parent: Iterable[Any] | Mapping[Any, Any], *, single_path: bool) -> Any:
    """A label holds only if all its parents do. Leaves may lie at any depth, and there may be several roots.

    Args:
        nodes: One Boolean variable for each label, in a row, or in a dict or Series by label.
        parent: For each label its parent, or a list of its parents; -1 or None for a root. Or a dict from
            child to the same, which may leave out the roots. A label is given by its variable or that one's
            name, and by its position in a row or its key in a dict.
        single_path: Whether exactly one leaf holds, with all that lies above it and nothing else. In a tree
            that is one path.
    """
    keys, nodes = zip(*nodes.items(), strict=True) if _is_keyed(nodes) and len(nodes) else ((), nodes)
    members = row(nodes, "hierarchy")
    if not all(node in (0, 1) if isinstance(node, int) else node.get_bounds() == (0, 1) for node in members):
        raise TypeError("hierarchy takes Boolean variables, one for each label.")
    parents = _parents(parent, list(keys or range(len(members))), members)
    children: dict[int, list[Any]] = {}
    for node, above in enumerate(parents):
        for at in above:
            children.setdefault(at, []).append(members[node])
    if single_path and max(map(len, parents)) <= 1:
        roots = [node for node, above in zip(members, parents, strict=True) if not above]
        return cp.all([cp.sum(roots) == 1, *[cp.sum(below) == members[at] for at, below in children.items()]])
    rules = [child <= members[at] for at, below in children.items() for child in below]
    if single_path:
        rules += [cp.sum(below) >= members[at] for at, below in children.items()]
        rules.append(cp.sum([node for at, node in enumerate(members) if at not in children]) == 1)
    return cp.all(rules)


def _parents(parent: Any, keys: list[Any], members: list[Any]) -> list[list[int]]:
    """The positions of each node's parents."""
    known = {node.name: at for at, node in enumerate(members) if isinstance(node, Variable)}
    known |= {key: at for at, key in enumerate(keys)}

    def position(node: Any, where: str) -> int:
        if (key := node.name if isinstance(node, Variable) else node) not in known:
            raise ValueError(
                f"{where} is {node!r}, which is none of the nodes {keys[0]!r}..{keys[-1]!r}, nor one's variable or "
                "name. A root's parent is -1 or None. To use labels of your own, pass nodes as {label: variable}."
            )
        return known[key]

    if _is_keyed(parent):
        entries = [(position(child, "A key of parent"), above) for child, above in parent.items()]
    elif len(entries := list(enumerate(_plain(parent)))) != len(keys):
        raise ValueError(f"There are {len(keys)} nodes, but parent has {len(entries)} entries.")
    parents: dict[int, list[int]] = {node: [] for node in range(len(keys))}
    for node, above in entries:
        above = _plain(above)
        for one in above if pd.api.types.is_list_like(above) and not isinstance(above, Variable) else [above]:
            if isinstance(one, Variable) or not (pd.isna(one) or (one == -1 and -1 not in known)):
                parents[node].append(position(one, f"parent[{keys[node]!r}]"))
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        raise ValueError(f"parent has a cycle, through the nodes {[keys[at] for at in error.args[1]]}.") from None
    return [sorted(set(above)) for above in parents.values()]


def _is_keyed(data: Any) -> bool:
    """A Series that is numbered afresh says no more than a list does."""
    return isinstance(data, Mapping) or (isinstance(data, pd.Series) and list(data.index) != [*range(len(data))])


def _plain(data: Any) -> Any:
    """Arrays and tensors as lists and numbers, with None for what is masked."""
    return data.tolist() if hasattr(data, "tolist") else data
