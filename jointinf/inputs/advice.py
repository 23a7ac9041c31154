"""The errors for scores that do not fit their variables, with advice that is safe to follow."""

from collections.abc import Sequence
from typing import Any

from jointinf.labels import Labels

ONE_WIDTH = (
    "For variables with different domains, fill each row up with zeros (logits with -inf) so that a column is the "
    "same value in all rows, and name those values: Scores(..., values=[...])."
)


def wrong_width(variable: Any, labels: Labels | None, width: int) -> ValueError:
    """For rows with more or fewer columns than the domain has values."""
    low, high, size = variable.lb, variable.ub, variable.ub - variable.lb + 1
    domain = f"*range({low}, {high + 1})" if low else f"*range({size})"
    if labels is not None:
        advice = f"Name all {width} columns in their order: Scores(..., values=[...]), with a label for each."
    elif width == high + 1 and low > 0:
        advice = f"If column j is the value j, say so: Scores(..., values=range({width}))."
    elif width == size + 1:
        advice = (
            "Say which column is spare by giving it a value outside the domain: "
            f"Scores(..., values=[{low - 1}, {domain}]) if it is the first, or "
            f"Scores(..., values=[{domain}, {low - 1}]) if it is the last."
        )
    else:
        advice = f"Give the value of each of the {width} columns: Scores(..., values=[...])."
    if width > size:
        advice += (
            " If the rows are CTC frames with a blank, and not one for each variable, "
            "score a ji.Text with ji.Frames(probs, labels=..., blank=0)."
        )
    else:
        advice += " A value with no column is then impossible."
    return ValueError(f"{variable.name} has {size} values ({low}..{high}) but its row has {width} columns. {advice}")


def wrong_shape(members: Sequence[Any], shape: tuple[int, ...], found: tuple[int, ...], batched: bool) -> ValueError:
    """For scores that have not one row for each variable."""
    expected = ", ".join(["items"] * batched + [str(axis) for axis in shape] + ["columns"])
    item = found[batched:]
    if not batched and len(found) == len(shape) + 2 and found[1:-1] == shape:
        advice = "For several items use solve_batch, posterior_batch or confidence_batch; for one, drop the first axis."
    elif batched and found[:-1] == shape:
        advice = "Give them a leading item axis, also for a single item."
    elif is_table(members, item):
        advice = f"Give each variable one row. {_factor(members)}"
    else:
        advice = "Give each variable one row, with its values along the last axis, or list only those that have one."
    return ValueError(
        f"{members[0].name} is among variables of shape {shape}, so their scores need the shape "
        f"({expected}), but they have {found}. {advice}"
    )


def is_table(members: Sequence[Any], shape: tuple[int, ...]) -> bool:
    """Whether scores have an axis for each variable, as a table of their combinations has."""
    return 1 < len(members) == len(shape) and shape == tuple(member.ub - member.lb + 1 for member in members)


def table_for_rows(members: Sequence[Any]) -> ValueError:
    """For a tuple of variables as a key, with what may be a table of their combinations."""
    names = ", ".join(member.name for member in members)
    return ValueError(
        f"The scores under the key ({names}) have the shape of a table of their combinations. {_factor(members)} "
        f"For one row each, use the pair form: ([{names}], rows)."
    )


def _factor(members: Sequence[Any]) -> str:
    names = ", ".join(member.name for member in members)
    return f"A table of joint scores is a factor: factors=[ji.Factor(({names}), np.log(table))]."
