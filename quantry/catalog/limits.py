"""The most that one model, dataset or profile may hold.

`/v1/capabilities` publishes each name in lower case, and docs/data.md says what each one counts.
Unless a comment names its source, a limit is a judgement, not a measurement: it is far above what
real files need, and low enough that a hostile file cannot exhaust a worker.
"""

from quantry.errors import InputError

ARCHIVE_MEMBERS = 500_000
ARCHIVE_NESTING = 2
UNPACKED_BYTES = 128 << 30
PATH_BYTES = 512

MODEL_FILE_BYTES = 2 << 30  # Protocol Buffers' own limit
MODEL_DATA_FILES = 10_000
MODEL_NODES = 500_000
MODEL_FUNCTIONS = 10_000
MODEL_NESTING = 30  # Protocol Buffers parses 100 levels, and each subgraph takes three
MODEL_FIELDS = 10_000_000

SAMPLES = 1_000_000
SAMPLE_BYTES = 2 << 30
JSON_SAMPLE_CHARACTERS = 256 << 20
JSON_NESTING = 32

PICTURE_BYTES = 512 << 20
PICTURE_PIXELS = 120_000_000
PICTURE_SIDE = 65_535
IMAGE_SIDE = 16_384

TEXT_BYTES = 256 << 20
TABLE_COLUMNS = 20_000
AUDIO_SECONDS = 3600
AUDIO_RATE = 384_000
CONFIG_BYTES = 128 << 20

PROFILE_BYTES = 256 << 20


def enforce(amount: float, limit: int, excess: str, fix: str) -> None:
    """Refuse an amount past its limit. `excess` says what is too large, with `{}` for the limit."""
    if amount > limit:
        before, _, after = excess.rpartition("{}")  # a user's name before it may hold braces
        raise InputError("too_large", f"{before}more than {limit:,}{after}, the limit. {fix}")
