"""A real S3 server, run as the compose file runs it, but on loopback."""

import shutil
from contextlib import contextmanager, suppress

import yaml
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.chaos.cluster import PATIENCE_SECONDS, Role
from tests.harness import ROOT, free_port, until

_KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}


class Seaweed(Role):
    def __init__(self, folder):
        assert shutil.which("weed"), "These tests need SeaweedFS: put `weed` on PATH."
        compose = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
        words = [
            word.replace("0.0.0.0", "127.0.0.1").replace("/data", str(folder))
            for word in compose["services"]["seaweedfs"]["command"]
        ]
        assert {"-ip.bind=127.0.0.1", "-master.telemetry=false"} <= set(words)
        parts = ("master", "volume", "filer", "s3")
        names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        ports = {name: free_port() for name in names}
        words += [f"-{name}={port}" for name, port in ports.items()]
        words += ["-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"]
        super().__init__(folder, ["weed", *words], _KEYS)
        endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        self.access = _KEYS | {
            "AWS_ENDPOINT": endpoint,
            "AWS_ALLOW_HTTP": "true",
            "QUANTRY_STORAGE_URL": "s3://quantry",
        }
        self.bucket = S3Store(
            "quantry",
            endpoint=endpoint,
            access_key_id=_KEYS["AWS_ACCESS_KEY_ID"],
            secret_access_key=_KEYS["AWS_SECRET_ACCESS_KEY"],
            client_options={"allow_http": True},
        )

    def takes_writes(self):
        """The first write makes the bucket."""
        with suppress(BaseError, OSError):
            return self.bucket.put("ready", b"1")

    def keys(self, prefix):
        return [blob["path"] for blob in self.bucket.list(prefix).collect()]


@contextmanager
def seaweed_in(folder):
    seaweed = Seaweed(folder)
    try:
        until(seaweed.takes_writes, PATIENCE_SECONDS)
        yield seaweed
    finally:
        seaweed.kill()
