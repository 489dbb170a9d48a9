// What both flash attention kernels do with one score, and what the gradient knows of each query.

#if LOCAL
// The keys that a query sees, or the queries that see a key, run from the first of these up to the second. Both grow
// with the position.
fn first_neighbour(batch: u32, position: u32, is_query: bool) -> u32 {
  var first = select(position * ${CAUSAL}u, 0u, is_query);
#if WINDOWED
  first = max(first, max(position + 1u, $WINDOW) - $WINDOW);
#end
#if PACKED
  first = max(first, u32($LOAD_BOUND($BOUNDS_START + (batch * $KEYS + min(position, $KEYS - 1u)) * 2u)));
#end
  return first;
}

fn end_of_neighbours(batch: u32, position: u32, is_query: bool) -> u32 {
#if CAUSAL
  var end = select($QUERIES, min($KEYS, position + 1u), is_query);
#else
  var end = select($QUERIES, $KEYS, is_query);
#end
#if WINDOWED
  end = min(end, position + $WINDOW);
#end
#if PACKED
  end = min(end, u32($LOAD_BOUND($BOUNDS_START + (batch * $KEYS + min(position, $KEYS - 1u)) * 2u + 1u)));
#end
  return end;
}
#end

#if CAPPED
fn scaled(product: $T) -> $T { return tanh_$T(product * $PER_CAP) * $CAP; }
fn cap_slope(product: $T) -> $T {
  let capped = tanh_$T(product * $PER_CAP);
  return $T(1) - capped * capped;
}
#else
fn scaled(product: $T) -> $T { return product * $SCALE; }
#end

// Scales and masks a product.
fn score_of(product: $T, batch: u32, head: u32, query: u32, key: u32) -> $T {
#if LOCAL
  let visible = (query < $QUERIES) & (key >= first_neighbour(batch, query, true)) & (key < end_of_neighbours(batch, query, true));
#elif CAUSAL
  let visible = (query < $QUERIES) & (key < $KEYS) & (key <= query);
#else
  let visible = (query < $QUERIES) & (key < $KEYS);
#end
  var score = scaled(product);
#if MASKED
  if (visible) { score += $LOAD_MASK($MASK_START + batch * $MASK_0 + head * $MASK_1 + query * $MASK_2 + key * $MASK_3); }
#end
  return select($LOWEST, score, visible);
}

#if DROPOUT
fn is_kept(bits: u32) -> bool { return (bits >> 8u) >= $THRESHOLD; }
#end

fn after_dropout(weight: $T, row: u32, key: u32) -> $T {
#if DROPOUT
  let bits = random_bits_i64($SEED_0, $SEED_1, i64_from_words(key, row));
  return weight * select($ZERO, $KEPT_SCALE, is_kept(u32(i32_from_i64(bits))));
#else
  return weight;
#end
}

// A query that sees no key has no weights, where subtracting its maximum would give NaN.
fn finite_top(top: $T) -> $T { return select(top, $ZERO, equal_$T(top, $LOWEST) != 0); }

#if PASS == forward
#else
fn notes_of(first_row: u32, query: u32) -> Index { return Index(first_row + min(query, $QUERIES - 1u)) * 4u; }
fn raw_log_sum_of(first_row: u32, query: u32) -> $T { return $LOAD_NOTE(notes_of(first_row, query)); }
fn log_sum_of(first_row: u32, query: u32) -> $T { return finite_top(raw_log_sum_of(first_row, query)); }
fn delta_of(first_row: u32, query: u32) -> $T { return $LOAD_NOTE(notes_of(first_row, query) + 1u); }
#end
