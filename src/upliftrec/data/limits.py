"""The largest inputs that are accepted. Each sits well above real use."""

from upliftrec.errors import InputError

MAX_ROWS = 2_000_000_000
"""Rows of one table on one machine. Row numbers are 32-bit."""
MAX_CATEGORIES = 100_000
MAX_LABELS_PER_ITEM = 1_000
"""Categories of one item, or values of one of its features."""
MAX_LABEL_LENGTH = 100_000
"""Bytes in one cell of categories."""
MAX_ID_LENGTH = 4_096
"""Bytes in one id."""
MAX_FEATURE_VALUES = 1_000_000
"""Distinct values of one feature or context column."""
MAX_REWARD = 1e15
"""Its square must fit a 32-bit float."""
MAX_N = 1_000
"""Items in one list."""
MAX_CANDIDATES = 10_000_000
"""Candidates of one user."""
MAX_REQUEST_ITEMS = 10_000
"""Items in the list of one row of a log."""
MAX_EVENT_KINDS = 10_000
MAX_HEADER_BYTES = 1 << 20
"""How far into a CSV file its header is looked for."""
MAX_LINE_BYTES = 16 << 20
"""One row of a CSV or JSON Lines file."""
MAX_BLANK_ROWS = 2_000_000
"""Beyond one for each row of data. A spreadsheet may save a million."""
MAX_UNPACKING, FREE_UNPACKED_BYTES = 250, 32 << 20
"""How many times its size a gzip file may unpack to, and the bytes that any may."""
MAX_FILES = 100_000
"""Files of one table."""
MAX_COLUMNS = 10_000
"""Columns of a CSV file, or keys of a JSON Lines file."""
MAX_FIELDS, MAX_DEPTH = 1_000, 6
"""The keys of an inner object that become columns, and how deep it may lie."""
MAX_CONFIG_BYTES = 1 << 20
MAX_MODEL_ARRAYS = 50_000
MAX_MODEL_INDEX_BYTES = 64 << 20
"""The part of a model file that describes its arrays. The arrays may fill the rest of the file."""


def at_most(count: int, limit: int, what: str, remedy: str) -> None:
    """Refuse a count that is beyond its limit."""
    if count > limit:
        raise InputError(f"{what}: {count:,} is beyond the limit of {limit:,}. {remedy}")
