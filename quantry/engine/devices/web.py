"""ONNX Runtime Web's WebAssembly build, in a Node process that answers calls."""

import subprocess
import tempfile
import threading
import weakref
from collections.abc import Collection
from pathlib import Path

from quantry.engine.devices.called import CalledDevice, CalledSession
from quantry.errors import RuntimeRefusal
from quantry.hosting.node_packages import find_node_package

_SCRIPT, _LENGTH_BYTES = Path(__file__).with_name("web_runner.cjs"), 8


class WebDevice(CalledDevice):
    """The backend of the `web` device. It has one thread, as a page that is not isolated has."""

    def __init__(self) -> None:
        if (package := find_node_package("onnxruntime-web")) is None:
            raise RuntimeRefusal(
                "Install Node, and run `npm install --global onnxruntime-web` or set NODE_PATH to "
                "the folder that has that package."
            )
        self._files = tempfile.TemporaryDirectory(prefix="quantry-web-")
        self._command = ["node", str(_SCRIPT), str(package), self._files.name]
        self._process: subprocess.Popen[bytes] | None = None
        self._turn = threading.Lock()
        super().__init__("web", self._exchange, Path(self._files.name))
        self.describe()

    def open(self, path: Path, threads: int = 1) -> CalledSession:
        if threads > 1:
            raise RuntimeRefusal("The device `web` has one thread. Set `benchmark.threads` to 1.")
        return super().open(path)

    def _exchange(self, call: bytes, _: Collection[str]) -> bytes:
        with self._turn:
            if self._process is None:
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(self._command, stdin=pipe, stdout=pipe)
                weakref.finalize(self, _end, self._process)
            process = self._process
            assert process.stdin and process.stdout
            try:
                process.stdin.writelines([len(call).to_bytes(_LENGTH_BYTES, "little"), call])
                process.stdin.flush()
                size = int.from_bytes(process.stdout.read(_LENGTH_BYTES), "little")
                if size and len(answer := process.stdout.read(size)) == size:
                    return answer
            except BrokenPipeError:
                pass
            self._process = None
            _end(process)
            raise RuntimeRefusal("Node ended while it ran the model. The log says why.")


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.communicate()
