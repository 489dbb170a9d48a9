// Finds a workgroup's tile and its part of the sum. Tiles go down a band of eight before they go right, so that those
// running together share their inputs in the cache.
  let in_matrix = group % ($TILES_HIGH * $TILES_WIDE);
  let band = in_matrix / (8u * $TILES_WIDE);
  let in_band = in_matrix - band * 8u * $TILES_WIDE;
  let band_height = min(8u, $TILES_HIGH - band * 8u);
  let first_m = (band * 8u + in_band % band_height) * ${TILE_HEIGHT}u;
  let first_n = in_band / band_height * ${TILE_WIDTH}u;
  let part = group / ($TILES_HIGH * $TILES_WIDE) % $PARTS;
  let batch = group / ($TILES_HIGH * $TILES_WIDE) / $PARTS;
  let begin = part * $SHARE;
  let end = min($K, begin + $SHARE);
