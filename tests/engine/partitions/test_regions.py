from quantry.engine.partitions.regions import integer_regions
from tests.engine.partitions.graphs import parsed

CONSTANTS = "<float s = {1}, float t = {2}, uint8 o = {0}, int8[1] k = {1}, int8 p = {0}>"


def surveyed(body):
    found = integer_regions(parsed(f"g (float x) => (float z) {CONSTANTS} {{ {body} }}"))
    return (
        [(region.first, region.last, region.operators) for region in found.regions],
        [(each.kind, each.node, each.region) for each in found.conversions],
    )


def test_a_float_model_has_none():
    assert surveyed("z = Relu(x)") == ([], [])


def test_a_float_operator_parts_two_qdq_regions():
    assert surveyed("""w = DequantizeLinear(k, s, p)
        q1 = QuantizeLinear(x, s, o)  d1 = DequantizeLinear(q1, s, o)  c1 = Conv(d1, w)
        r = Relu(c1)  q2 = QuantizeLinear(r, s, o)  d2 = DequantizeLinear(q2, s, o)
        add = Add(d1, d2)  q3 = QuantizeLinear(add, s, o)  d3 = DequantizeLinear(q3, s, o)
        e = Erf(d3)  q4 = QuantizeLinear(e, s, o)  d4 = DequantizeLinear(q4, s, o)
        z = MatMul(d4, w)""") == (
        [("c1", "add", {"Conv": 1, "Add": 1}), ("z", "z", {"MatMul": 1})],
        [
            ("quantize", "q1", 0),
            ("dequantize", "d3", 0),
            ("quantize", "q4", 1),
            ("dequantize", "z", 1),
        ],
    )


def test_qlinear_operators_and_moved_codes_form_a_region_with_its_rescale():
    assert surveyed("""q = QuantizeLinear(x, s, o)  c = QLinearConv(q, s, o, k, s, p, s, o)
        m = Transpose(c)  d = DequantizeLinear(m, s, o)  again = QuantizeLinear(d, t, o)
        g = com.microsoft.QLinearSigmoid(again, t, o, s, o)  z = DequantizeLinear(g, s, o)""") == (
        [("c", "g", {"QLinearConv": 1, "Transpose": 1, "QLinearSigmoid": 1})],
        [("quantize", "q", 0), ("rescale", "again", 0), ("dequantize", "z", 0)],
    )


def test_dynamic_forms_convert_at_each_layer():
    regions, conversions = surveyed("""q, scale, zero = DynamicQuantizeLinear(x)
        m = MatMulInteger(q, k, zero)  f = Cast<to = 1>(m)  y = Mul(f, scale)
        z = com.microsoft.DynamicQuantizeMatMul(y, k, s)""")
    assert [first for first, _, _ in regions] == ["m", "z"]
    assert conversions == [
        *(("quantize", "q", 0), ("dequantize", "f", 0)),
        *(("quantize", "z", 1), ("dequantize", "z", 1)),
    ]


def test_stored_weights_alone_make_no_region():
    assert surveyed("w = DequantizeLinear(k, s, p)  z = MatMul(x, w)") == ([], [])
