// The node's HTTP API.

/**
 * @typedef {Record<string, string | string[] | undefined>} Query A list repeats its name.
 * @typedef {{ query?: Query, body?: BodyInit, signal?: AbortSignal }} Options
 */

/** The node answered with an error. */
export class Refusal extends Error {
  /** @param {{ code: string, message: string }} error */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/** No answer came, or only a part of one. Each browser has its own obscure words for that. */
export class Silence extends Error {
  constructor() {
    super("The node does not answer.");
  }
}

/** @returns {never} */
function silent() {
  throw new Silence();
}

/**
 * @param {unknown} error
 * @param {string} code
 * @returns {boolean}
 */
export function isRefusal(error, code) {
  return error instanceof Refusal && error.code === code;
}

/**
 * @param {Query} parameters
 * @returns {URLSearchParams}
 */
export function encode(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => [name, value]),
  );
  return new URLSearchParams(pairs.filter(([, value]) => value !== ""));
}

/**
 * @param {string} method
 * @param {string[]} route Below /v1. Each segment is escaped.
 * @param {Options} [options]
 * @returns {Promise<Response>}
 */
export async function send(method, route, { query = {}, ...options } = {}) {
  if (route.some((segment) => /^\.{0,2}$/.test(segment)))
    throw new Error("A name needs a letter or a digit.");
  const token = sessionStorage.getItem("token");
  const reply = await fetch(`v1/${route.map(encodeURIComponent).join("/")}?${encode(query)}`, {
    method,
    headers: token ? { authorization: `Bearer ${token}` } : {},
    // Otherwise a browser holds a request back until an earlier one for the same URL is answered.
    cache: "no-store",
    ...options,
  }).catch(silent);
  if (reply.ok) return reply;
  // A proxy's errors are not JSON, and nor are those for an overlong URL.
  const body = await reply.json().catch(() => undefined);
  throw new Refusal(body?.error ?? { code: "", message: `HTTP ${reply.status} ${reply.statusText}` });
}

/**
 * @template Reply
 * @param {string} method
 * @param {string[]} route
 * @param {Options} [options]
 * @returns {Promise<Reply>}
 */
export async function call(method, route, options) {
  return (await send(method, route, options)).json().catch(silent);
}

/**
 * @param {Response} reply
 * @returns {Promise<Uint8Array<ArrayBuffer>>}
 */
export async function bytesOf(reply) {
  return new Uint8Array(await reply.arrayBuffer().catch(silent));
}

/**
 * A reply of JSON lines. Leaving the loop early closes the connection.
 * @template Line
 * @param {string[]} route
 * @param {Query} query
 * @returns {AsyncGenerator<Line>}
 */
export async function* lines(route, query) {
  const ending = new AbortController();
  const reply = await send("GET", route, { query, signal: ending.signal });
  const reader = reply.body?.getReader() ?? silent();
  const decoder = new TextDecoder();
  let rest = "";
  try {
    for (;;) {
      const { done, value } = await reader.read().catch(silent);
      if (done) return;
      const whole = decoder.decode(value, { stream: true }).split("\n");
      whole[0] = rest + whole[0];
      rest = whole.pop() ?? "";
      for (const line of whole) yield JSON.parse(line);
    }
  } finally {
    ending.abort();
  }
}
