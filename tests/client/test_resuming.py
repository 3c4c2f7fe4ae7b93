"""The client against a real service, through a proxy that keeps cutting its connections."""

import select
import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import httpx
import numpy as np
import pytest

from quantry import Client
from quantry.client import connection, files
from quantry.store.blobs import sha256_of
from tests.small_models import submit


@contextmanager
def cutting(service, most_bytes):
    """Each connection ends once it has carried so many bytes. `carried` has each one's count."""

    class Relay(BaseRequestHandler):
        def handle(self):
            left = most_bytes
            address = ("127.0.0.1", httpx.URL(service.url).port)
            with socket.create_connection(address) as api, suppress(OSError):
                ends = {api: self.request, self.request: api}
                while left:
                    source = select.select(ends, [], [])[0][0]
                    if not (chunk := source.recv(min(left, 1 << 16))):
                        break
                    left -= len(chunk)
                    proxy.carried += len(chunk)
                    ends[source].sendall(chunk)

    with ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.carried, proxy.url = 0, f"http://127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(connection, "_FIRST_PAUSE", 0.05)


@pytest.fixture
def large(tmp_path):
    """Four megabytes that the service has not seen."""
    samples = np.random.default_rng(list(tmp_path.name.encode())).normal(size=(8000, 64))
    np.save(tmp_path / "x.npy", samples)
    return tmp_path / "x.npy"


@pytest.mark.parametrize("part_bytes", [1 << 20, 32 << 20])
def test_an_upload_gets_through_where_no_connection_lasts(service, large, monkeypatch, part_bytes):
    monkeypatch.setattr(files, "_PART_BYTES", part_bytes)
    with cutting(service, 1_700_000) as proxy, Client(proxy.url, retry_seconds=20) as client:
        assert client.upload("dataset", large).sha256 == sha256_of(large)
    assert not list(service.data.glob(f"storage/*/transfers/{sha256_of(large)}/*"))


def test_a_new_client_sends_only_what_is_missing(service, large):
    sha256, size = sha256_of(large), large.stat().st_size
    httpx.post(f"{service.url}/v1/transfers/{sha256}", content=large.read_bytes()[:3_000_000])
    with cutting(service, size) as proxy, Client(proxy.url) as client:
        assert client.upload("dataset", large).sha256 == sha256
    assert proxy.carried < size - 3_000_000 + 100_000


def test_a_download_gets_through_where_no_connection_lasts(service, client, small, tmp_path):
    job = client.wait(submit(client, small.model, small.data).id)
    model = job.artifact("model.onnx")
    with cutting(service, 700 + model.size // 3) as proxy, Client(proxy.url) as through:
        through.download_model(job, tmp_path / "q.onnx")
    assert sha256_of(tmp_path / "q.onnx") == model.sha256 and proxy.carried < 2 * model.size
