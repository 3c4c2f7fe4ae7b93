"""What a data format's reader is given, and what it gives back.

A reader finds the records in the user's files. It does not fit them to the model: matching keys,
casting and batching are the same for every format. Records that are not arrays yet, such as text,
are turned into tensors by the modules of `quantry.engine.data.raw`.
"""

from collections.abc import Callable

from quantry.engine.data.source import DataSource
from quantry.engine.data.stored import Dataset

Reader = Callable[[DataSource], Dataset]
