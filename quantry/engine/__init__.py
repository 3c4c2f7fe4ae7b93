"""The quantizer: a synchronous library that knows no HTTP, Celery or Redis."""

import logging

# What the engine logs is for whoever sets logging up, such as a worker. Without a handler, Python
# would print its warnings among a command's output.
logging.getLogger(__name__).addHandler(logging.NullHandler())
