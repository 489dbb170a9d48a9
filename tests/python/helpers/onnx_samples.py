"""Small models in ONNX's text syntax."""

import onnx.parser


def parse(text, opset=18):
    header = "" if text.lstrip().startswith("<") else f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(header + text)


def attention(body, mask="float[1, 1, 1, 5] mask", constants=""):
    return f"""
        g (float[2, 2, 3, 4] q, float[2, 2, 4, 5] k, float[2, 2, 5, 4] v, {mask}) => (float y)
        <float c = {{0.7}}, float zero = {{0}}, float low = {{-3e38}} {constants}> {{ {body} }}"""


NORM_CONSTANTS = "float[4] w = {1, 2, 3, 4}, float[4] b = {4, 3, 2, 1}, float e = {0.001}, float two = {2}"


def layer_norm(axes, keepdims=1):
    return f"""
        g (float[4, 4] x) => (float y) <{NORM_CONSTANTS}, int64[{len(axes)}] axes = {{{", ".join(map(str, axes))}}}> {{
          m = ReduceMean <keepdims = {keepdims}> (x, axes)  d = Sub(x, m)  p = Pow(d, two)  v = ReduceMean(p, axes)
          s = Add(v, e)  r = Sqrt(s)  n = Div(d, r)  t = Mul(n, w)  y = Add(t, b) }}"""


SAMPLES = {
    "linear": """
        g (float[batch, 2] x) => (float[batch, 3] y) <float[2, 3] w = {1, 2, 3, 4, 5, 6}, float[3] b = {7, 8, 9}> {
          p = MatMul(x, w)  y = Add(b, p) }""",
    "attention": attention(
        "p = MatMul(q, k) s = Div(p, c) m = Add(s, mask) w = Softmax <axis = 3> (m) y = MatMul(w, v)"
    ),
    "guarded_attention": attention("""
        a = Mul(q, c) b = Mul(c, k) p = MatMul(a, b) m = Add(mask, p) w = Softmax(m)
        n = IsNaN(w) u = Where(n, zero, w) y = MatMul(u, v)"""),
    "filled_attention": attention(
        "p = MatMul(q, k) m = Where(mask, low, p) w = Softmax(m) y = MatMul(w, v)", "bool[2, 1, 3, 5] mask"
    ),
    "layer_norm": layer_norm([-1]),
    "rms_norm": f"""
        g (float[3, 4] x) => (float y) <{NORM_CONSTANTS}, int64[1] axes = {{1}}> {{
          p = Pow(x, two)  v = ReduceMean(p, axes)  s = Add(v, e)  r = Sqrt(s)  i = Reciprocal(r)  n = Mul(x, i)
          y = Mul(w, n) }}""",
    "gelu": """
        g (float[9] x) => (float y) <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
          d = Div(x, root)  e = Erf(d)  s = Add(e, one)  h = Mul(half, s)  y = Mul(x, h) }""",
    "tanh_gelu": """
        g (float[9] x) => (float y)
        <float three = {3}, float a = {0.044715}, float b = {0.7978846}, float one = {1}, float half = {0.5}> {
          h = Mul(x, half)  c = Pow(x, three)  m = Mul(c, a)  s = Add(x, m)  n = Mul(s, b)  t = Tanh(n)
          u = Add(t, one)  y = Mul(h, u) }""",
    "batch_norm": """
        g (float[2, 1, 3] x) => (float y)
        <float[2, 1, 2] w = {1, 2, 3, 4}, float[2] c = {1, -1}, float[2] s = {2, 3}, float[2] b = {5, 6},
         float[2] m = {0.5, -2}, float[2] v = {4, 0.25}> {
          t = Conv(x, w, c)  y = BatchNormalization <epsilon = 0.01> (t, s, b, m, v) }""",
    "shapes": """
        g (float[a, b] x) => (float y) <int64 one = {1}, int64[1] rest = {-1}, int64[1] first = {0}> {
          s = Shape(x)  n = Gather(s, one)  u = Unsqueeze(n, first)  c = Concat <axis = 0> (u, rest)  r = Reshape(x, c)
          f = Cast <to = 1> (n)  q = Sqrt(f)  y = Div(r, q) }""",
    "branch": """
        g (float[n] x) => (float y) <int64 three = {3}> {
          n = Size(x)  long = Greater(n, three)
          y = If(long) <then_branch = t () => (float a) { a = Neg(x) },
                        else_branch = e () => (float b) <float[2] w = {2, 3}> { b = Mul(x, w) }> }""",
    "loop": """
        g (float[2] x, int64 most) => (float y, float all) <bool yes = {1}, float limit = {100}> {
          y, all = Loop(most, yes, x)
          <body = b (int64 i, bool on, float[2] t) => (bool more, float[2] u, float[2] seen) {
            u = Add(t, t)  top = ReduceMax <keepdims = 0> (u)  more = Less(top, limit)
            f = Cast <to = 1> (i)  seen = Mul(x, f) }> }""",
    "functions": """
        g (float[3] x) => (float y) { t = local.twice <slope = 0.5> (x)  y = local.twice(t) }
        <domain: "local", opset_import: ["" : 18, "local" : 1]>
        twice <slope: float = 0.25> (a) => (b) { t = local.leak <s: float = @slope> (a)  b = Add(t, t) }
        <domain: "local", opset_import: ["" : 18]>
        leak <s> (a) => (b) { b = LeakyRelu <alpha: float = @s> (a) }""",
}
