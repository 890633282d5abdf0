// The files of the project's script folder, or of a subscription's.

import { fromBase64, get, request, t, translated, withQuery } from "./basics.js";

const MOST_BYTES = 8 << 20;
// As base64, this fits a request's body.
const PART_BYTES = 180 << 10;

const base64 = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
export const keyOf = (path) =>
  base64(new TextEncoder().encode(path)).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");

export class ScriptFiles {
  constructor(subscription) {
    this.subscription = subscription;
  }

  address(query) {
    return withQuery("/scripts", { subscription: this.subscription, ...query });
  }

  #get(path, query) {
    return get(path, { subscription: this.subscription, ...query });
  }

  async #change(method, path, action, body, headers) {
    const target = withQuery(`scripts/${keyOf(path)}${action}`, { subscription: this.subscription });
    return (await request(method, target, { body, headers })).body;
  }

  list(folder, after) {
    return this.#get("scripts", { folder: keyOf(folder), limit: 64, after_key: after });
  }

  /** With all of its bytes as `blob`, unless it has more than `mostBytes`. */
  async read(path, mostBytes = MOST_BYTES) {
    const first = await this.#get(`scripts/${keyOf(path)}`);
    if (first.bytes > mostBytes) return first;
    const parts = [first];
    while (parts.at(-1).nextOffset) {
      parts.push(await this.#get(`scripts/${first.key}`, { offset: parts.at(-1).nextOffset }));
      if (parts.at(-1).etag !== first.etag) throw new Error(t("The file changed while it was read. Try again."));
    }
    return { ...first, blob: new Blob(parts.map((part) => fromBase64(part.base64))) };
  }

  /** A large file is put together under another name, so that no job sees half of it. */
  async write(path, blob, headers = {}) {
    if (blob.size > MOST_BYTES) throw new Error(translated("error.script_too_large", "A script may be up to 8 MiB."));
    const bytes = new Uint8Array(await blob.arrayBuffer());
    if (bytes.length <= PART_BYTES) return this.#change("PUT", path, "", { base64: base64(bytes) }, headers);
    const scratch = `.upload-${crypto.getRandomValues(new Uint32Array(1))}`;
    try {
      for (let start = 0; start < bytes.length; start += PART_BYTES) {
        const body = { base64: base64(bytes.subarray(start, start + PART_BYTES)), append: start > 0 };
        await this.#change("PUT", scratch, "", body);
      }
      // A rename takes no If-Match, so that is tested by appending nothing.
      if (headers["If-Match"]) await this.#change("PUT", path, "", { text: "", append: true }, headers);
      await this.rename(scratch, path, !headers["If-None-Match"]);
    } catch (error) {
      await this.remove(scratch).catch(() => {});
      throw error.code === "script_exists" ? Object.assign(error, { status: 412 }) : error;
    }
  }

  rename(path, to, replace = false) {
    return this.#change("POST", path, "/rename", { path: to, replace });
  }

  remove(path) {
    return this.#change("DELETE", path, "");
  }
}
