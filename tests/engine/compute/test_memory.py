from contextvars import copy_context

import psutil

from quantry.engine.compute.memory import memory_limit, spare_memory
from quantry.hosting.cgroups import own_memory


def spare_under(limit):
    context = copy_context()
    context.run(memory_limit.set, limit)
    return context.run(spare_memory)


def test_a_limit_leaves_only_what_is_not_yet_used():
    used = own_memory(psutil.Process())
    assert 50e6 < spare_under(used + 100_000_000) < 150e6
    assert spare_under(1) == 0
    assert 0 < spare_under(1 << 60) <= psutil.virtual_memory().total
