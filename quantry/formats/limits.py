"""The most that one model or dataset may hold. Anything past these is refused at once."""

ARCHIVE_MEMBERS = 250_000
ARCHIVE_INDEX_BYTES = 48 << 20
UNPACKED_BYTES = 128 << 30

MODEL_FILE_BYTES = 2 << 30
"""Protocol Buffers' own limit. External data does not count towards it."""
MODEL_FIELDS = 10_000_000
"""A node has about ten."""
MODEL_NESTING = 100

SAMPLES = 1_000_000
SAMPLE_BYTES = 2 << 30
"""Of one input of one run."""
JSON_SAMPLE_CHARACTERS = 256 << 20

IMAGE_PIXELS = 150_000_000
IMAGE_SIDE = 16_384
"""Of a prepared image."""
