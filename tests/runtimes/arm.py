"""An Arm machine under QEMU: Debian's Python, with the wheels that a Raspberry Pi would get."""

import shutil
import subprocess
from pathlib import Path

import onnxruntime as ort

from quantry.hosting.user_cache import user_cache
from tests.runtimes.wheels import installed

# ONNX Runtime reads this at its import, and crashes on the host's. It is of a Neoverse N1.
_CPUINFO = """processor\t: {0}
Features\t: fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x3
CPU part\t: 0xd0c
CPU revision\t: 1

"""


def debian_tree(folder, architecture, packages, variant="extract"):
    """Debian's files, from the mirror that this machine's apt uses."""
    draft = folder.with_name(f"{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    listed = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Codename: bookworm"]
    mirror = next(iter(subprocess.check_output(listed, text=True).split()), None)
    options = [f"--variant={variant}", f"--architectures={architecture}", f"--include={packages}"]
    settings = [f"--aptopt={one}" for one in Path("/etc/apt/apt.conf.d").glob("*prox*")]
    command = [
        "mmdebstrap",
        "--quiet",
        *options,
        *settings,
        "bookworm",
        draft,
        *filter(None, [mirror]),
    ]
    subprocess.run(command, check=True)
    draft.rename(folder)


def arm_python():
    """The command and the variables of a Python on Arm, which has only NumPy and ONNX Runtime."""
    tree = user_cache() / "runtimes" / "arm64"
    if not tree.exists():
        debian_tree(tree, "arm64", "python3.11,libstdc++6")
        (tree / "proc").mkdir(exist_ok=True)
        (tree / "proc" / "cpuinfo").write_text("".join(map(_CPUINFO.format, range(64))))
    platform = ["--platform", "manylinux_2_28_aarch64", "--python-version", "3.11"]
    wheels = installed("arm64-wheels", f"onnxruntime=={ort.__version__}", "numpy", options=platform)
    command = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", tree, tree / "usr/bin/python3.11"]
    return command, {"PYTHONHOME": str(tree / "usr"), "PYTHONPATH": str(wheels)}
