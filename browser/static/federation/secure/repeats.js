// Follows federation/secure/repeats.py: examples that go into a sum again are drawn afresh.

import { pick } from "../../models/shard.js";
import { textMu } from "../../protocol/messages.js";
import { chacha20 } from "../../runtime/@noble/ciphers/chacha.js";
import { sha256 } from "../../runtime/@noble/hashes/sha2.js";
import { utf8ToBytes } from "../../runtime/@noble/hashes/utils.js";

/**
 * Whether the run has gone back to this head, as after a rest or a rollback. Noise hides as much.
 * @param {{ round: number }} head
 * @param {number} round
 * @param {Record<string, any>} settings
 * @returns {boolean}
 */
export function isRepeat(head, round, settings) {
  return settings.secure_aggregation && !settings.dp_noise && !textMu(settings) && head.round < round - 1;
}

/**
 * A Poisson bootstrap, in which each example is there about once on average. None is empty.
 * Only the holder of the secret can draw it again.
 * @param {import("../../models/shard.js").Shard} shard
 * @param {string} secret
 * @param {number} round
 */
export function redrawn(shard, secret, round) {
  const seed = sha256(utf8ToBytes(`${secret} ${round}`));
  const draws = new Uint32Array(chacha20(seed, new Uint8Array(12), new Uint8Array(4 * shard.labels.length)).buffer);
  const places = [...draws].flatMap((draw, place) => Array(poisson(draw / 2 ** 32)).fill(place));
  return places.length ? pick(shard, places) : shard;
}

/**
 * The count at this quantile of Poisson's distribution with a mean of one.
 * @param {number} quantile
 */
function poisson(quantile) {
  let count = 0;
  for (let chance = Math.exp(-1), below = chance; below <= quantile; below += chance) chance /= ++count;
  return count;
}
