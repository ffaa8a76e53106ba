"""How text stands in a cell, so that the recorder writes what the reader reads.

As in a spreadsheet, an apostrophe before a cell says that it is text and nothing else: `'007`,
`'on`, `'=A1`. What would not survive even so, such as a line break, follows it as a JSON string.
"""

import json
import re
import unicodedata

from qmodel.files import FORMULA, text_cell
from qmodel.trace import names

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N")
"""No value, in any column."""
NO_NUMBER = (
    *dict.fromkeys(word.lower() for word in MISSING),
    *("none", "nil", "-", "--", "---", "–", "—", "?", ".", "∞", "-∞", "1.#inf", "-1.#inf"),
    *("1.#qnan", "-1.#ind", "-nan(ind)", "#nv", "#div/0!", "#value!", "#num!", "#ref!"),
)
"""No value among numbers, in any letter case. Among words, `none` is a word like any other."""
TRUE = ("true", "on", "yes", "wahr", "vrai")
FALSE = ("false", "off", "no", "falsch", "faux")

_NUMERIC = re.compile(r"[-+−]?(?:[.,]?\d|(?:inf|infinity|nan)$)|[a-z]{3,9}\.? \d\d?,? \d{4}")


def tidy(cell: str) -> str:
    """The text without the differences that nobody sees."""
    return unicodedata.normalize("NFC", cell.replace("\xa0", " ").strip().lstrip("\ufeff"))


def is_number(text: str) -> bool:
    """Whether it begins like a number, a date or a time of day."""
    return bool(_NUMERIC.match(text.lower()))


def is_word(text: str) -> bool:
    """Whether it could not stand in a column of numbers."""
    return not is_number(text) and text.lower().replace("−", "-") not in NO_NUMBER + TRUE + FALSE


def is_marked(text: str) -> bool:
    """Whether an apostrophe marks it as text. One in 'quotes' is not marked."""
    return text.startswith("'") and not text.endswith("'")


def unmarked(text: str) -> str:
    """The text that a tidy cell stands for."""
    if not is_marked(text):
        return text
    try:
        return str(json.loads(text[1:])) if text.startswith("'\"") else text[1:]
    except ValueError:
        return text[1:]


def spell(text: str, mark: bool = False) -> str:
    """The CSV cell, on one line, that is read as exactly this text."""
    if not text.isprintable() or text != tidy(text) or text[:1] in "'\"" or text.endswith("'"):
        return text_cell("'" + json.dumps(text))
    mark = mark or not is_word(text) or text.startswith(FORMULA)
    return text_cell("'" + text if mark else text)


def spell_name(name: str) -> str:
    """The heading of a column that is read as a variable of exactly this name."""
    suggestive = names.mentions_time(name) or names.names_row_number(name)
    changed = name.lower() in (*names.ROLES, names.EPISODE_END) or names.split_unit(name)[0] != name
    return spell(name, mark=suggestive or changed or name.startswith("#"))
