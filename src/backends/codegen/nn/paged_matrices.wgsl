// Presents 16 neighbouring tokens of one sequence to matrix_attention.wgsl as a batch, and a page as a block. The rows of
// a matrix are GROUP heads that share their keys, for one token after the other.
var<private> first_token: u32;
var<private> first_length: u32;  // The number of keys that this token has.
var<private> longest: u32;
var<private> page_list: Index;

// False if the tokens are of several sequences.
fn open_tile(batch: u32) -> bool {
  first_token = (u32($TOKENS) / 16u - 1u - batch) * 16u;  // The longest start first.
  let table = $LOAD_BLOCK_TABLE($BLOCK_TABLE + first_token);
  page_list = $BLOCK_TABLE + u32(table);
  first_length = u32($LOAD_BLOCK_TABLE($BLOCK_TABLE + $TOKENS + first_token));
  longest = u32($LOAD_BLOCK_TABLE($BLOCK_TABLE + $TOKENS + first_token + 15u));
  return table == $LOAD_BLOCK_TABLE($BLOCK_TABLE + first_token + 15u);
}

// The tokens that fill up a step all have one key.
fn length_of(row: u32) -> u32 { return min(first_length + row / ${GROUP}u, longest); }

fn query_at(head: u32, row: u32) -> Index { return ((first_token + row / ${GROUP}u) * $HEADS + head * ${GROUP}u + row % ${GROUP}u) * ${SIZE}u; }
fn page_at(head: u32, key: u32) -> Index { return (u32($LOAD_BLOCK_TABLE(page_list + key / 32u)) * $KEY_HEADS + head) * ${SIZE}u * 32u; }

fn end_of_neighbours(batch: u32, row: u32, is_query: bool) -> u32 { return length_of(row); }
#if WINDOW
fn first_neighbour(batch: u32, row: u32, is_query: bool) -> u32 { return length_of(row) - min(length_of(row), u32($WINDOW)); }
#else
fn first_neighbour(batch: u32, row: u32, is_query: bool) -> u32 { return 0u; }
#end

#if CAP
fn scaled(product: f32) -> f32 { return tanh_f32(product * $SCALE / $CAP) * $CAP * 1.44269504f; }
#else
fn scaled(product: f32) -> f32 { return product * ($SCALE * 1.44269504f); }
#end

fn score_of(product: f32, batch: u32, head: u32, row: u32, key: u32) -> f32 {
  return select(-1e30f, scaled(product), (key >= first_neighbour(batch, row, true)) & (key < length_of(row)));
}

// A row that sees nothing of the first page adds up nonsense there, which its first real score multiplies by 0.
fn finite_top(top: f32) -> f32 { return top; }
fn ignore_log_sum(row: u32, log_sum: f32) {}
