// The few NumPy operations that models/ needs. As there, a large table is float32, but its sums are in float64.

/** @typedef {Float32Array | Float64Array | number[]} Vector */
/** @typedef {Float32Array[]} Matrix Its rows. */

/**
 * Zeros, in one buffer.
 * @param {number} rows
 * @param {number} columns
 */
export function matrix(rows, columns) {
  return rowsOf(new Float32Array(rows * columns), rows);
}

/**
 * Views of flat values as so many rows.
 * @template {Float32Array | Float64Array} Values
 * @param {Values} values
 * @param {number} rows
 */
export function rowsOf(values, rows) {
  const columns = values.length / rows;
  return range(rows).map((row) => /** @type {Values} */ (values.subarray(row * columns, (row + 1) * columns)));
}

/** @param {Vector[]} rows At least one. */
export function transposed(rows) {
  const [count, length] = [rows.length, rows[0].length];
  const values = new Float32Array(count * length);
  for (let row = 0; row < count; row++) {
    const from = rows[row];
    for (let column = 0; column < length; column++) values[column * count + row] = from[column];
  }
  return rowsOf(values, length);
}

/**
 * Each left row's dot product with each right row, which NumPy writes as `left @ right.T`.
 * @param {Matrix} left
 * @param {Matrix} right If it is lower `triangular`, its zeros are passed over.
 */
export function product(left, right, { triangular = false } = {}) {
  const table = matrix(left.length, right.length);
  for (let row = 0; row < left.length; row += 3) {
    const whole = left[row].length;
    for (let column = 0; column < right.length; column += 3) {
      fillTile(table, left, right, row, column, triangular ? Math.min(column + 3, whole) : whole);
    }
  }
  return table;
}

/**
 * `product(rows, rows)`, in half the time.
 * @param {Matrix} rows
 */
export function gram(rows) {
  const table = matrix(rows.length, rows.length);
  for (let row = 0; row < rows.length; row += 3) {
    for (let column = 0; column <= row; column += 3) fillTile(table, rows, rows, row, column, rows[0].length);
  }
  for (let row = 0; row < rows.length; row++) {
    for (let column = 0; column < row; column++) table[column][row] = table[row][column];
  }
  return table;
}

/**
 * Three by three products at once. Nine sums that wait for no other, from six loads, are over three times as
 * quick as one at a time. Past an edge the last row stands in, and its products are written again.
 * @param {Matrix} table
 * @param {Matrix} left
 * @param {Matrix} right
 * @param {number} i
 * @param {number} j
 * @param {number} length
 */
function fillTile(table, left, right, i, j, length) {
  const i1 = Math.min(i + 1, left.length - 1), i2 = Math.min(i + 2, left.length - 1);
  const j1 = Math.min(j + 1, right.length - 1), j2 = Math.min(j + 2, right.length - 1);
  const a = left[i], b = left[i1], c = left[i2], x = right[j], y = right[j1], z = right[j2];
  let ax = 0, ay = 0, az = 0, bx = 0, by = 0, bz = 0, cx = 0, cy = 0, cz = 0;
  for (let k = 0; k < length; k++) {
    const ak = a[k], bk = b[k], ck = c[k], xk = x[k], yk = y[k], zk = z[k];
    ax += ak * xk; ay += ak * yk; az += ak * zk;
    bx += bk * xk; by += bk * yk; bz += bk * zk;
    cx += ck * xk; cy += ck * yk; cz += ck * zk;
  }
  table[i][j] = ax; table[i][j1] = ay; table[i][j2] = az;
  table[i1][j] = bx; table[i1][j1] = by; table[i1][j2] = bz;
  table[i2][j] = cx; table[i2][j1] = cy; table[i2][j2] = cz;
}

/**
 * The sum of the rows, each times its weight, which NumPy writes as `weights @ rows`.
 * @param {Vector[]} rows At least one.
 * @param {Vector} [weights] By default, ones.
 */
export function sumOfRows(rows, weights = new Float64Array(rows.length).fill(1)) {
  const total = new Float64Array(rows[0].length);
  let row = 0;
  for (; row + 4 <= rows.length; row += 4) {
    const a = rows[row], b = rows[row + 1], c = rows[row + 2], d = rows[row + 3];
    const p = weights[row], q = weights[row + 1], r = weights[row + 2], s = weights[row + 3];
    for (let k = 0; k < total.length; k++) total[k] += p * a[k] + q * b[k] + (r * c[k] + s * d[k]);
  }
  for (; row < rows.length; row++) {
    const a = rows[row], p = weights[row];
    for (let k = 0; k < total.length; k++) total[k] += p * a[k];
  }
  return total;
}

/**
 * `one + factor * other`.
 * @param {Vector} one
 * @param {Vector} other
 */
export function plus(one, other, factor = 1) {
  const total = new Float64Array(one.length);
  for (let k = 0; k < total.length; k++) total[k] = one[k] + factor * other[k];
  return total;
}

/**
 * @param {Vector} values
 * @param {number} factor
 */
export function scaled(values, factor) {
  const result = new Float64Array(values.length);
  for (let k = 0; k < result.length; k++) result[k] = factor * values[k];
  return result;
}

/**
 * @param {Vector} one
 * @param {Vector} other
 */
export function dot(one, other) {
  let total = 0;
  for (let k = 0; k < one.length; k++) total += one[k] * other[k];
  return total;
}

/** @param {Vector} values */
export function sum(values) {
  let total = 0;
  for (let k = 0; k < values.length; k++) total += values[k];
  return total;
}

/** @param {Vector} values */
export function mean(values) {
  return sum(values) / values.length;
}

/**
 * The place of the first of the largest.
 * @param {Vector} values
 */
export function argmax(values) {
  let best = 0;
  for (let k = 1; k < values.length; k++) if (values[k] > values[best]) best = k;
  return best;
}

/** @param {Vector} values */
export function largest(values) {
  return values[argmax(values)];
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
export function clip(value, least, most) {
  return Math.min(Math.max(value, least), most);
}

/** @param {number} size */
export function range(size) {
  return [...Array(size).keys()];
}
