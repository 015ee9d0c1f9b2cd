// Calls to the server. Addresses are relative, so the page also works behind a proxy's prefix.

const TOKEN_KEY = "driftline-token";
const BUSY_RETRIES = 3;

export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  set: (text) => sessionStorage.setItem(TOKEN_KEY, text),
};

/** A refusal. `status` and `field` are those of the problem document. */
export class Problem extends Error {
  constructor({ detail, status, field }) {
    super(detail);
    Object.assign(this, { status, field });
  }
}

export async function call(method, path, { query = {}, body } = {}, retries = 0) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => (value ?? "") !== ""));
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const response = await fetch(given.size ? `${path}?${given}` : path, { method, headers, body }).catch(() => {
    throw new Problem({ detail: "The server does not answer." });
  });
  if (response.ok) return response;
  if (response.status === 429 && retries) {
    await new Promise((resume) => setTimeout(resume, 1000 * response.headers.get("Retry-After")));
    return call(method, path, { query, body }, retries - 1);
  }
  const unexplained = { detail: `The server answered ${response.status}.`, status: response.status };
  throw new Problem(await response.json().catch(() => unexplained));
}

export const get = async (path, query) => (await call("GET", path, { query }, BUSY_RETRIES)).json();

export const post = async (path, options) => (await call("POST", path, options)).json();

/** Wraps a loader so that only the answer to its latest call is used. */
export function latestOnly(load, use, fail) {
  let latest = 0;
  return async (...parameters) => {
    const mine = ++latest;
    try {
      const answer = await load(...parameters);
      if (mine === latest) use(answer);
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      if (mine === latest) fail(error);
    }
  };
}
