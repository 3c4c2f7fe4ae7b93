from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from quantry.engine.data import stored
from quantry.files.archives import Member
from tests.engine.data.signatures import assert_same, counting
from tests.files.files import npy, upload


@given(array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4), st.integers(1, 200))
def test_fortran_order_is_undone_in_blocks_of_any_size(tmp_path_factory, shape, block):
    folder, array = tmp_path_factory.getbasetemp(), counting(*shape)
    member = Member.of_file(upload(folder, npy(np.array(array, order="F"))), "x")
    with mock.patch.object(stored, "_TRANSPOSE_BYTES", block):
        assert_same(stored.Spool(folder).add_npy(member, "x").load(), array)
