import onnxruntime as ort

from quantry.agent.processor import parse_cpuinfo, parse_sysctl
from quantry.engine.devices.cpu import describe_cpu


def test_the_probe_agrees_with_the_flags():
    device = describe_cpu()
    assert (device.name, device.version) == ("cpu", ort.__version__)
    widens = {"avx512_vnni", "avx_vnni", "asimd"} & set(device.flags)
    assert device.saturates == (not widens)


def test_linux_on_x86_and_arm():
    x86 = "model name\t: Some CPU @ 2GHz\nflags\t\t: fpu avx2\nvmx flags\t: ept\n"
    assert parse_cpuinfo(x86) == ("Some CPU @ 2GHz", {"fpu", "avx2"})
    arm = "Features\t: asimd i8mm\nCPU implementer\t: 0x41\nCPU part\t: 0xd40\n"
    assert parse_cpuinfo(arm) == ("Arm, implementer 0x41, part 0xd40", {"asimd", "i8mm"})


def test_macos_flags_take_their_linux_names():
    text = (
        "machdep.cpu.brand_string: Apple M2\nhw.optional.arm.FEAT_DotProd: 1\n"
        "hw.optional.arm.FEAT_I8MM: 1\nhw.optional.arm.FEAT_SME: 0\nhw.optional.neon: 1\n"
    )
    assert parse_sysctl(text) == ("Apple M2", {"asimddp", "i8mm", "asimd"})
