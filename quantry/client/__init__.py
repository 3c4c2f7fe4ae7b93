"""A typed client for the service."""

from quantry.client.whole_jobs import Client

__all__ = ["Client"]
