"""Sums of money."""

from jointinf.fields.field import Field
from jointinf.model.spelling import MAX_DIGITS
from jointinf.text import Text


def amount(
    *, decimals: int = 2, digits: int = 7, signed: bool = True, thousands: str = "", name: str = "amount"
) -> Text:
    """A number with a fixed count of decimals, so that `number()` is in cents. A comma counts as the point.

    Spaces and the signs $, €, £ and ¥ may be printed. The value has neither, and `Decimal` reads it unless it ends
    in a minus; `number()` has the sign either way.

    Args:
        decimals: How many digits follow the point. With 0 there is no point.
        digits: The most digits before it.
        signed: Whether it may have a minus, in front or behind.
        thousands: A separator that may be printed between the digits, such as "," or ".". It is not the point.
        name: What results and errors call it.
    """
    if decimals not in range(MAX_DIGITS) or digits not in range(1, MAX_DIGITS - decimals + 1):
        raise ValueError(
            f"An amount has 1 to {MAX_DIGITS} digits, decimals included, not {digits} and {decimals} decimals."
        )
    if len(thousands) > 1 or thousands.isalnum() or thousands == "-":
        raise ValueError(f"thousands must be one separator, such as ',', '.' or \"'\", not {thousands!r}.")
    pattern = rf"\d{{1,{digits}}}" + rf"\.\d{{{decimals}}}" * bool(decimals)
    if signed:
        # Tills print a refund as "12.50-". Were that not allowed, the best allowed string would have the wrong sign.
        pattern = f"-{pattern}|{pattern}-?"
    aliases = {",": ".", "\u2212": "-"} | dict.fromkeys(thousands, "")
    return Field(pattern, name, ignore=" $€£¥", aliases=aliases)
