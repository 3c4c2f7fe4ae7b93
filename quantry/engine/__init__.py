"""The quantizer: a synchronous library that knows no HTTP, Celery or Redis."""
