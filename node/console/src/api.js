// The node's HTTP API.

export class Refusal extends Error {
  /** @param {{ code: string, message: string }} error */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/**
 * It lasts as long as the tab.
 * @param {string} token
 * @returns {void}
 */
export function useToken(token) {
  sessionStorage.setItem("token", token.trim());
}

/**
 * @param {string} method
 * @param {string[]} route Below /v1. Each segment is escaped.
 * @param {{ query?: Record<string, string>, body?: BodyInit, signal?: AbortSignal }} [options]
 * @returns {Promise<Response>}
 */
export async function send(method, route, { query = {}, ...options } = {}) {
  if (route.some((segment) => /^\.*$/.test(segment))) throw new Error("a name needs a letter or a digit");
  const token = sessionStorage.getItem("token");
  const url = `v1/${route.map(encodeURIComponent).join("/")}?${new URLSearchParams(query)}`;
  const reply = await fetch(url, {
    method,
    headers: token ? { authorization: `Bearer ${token}` } : {},
    ...options,
  });
  if (!reply.ok) throw new Refusal((await reply.json()).error);
  return reply;
}

/**
 * @template Reply
 * @param {Parameters<typeof send>} request
 * @returns {Promise<Reply>}
 */
export async function call(...request) {
  return (await send(...request)).json();
}

/**
 * @param {Response} reply
 * @returns {AsyncGenerator<string>}
 */
export async function* lines(reply) {
  let rest = "";
  const reader = reply.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
    const whole = read.value.split("\n");
    whole[0] = rest + whole[0];
    rest = whole.pop() ?? "";
    yield* whole;
  }
}

/**
 * A bare XPath, or a filter in JSON, which no XPath begins like.
 * @param {string} text
 * @returns {object}
 */
export function filterOf(text) {
  return text.trimStart().startsWith("{") ? JSON.parse(text) : { xpath: text };
}

/**
 * A document's text, in the encoding of its byte order mark or its declaration.
 * @param {string} id
 * @returns {Promise<string>}
 */
export async function documentText(id) {
  const bytes = new Uint8Array(await (await send("GET", ["documents", id])).arrayBuffer());
  const head = String.fromCharCode(...bytes.subarray(0, 200));
  const marked = { "\xff\xfe": "utf-16le", "\xfe\xff": "utf-16be" }[head.slice(0, 2)];
  return new TextDecoder(marked ?? head.match(/^\s*<\?xml[^>]*encoding\s*=\s*["']([\w-]+)/)?.[1]).decode(
    bytes,
  );
}
