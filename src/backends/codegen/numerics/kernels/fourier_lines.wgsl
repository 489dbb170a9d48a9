// A workgroup transforms LINES lines of RADIX terms. The first stage reads them, the last writes them, and in between
// they wait in workgroup memory. An inverse is the forward transform between two conjugations.
#if SHARED
var<workgroup> terms: array<Complex, $SHARED>;

// The skew spreads the long strides of a power of two over the banks.
fn slot(line: u32, k: u32) -> u32 { return line * ${PITCH}u + k + k / 16u; }
#end

struct Line {
  row: u32,
  rest: u32,
  within: u32,
  exists: bool,
}

fn line_at(number: u32) -> Line {
  let across = number % ($REST * $STRIDE);
  return Line(number / ($REST * $STRIDE), across / $STRIDE, across % $STRIDE, number < $ALL_LINES);
}

fn read_term(line: Line, k: u32) -> Complex {
  let at = (k * $REST + line.rest) * $STRIDE + line.within;
  if (!line.exists | (at >= $SOURCE_ROW)) { return vec2(0.0); }
  var value = read_source(line.row * $SOURCE_ROW + at);
#if BEFORE
  value = times(value, as_complex($BEFORE(place_of($BEFORE_AT, at))));
#end
  return value * vec2(1.0, $SIGN);
}

fn write_term(line: Line, k: u32, term: Complex) {
  let at = (line.rest * ${RADIX}u + k) * $STRIDE + line.within;
  if (!line.exists | (at >= $TARGET_ROW)) { return; }
  var value = term * vec2(1.0, $SIGN);
#if AFTER
  value = times(value, as_complex($AFTER(place_of($AFTER_AT, at))));
#end
  write_target(line.row * $TARGET_ROW + at, value);
}

fn pass_turn(line: Line, k: u32) -> Complex { return root_of_unity(k * line.rest, ${RADIX}u * $REST); }
