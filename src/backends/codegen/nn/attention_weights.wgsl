// What both flash attention kernels do with one score, and what the gradient knows of each query.

// Scales and masks a product.
fn score_of(product: $T, batch: u32, head: u32, query: u32, key: u32) -> $T {
#if CAUSAL
  let visible = (query < $QUERIES) & (key < $KEYS) & (key <= query);
#else
  let visible = (query < $QUERIES) & (key < $KEYS);
#end
  var score = product * $SCALE;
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
