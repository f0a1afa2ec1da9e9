// Follows federation/secure/masker.py: a device's masked input and, as a member, its signature and its share.

import { LEAST_FLOOR, MAX_ANSWER_BYTES, roomOf, textMu } from "../../protocol/messages.js";
import { randomBytes } from "../../runtime/@noble/hashes/utils.js";
import { queryFor } from "../queries/all.js";
import { Form, NoisedForm } from "./forms.js";
import { newKeyring, secretFor } from "./keyring.js";
import { addTo, evaluate, outsiders, SEED_BYTES } from "./masks.js";
import { Committee, SumError, termsOf } from "./seals.js";

/** @import { Sum, Task } from "../../protocol/messages.js" */
/** @import { Answer, Own } from "../queries/all.js" */
/** @import { Keyring } from "./keyring.js" */

/**
 * An answer, or why the device has none. Throws a `SumError` if the task breaks the protocol.
 * @type {(task: Task, told: Sum, own: Own) => Promise<Answer | string>}
 */
export async function answerInSum(task, told, own) {
  const committee = new Committee(told);
  if (task.kind === "sign") return signature(told, committee, own);
  if (task.kind === "unmask") return share(told, committee, own);
  const { settings } = task, query = queryFor(told.purpose, settings);
  const { parts, isWide } = query.addends(settings, await own.head());
  const form = textMu(settings)
    ? new NoisedForm(parts, told, settings, await own.addsAllNoise())
    : new Form(parts, told, settings.dp_noise, isWide);
  if (told.terms !== termsOf(task) || String(told.shape) !== String(form.shape)) {
    throw new SumError("it was told other terms than the sum has");
  }
  if (!(LEAST_FLOOR <= told.least && told.least <= told.cohort)) {
    throw new SumError(`it may be opened with ${told.least} devices, and the floor is ${LEAST_FLOOR}`);
  }
  const figures = await query.figures(own, task);
  if (!figures) return "It has nothing to add to that sum.";
  const input = masked(form.noised(form.encode(figures)), told, await own.keyring());
  if (form.noise && (await own.charge(form.noise))) throw new SumError("its privacy budget is spent");
  return input;
}

/**
 * An input of these whole numbers, under a mask that only the committee can take off.
 * @type {(numbers: Float64Array, told: Sum, keyring: Keyring) => Answer}
 */
export function masked(numbers, told, keyring) {
  const committee = new Committee(told), seeds = outsiders(committee.members).map(() => randomBytes(SEED_BYTES));
  const [words, seal] = [evaluate(0, committee.members, [seeds], told.shape), committee.seal(seeds, keyring)];
  for (let row = 0; row < told.shape[0]; row++) addTo(words, row, numbers);
  return { tensors: { masked: { shape: told.shape, data: words }, seal: { shape: [seal.length], data: seal } } };
}

/**
 * A member signs one list for a sum. Two sums that differed by one device would give away its input.
 * @type {(told: Sum, committee: Committee, own: Own) => Promise<Answer>}
 */
async function signature(told, committee, own) {
  placeIn(told, await own.keyring());
  await checkedSeals(told, committee, own);
  // It is read and written in one transaction, since another tab may be asked to sign another list.
  const keyring = await own.changeKeyring((before) => {
    placeIn(told, before);
    const isRepeat = told.number === before.signedNumber && told.inputs === before.signedList;
    if (told.number > before.signedNumber || isRepeat) {
      return { ...before, signedNumber: told.number, signedList: told.inputs ?? "" };
    }
    return newKeyring(before.signing);
  });
  if (keyring.signedList !== told.inputs) {
    throw new SumError("it has signed for that sum or a later one, so it has made new keys");
  }
  const data = committee.signList(keyring);
  return { tensors: { sign: { shape: [data.length], data } } };
}

/**
 * Over half of the committee must have signed the list, so that no other list can have as many.
 * @type {(told: Sum, committee: Committee, own: Own) => Promise<Answer>}
 */
async function share(told, committee, own) {
  const { member, secret } = placeIn(told, await own.keyring());
  if (committee.countSigners() < committee.threshold) throw new SumError("too few of its committee have signed its list");
  const senders = (await checkedSeals(told, committee, own)).map((seal) => committee.seedsIn(seal, member, secret));
  return { tensors: { unmask: { shape: told.shape, data: evaluate(member, committee.members, senders, told.shape) } } };
}

/** @type {(told: Sum, keyring: Keyring) => { member: number, secret: Uint8Array }} */
function placeIn(told, keyring) {
  for (const [place, keys] of told.committee.entries()) {
    const secret = secretFor(keyring, keys);
    if (secret) return { member: place + 1, secret };
  }
  throw new SumError("it does not have the keys of any member of its committee");
}

/** @type {(told: Sum, committee: Committee, own: Own) => Promise<Uint8Array[]>} */
async function checkedSeals(told, committee, own) {
  if (!told.inputs || 4 * told.shape[0] * told.shape[1] > MAX_ANSWER_BYTES) {
    throw new SumError("it has no list of inputs, or they are too long");
  }
  return committee.sealsIn(await own.fetch(told.inputs, roomOf(told) * committee.sealBytes));
}
