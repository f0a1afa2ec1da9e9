// The small records in a browser's store, with the value that each has until it is first saved.
// Each is kept under its name here, so those names are fixed.

/** @import { Head } from "../models/head.js" */
/** @import { LabelMeans } from "../models/survey.js" */

/**
 * @typedef {object} Served The head that the run serves, and what goes with it.
 * @property {string} bundle
 * @property {string} digest
 * @property {Head} head
 * @property {string | null} meansDigest
 * @property {LabelMeans | null} means
 * @property {boolean} [isOfEarlierRun] The device has joined again since, and has yet to hear what that run serves.
 */

/**
 * @typedef {object} Fitted A head, and the personal part that was fitted to it. It can always be made again.
 * @property {string} code The address of the code that made it, since no other can be trusted to read it.
 * @property {string} digest
 * @property {Head} head
 * @property {ReturnType<typeof import("../models/personal/part.js").blankPersonal>} personal
 * @property {number} examples How many it was fitted to, of which the last has the id `newest`.
 * @property {number} newest
 * @property {number} erasures
 * @property {string} [feedbackKey] That of the examples when its correction for feedback was made.
 */

/**
 * @typedef {object} KnownLabels As in device_app/store/facts.py.
 * @property {string | null} digest The hash of the served head's label list.
 * @property {string[]} names
 * @property {{ run: string, id: string, name: string }[]} ids All that the device has heard, in any run.
 */

/** @typedef {{ id: string, name: string, former?: string, namesake?: { run: string, id: string }, isRemoved?: boolean }} OwnLabel */

export const FACTS = {
  /** The nonce is saved before enrolling, so that a lost answer can be asked for again. */
  link: { name: "", nonce: "", token: "", refusal: "" },

  /** The token of an enrolment that was given up, for as long as the coordinator has not heard. */
  departure: { token: "" },

  revision: { examples: 0, erasures: 0 },

  /** As `Contribution` in device_app/store/facts.py, with a count of the answers that were sent. */
  contribution: { revision: -1, counted: -1, period: 0, uploads: 0 },

  /** As `Holding` there. */
  holding: { check: 0, revision: 0, contradicts: false, overruled: false, unused: /** @type {string[] | undefined} */ ([]) },

  /** A delta waits here until the coordinator has answered it. */
  outbox: /** @type {{ task: string, examples: number | null, body: Uint8Array } | null} */ (null),

  served: /** @type {Served | null} */ (null),
  labels: /** @type {KnownLabels} */ ({ digest: null, names: [], ids: [] }),

  /** As `OwnLabels` there. */
  own: { labels: /** @type {OwnLabel[]} */ ([]) },

  /** As `Offered` there. */
  offered: { since: /** @type {Map<string, number>} */ (new Map()) },

  fitted: /** @type {Fitted | null} */ (null),

  /** As `Guard` in device_app/store/facts.py. An owner who `insists` takes part in secure runs alone. */
  guard: {
    insists: false,
    run: "",
    epsilon: 0,
    delta: 1e-5,
    rho: /** @type {Record<string, number>} */ ({}),
    lastRho: 0,
    secret: "",
  },

  /** As `Consent` there. A `textPrivacy` of 0 is none. */
  consent: { anyBudget: false, ownNoise: false, textPrivacy: 0 },

  /** As `Accounting` there, with each text's account. */
  accounts: {
    run: "",
    rests: 0,
    byText: /** @type {Map<string, import("../models/budgets.js").Account>} */ (new Map()),
  },

  /** As `Keys` there. */
  keys: { keyring: /** @type {import("../federation/secure/keyring.js").Keyring | null} */ (null), used: false },

  /** As `Surveyed` there, in one `run`. */
  surveyed: { run: "", featureId: "", counted: 0, sent: 0, means: /** @type {string | null} */ (null) },

  limits: { paused: false, dailyMinutes: 10, mainsOnly: false },
  spent: { day: "", seconds: 0 },

  /** What the agent is doing, for every tab to show. `progress` is from 0 to 1. */
  activity: { state: "", reason: "", round: 0, progress: /** @type {number | null} */ (null) },

  /** For a bundle in one version of the browser, whether a known text got the right features. */
  checked: { key: "", isRight: true },

  /** The bundle whose latency has been reported. */
  bench: { bundle: "", predictMs: 0 },
};

/** @typedef {typeof FACTS} Facts */
