// Follows device_app/agent/heads.py: fetching the run's bundle and heads, and installing the served one.

import { MAX_MANIFEST_BYTES, parseManifest } from "../models/bundle.js";
import { parseHead } from "../models/head.js";
import { parseMeans } from "../models/survey.js";
import { EdgewitError } from "../protocol/errors.js";
import { MAX_HEAD_BYTES } from "../protocol/messages.js";
import { areSame, followLabels, knownLabels } from "../store/labels.js";

/** @import { Model } from "../device/model.js" */
/** @import { Head } from "../models/head.js" */
/** @import { CheckInReply } from "../protocol/messages.js" */
/** @import { Change, Store } from "../store/database.js" */
/** @import { LabelList } from "../store/labels.js" */
/** @import { Client } from "./client.js" */

const REMEMBERED = 4;
const MAX_BUNDLE_MB = 200;
const DIFFERENT_LABELS = "The coordinator's heads differ in their labels. Tell its operator.";

export class Heads {
  /** @type {Map<string, Head>} */
  #fetched = new Map();
  /** @type {{ digest: string, manifest: ReturnType<typeof parseManifest> } | null} */
  #bundle = null;
  #store;
  #model;
  #client;
  #progress;

  /**
   * @param {Store} store
   * @param {Model} model
   * @param {Client} client
   * @param {(share: number) => void} progress Of a bundle's download.
   */
  constructor(store, model, client, progress) {
    this.#store = store;
    this.#model = model;
    this.#client = client;
    this.#progress = progress;
  }

  /**
   * Predict with what the reply names. The head, its labels and the label means change together.
   * @param {CheckInReply} reply
   */
  async follow({ bundle, head: digest, label_list: listDigest, label_means: meansDigest }) {
    const [before, known] = [await this.#store.fact("served"), await knownLabels(this.#store)];
    const manifest = await this.#fetchBundle(bundle);
    const hasSameLabels = before !== null && !before.isOfEarlierRun && known.digest === listDigest;
    const hasSameMeans = hasSameLabels && before.bundle === bundle && before.meansDigest === (meansDigest ?? null);
    if (hasSameMeans && before.digest === digest) return;
    const head = await this.#fetchHead(digest, bundle);
    const list = hasSameLabels ? null : await this.#fetchLabelList(listDigest, head);
    let means = hasSameMeans ? before.means : null;
    if (meansDigest) means ??= parseMeans(await this.#client.download(meansDigest, MAX_HEAD_BYTES), head);
    if (bundle !== before?.bundle) await this.#model.encode(bundle, []); // before the one that works is given up
    await this.#store.change(
      async (change) => {
        const now = await change.fact("served"); // another tab may have been quicker
        if (!list) await checkLabels(change, head);
        const isRelabelled = list && (await followLabels(change, list, listDigest));
        if (isRelabelled || now?.bundle !== bundle || now.head.multiLabel !== head.multiLabel) await change.reset("fitted");
        if (now?.head.featureId !== head.featureId) await change.features.clear();
        const kept = [bundle, ...Object.values(manifest.files).map(({ sha256 }) => sha256)];
        for (const blob of await change.blobs.getAllKeys()) {
          if (!kept.includes(String(blob))) await change.blobs.delete(blob);
        }
        await change.save("served", { bundle, digest, head, meansDigest: meansDigest ?? null, means });
      },
      { durable: bundle !== before?.bundle },
    );
  }

  /**
   * A head to work on.
   * @param {string} digest
   * @param {string} bundle
   */
  async head(digest, bundle) {
    const head = await this.#fetchHead(digest, bundle);
    await checkLabels(this.#store, head);
    if (head.multiLabel !== Boolean((await this.#model.served()).head.multiLabel)) throw new EdgewitError(DIFFERENT_LABELS);
    return head;
  }

  /** @type {(digest: string, head: Head) => Promise<LabelList>} */
  async #fetchLabelList(digest, head) {
    /** @type {LabelList} */
    const list = JSON.parse(new TextDecoder().decode(await this.#client.download(digest, MAX_HEAD_BYTES)));
    const [names, ids] = [list.labels.map(({ name }) => name), new Set(list.labels.map(({ id }) => id))];
    if (!areSame(names, head.labels) || ids.size < names.length) {
      throw new EdgewitError("The coordinator's list of labels does not fit its head. Tell its operator.");
    }
    return list;
  }

  /** @type {(digest: string, bundle: string) => Promise<Head>} */
  async #fetchHead(digest, bundle) {
    const manifest = await this.#fetchBundle(bundle);
    const head = this.#fetched.get(digest) ?? parseHead(await this.#client.download(digest, MAX_HEAD_BYTES));
    if (head.featureId !== manifest.featureId || head.width !== manifest.width) {
      throw new EdgewitError("The coordinator's head does not fit its bundle. Tell its operator.");
    }
    this.#fetched.delete(digest);
    this.#fetched = new Map([...this.#fetched, /** @type {const} */ ([digest, head])].slice(-REMEMBERED));
    return head;
  }

  /** @param {string} digest */
  async #fetchBundle(digest) {
    if (this.#bundle?.digest === digest) return this.#bundle.manifest;
    await this.#fetchBlob(digest, MAX_MANIFEST_BYTES);
    const manifest = parseManifest(await this.#store.blob(digest));
    const files = Object.values(manifest.files);
    const total = files.reduce((sum, { bytes }) => sum + bytes, 0);
    if (total > MAX_BUNDLE_MB * 1e6) {
      throw new EdgewitError(
        `This run's model is ${Math.round(total / 1e6)} MB, and a browser takes up to ${MAX_BUNDLE_MB}. Tell its operator.`,
      );
    }
    let done = 0;
    for (const { sha256, bytes } of files) {
      await this.#fetchBlob(sha256, bytes, (arrived) => this.#progress((done + arrived) / total));
      done += bytes;
    }
    this.#bundle = { digest, manifest };
    return manifest;
  }

  /** @type {(digest: string, cap: number, progress?: (bytes: number) => void) => Promise<void>} */
  async #fetchBlob(digest, cap, progress) {
    if (await (await this.#store.open()).getKey("blobs", digest)) return;
    const data = await this.#client.download(digest, cap, progress);
    await this.#store.change((change) => change.blobs.put(data, digest));
  }
}

/**
 * All heads that come with one list of labels have its names, which are the stored examples' too.
 * @type {(store: Store | Change, head: Head) => Promise<void>}
 */
async function checkLabels(store, head) {
  if (!areSame(head.labels, (await knownLabels(store)).names)) {
    throw new EdgewitError(DIFFERENT_LABELS);
  }
}
