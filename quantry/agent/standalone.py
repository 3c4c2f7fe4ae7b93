"""The agent as a program of its own, for a machine on which Quantry is not installed."""

import argparse
import os
import sys
from contextlib import suppress


def main() -> None:
    """Take the same options as `quantry agent`."""
    parser = argparse.ArgumentParser(description="Offer this machine to a Quantry as a device.")
    url = os.environ.get("QUANTRY_URL")
    parser.add_argument("--url", default=url, required=not url, help="the service")
    parser.add_argument("--name", required=True, help="jobs ask for the device as agent:NAME")
    options = parser.parse_args()
    try:
        from .link import Refused
        from .serving import serve
    except ImportError as error:
        sys.exit(f"Error: {error}. Run `pip install numpy onnxruntime` first.")
    try:
        with suppress(KeyboardInterrupt):
            serve(options.url, options.name)
    except Refused as refusal:
        sys.exit(f"Error: {refusal} [{refusal.code}]")
