"""Ready texts. Each checks a layout and its check digits, and no national rule, and reads lower case as upper."""

from jointinf.fields.amounts import amount
from jointinf.fields.codes import card_number, container, ean13, iban, isbn, vin
from jointinf.fields.dates import date
from jointinf.fields.travel import mrz

__all__ = ["amount", "card_number", "container", "date", "ean13", "iban", "isbn", "mrz", "vin"]
