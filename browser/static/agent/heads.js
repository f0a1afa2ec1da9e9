// Follows device_app/agent/heads.py: fetching the run's bundle and heads, and installing the served one.

import { parseManifest } from "../models/bundle.js";
import { parseHead } from "../models/head.js";
import { parseMeans } from "../models/survey.js";
import { EdgewitError } from "../protocol/errors.js";
import { MAX_HEAD_BYTES } from "../protocol/messages.js";
import { followLabels } from "../store/examples.js";

/** @import { Model } from "../device/model.js" */
/** @import { Head } from "../models/head.js" */
/** @import { Orders } from "../protocol/messages.js" */
/** @import { Store } from "../store/database.js" */
/** @import { Client } from "./client.js" */

const REMEMBERED = 4;
const MAX_MANIFEST_BYTES = 64 * 1024;
const MAX_BUNDLE_MB = 200;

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
   * Predict with what the orders name. The head, its labels and the label means change together.
   * @param {Orders} orders
   */
  async follow({ bundle, head: digest, label_means: meansDigest }) {
    const before = await this.#store.fact("served");
    const manifest = await this.#fetchBundle(bundle);
    const isSameRun = before !== null && !before.isOfEarlierRun;
    const hasSameMeans = isSameRun && before.meansDigest === (meansDigest ?? null);
    if (hasSameMeans && before.bundle === bundle && before.digest === digest) return;
    const head = await this.head(digest, bundle);
    let means = hasSameMeans && head.labels.length === before.head.labels.length ? before.means : null;
    if (meansDigest) means ??= parseMeans(await this.#client.download(meansDigest, MAX_HEAD_BYTES), head);
    if (bundle !== before?.bundle) await this.#model.encode(bundle, []); // before the one that works is given up
    await this.#store.change(
      async (change) => {
        const now = await change.fact("served"); // another tab may have been quicker
        const isRelabelled = JSON.stringify(now?.head.labels) !== JSON.stringify(head.labels);
        if (isRelabelled) await followLabels(change, head.labels, now && !now.isOfEarlierRun ? now.head.labels : []);
        if (isRelabelled || now?.bundle !== bundle) await change.reset("fitted");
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
   * Labels go by their places, so a head to work on may have more than the served one, or other names.
   * @param {string} digest
   * @param {string} bundle
   */
  async head(digest, bundle) {
    const [manifest, served] = [await this.#fetchBundle(bundle), await this.#store.fact("served")];
    const head = this.#fetched.get(digest) ?? parseHead(await this.#client.download(digest, MAX_HEAD_BYTES));
    if (head.featureId !== manifest.featureId || head.width !== manifest.width) {
      throw new EdgewitError("The coordinator's head does not fit its bundle. Tell its operator.");
    }
    if (served && !served.isOfEarlierRun && head.labels.length < served.head.labels.length) {
      throw new EdgewitError("The coordinator's head has fewer labels than this run. Tell its operator.");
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
