"""Users' WGSL means the same on Vulkan, where frit translates it to GLSL, as on WebGPU."""

import pytest

import frit

HEADER = """
    const LIMIT = 4;
    alias Pair = vec2<f32>;
    struct Sample { at: Pair, weight: i32 }
    var<private> calls: u32;
    var<workgroup> counter: atomic<u32>;
    const table = array(3, 1, 4, 1);
    fn bump(value: ptr<function, i32>) { *value += 1; calls++; }
    fn address(a: i32) -> i32 { return own_position(u32(a)); }
    fn own_position(i: u32) -> i32 { return i32(i) + 1; }
    fn later(a: f32) -> f32 { return sample(a).at.y; }
    fn sample(input: f32) -> Sample { return Sample(Pair(input, 2 * input), LIMIT); }  /* Words /* of */ GLSL. */
"""

# `n` is 7 and `zero` is 0, neither of which a compiler can know.
RESULTS = {
    "-n / 2": -3,
    "n / zero": 7,
    "n % zero": 0,
    "1 << u32(n + 32)": 128,
    "7 / 2 + 0.5": 3.5,
    "-7.5 % f32(n)": -0.5,
    "round(f32(n) - 4.5)": 2,
    "select(1, 2, n > 3)": 2,
    "select(vec2(1, 2), vec2(3, 4), vec2(n, 0) > vec2(3)).y": 2,
    "dot(vec3(n), vec3(1, 2, 3))": 42,
    "u32(all(vec2(n) == vec2(7)) && !any(vec2(n) < vec2(0)))": 1,
    "countLeadingZeros(u32(n)) + countTrailingZeros(u32(zero))": 61,
    "bitcast<u32>(f32(n)) >> 20": 0x40E,
    "(mat2x2(1.0, 2.0, 3.0, 4.0) * vec2(1.0, f32(n))).y": 30,
    "later(f32(n)) + f32(sample(1).weight)": 18,
    "table[n - 5]": 4,
    "address(n)": 8,
    "clamp(n, 0, LIMIT) + abs(-n) + min(n, 0x2)": 13,
    "unpack4x8unorm(pack4x8unorm(vec4(1.0, 0.0, f32(n), 0.0))).z": 1,
}
STATEMENTS = {
    "for (var i = 0; i < n; i++) { if i % 2 == 0 { continue; } out += i; }": 9,
    "loop { out += 2; continuing { break if out > n; } }": 8,
    "while out < n { bump(&out); } out += i32(calls);": 14,
    "switch n { case 1, 7: { out = 5; } default: { out = 6; } }": 5,
    "let n = n * 2; { let n = n + 1; out = n; } out += n;": 29,
    "var row: array<i32, LIMIT>; row[n - 6] = n; out = row[0] + row[1];": 7,
    "atomicStore(&counter, 1u); atomicAdd(&counter, 2u); out = i32(atomicLoad(&counter));": 3,
}


def run(kind, body, count=1, header=""):
    kernel = frit.CustomKernel("sample", inputs=["x"], outputs=["y"], wgsl_header=header, wgsl=body)
    numbers = frit.asarray([7, 0], dtype=frit.int32, device=kind)
    return kernel(numbers, outputs=[(count, frit.float32)], threads=1, group_size=1).tolist()


@pytest.mark.parametrize("kind", ["vulkan", "webgpu"])
def test_expressions_and_statements(kind):
    lines = [f"set_y({i}u, f32({text}));" for i, text in enumerate(RESULTS)]
    lines += [f"{{ var out = 0; {text} set_y({i}u, f32(out)); }}" for i, text in enumerate(STATEMENTS, len(lines))]
    body = "let n = x(0u); let zero = x(1u);\n" + "\n".join(lines)
    expected = RESULTS | STATEMENTS
    assert dict(zip(expected, run(kind, body, len(lines), HEADER), strict=True)) == expected


def test_a_remainder_has_the_dividends_sign():
    """Vulkan leaves it undefined for negative numbers, and NVIDIA's driver takes them as unsigned."""
    assert run("vulkan", "set_y(0u, f32(-x(0u) % 4)); set_y(1u, f32(x(0u) % -4));", 2) == [-3, 3]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("let a = 1u + x(0u);", "sample.*u32.*i32"),
        ("let a = (1;", r"sample.*\)"),
        ("let a = " + "(" * 5000 + "1" + ")" * 5000 + ";", "sample.*nest"),
        ("loop { if x(0u) > 0 { continue; } continuing { break if true; } }", "both `continue` and `continuing`"),
    ],
    ids=["types", "syntax", "depth", "continuing"],
)
def test_what_cannot_be_translated_is_named(body, message):
    with pytest.raises(frit.DeviceError, match=f"(?s){message}"):
        run("vulkan", body)
