// Follows federation/queries: the device's half of each. To add one, write a file like survey.js, and list it here.

import { textMu } from "../../protocol/messages.js";
import { BOUNDED } from "./bounded.js";
import { survey } from "./survey.js";
import { training } from "./training.js";
import { validation } from "./validation.js";

/** @import { Head } from "../../models/head.js" */
/** @import { Metrics, Task } from "../../protocol/messages.js" */
/** @import { Tensors, TypedArray } from "../../protocol/tensors.js" */
/** @import { Figures, Part } from "../secure/forms.js" */
/** @import { Keyring } from "../secure/keyring.js" */

/** @typedef {{ tensors: Tensors<TypedArray>, examples?: number }} Answer */

/**
 * @typedef {object} Own What a query may ask of the device, for one task. It is Python's `Cohort`, of one device.
 * @property {string} name
 * @property {() => Promise<Head>} head
 * @property {(unsurveyed?: boolean) => Promise<{ shard: import("../../models/shard.js").Shard, isFirst: boolean }>} examples
 * @property {() => void} noteSurveyed
 * @property {() => Promise<{ delta: Tensors, examples: number } | null>} train
 * @property {() => Promise<Metrics | null>} validate
 * @property {(noise: number) => Promise<string>} charge Returns why the input must not leave, or nothing.
 * @property {() => Promise<Record<string, Float64Array> | null>} spend The task's figures under `text_privacy`, paid for.
 * @property {() => Promise<boolean>} addsAllNoise
 * @property {() => Promise<Keyring>} keyring
 * @property {(change: (before: Keyring) => Keyring) => Promise<Keyring>} changeKeyring It is on the disk on return.
 * @property {(digest: string, cap: number) => Promise<Uint8Array>} fetch
 */

/**
 * @typedef {object} Query `answer` and `figures` give null if the device has nothing to send.
 * @property {(own: Own, task: Task) => Promise<Answer | null>} answer
 * @property {(own: Own, task: Task) => Promise<Figures | null>} figures
 * @property {(settings: any, head: Head) => { parts: Record<string, Part>, isWide: boolean }} addends
 */

/** @type {Record<string, Query>} */
export const QUERIES = { survey, evaluate: validation, train: training };

/**
 * Under `text_privacy` there are only the queries that keep to it.
 * @type {(kind: string, settings: any) => Query}
 */
export const queryFor = (kind, settings) => (textMu(settings) ? BOUNDED : QUERIES)[kind];

/** Those of all the queries, with or without `text_privacy`. */
export const KINDS = Object.keys({ ...QUERIES, ...BOUNDED });
