// The newest jobs, kept current by the server's events.

import { get } from "./api.js";

const PAGE = 50;
const RECONNECT_MS = 3000;

/** It sends `change` with `{id, job}`, where a deleted job is null; or with no detail, if any may have changed. */
export class LiveJobs extends EventTarget {
  jobs = new Map();
  hasOlder = false;
  #limit = PAGE;
  #heardWhileListing = null;
  #stream = null;

  /** A browser allows six connections to a server, so a tab that nobody sees gives its own up. */
  constructor() {
    super();
    document.addEventListener("visibilitychange", () => this.#connect());
    this.#connect();
  }

  newest() {
    return [...this.jobs.values()].sort((a, b) => b.created_at.localeCompare(a.created_at));
  }

  showOlder() {
    this.#limit = Math.min(1000, this.#limit + 2 * PAGE);
    return this.#list();
  }

  #connect() {
    this.#stream?.close();
    if (document.hidden) return;
    const stream = (this.#stream = new EventSource("v1/events"));
    stream.addEventListener("ready", () => this.#list());
    stream.addEventListener("job", ({ data }) => this.#hear(JSON.parse(data).id, JSON.parse(data)));
    stream.addEventListener("deleted", ({ data }) => this.#hear(JSON.parse(data).id, null));
    // It retries a broken connection by itself, but not an error page from a proxy.
    stream.onerror = () => stream.readyState === stream.CLOSED && setTimeout(() => this.#connect(), RECONNECT_MS);
  }

  async #list() {
    const heard = (this.#heardWhileListing = new Map());
    const { jobs, next } = await get("v1/jobs", { limit: this.#limit });
    if (heard !== this.#heardWhileListing) return;
    this.#heardWhileListing = null;
    this.jobs = new Map([...jobs.map((job) => [job.id, job]), ...heard].filter(([id]) => heard.get(id) !== null));
    this.hasOlder = next !== null && this.#limit < 1000;
    this.dispatchEvent(new CustomEvent("change"));
  }

  #hear(id, job) {
    this.#heardWhileListing?.set(id, job);
    if (job) this.jobs.set(id, job);
    else this.jobs.delete(id);
    if (this.jobs.size > this.#limit) {
      for (const old of this.newest().slice(this.#limit)) this.jobs.delete(old.id);
      this.hasOlder = this.#limit < 1000;
    }
    this.dispatchEvent(new CustomEvent("change", { detail: { id, job } }));
  }
}
