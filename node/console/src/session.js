// Signing in and out, and noticing when the node falls silent. A token lasts as long as the tab.

import { call, isRefusal, Silence } from "./api.js";
import { byId, field, onClick, onSubmit, setText } from "./dom.js";
import { messageOf } from "./faults.js";
import { dateTime } from "./format.js";
import { poll } from "./poll.js";

/** @typedef {"full" | "read" | "publish"} Access */

/** A paused node keeps its connections open, so only a deadline finds it out. */
const PATIENCE_MS = 3000;
const MARKS = { full: "", read: "Read only", publish: "Publish only" };

/** @type {Access | undefined} */
let granted;
/** @type {number | undefined} */
let lastAnswerMs;
let tryToken = () => {};

/**
 * @param {string} text
 * @returns {void}
 */
function warn(text) {
  setText(byId("trouble"), text);
  document.body.classList.toggle("stale", text !== "");
}

/**
 * @param {unknown} error
 * @returns {void}
 */
function warnOf(error) {
  const since =
    lastAnswerMs &&
    `The node has not answered since ${dateTime(lastAnswerMs)}. This page may be out of date.`;
  warn((error instanceof Silence && since) || messageOf(error));
}

/** @returns {Promise<Access>} */
async function askAccess() {
  /** @type {{ access: Access }} */
  const { access } = await call("GET", ["access"], { signal: AbortSignal.timeout(PATIENCE_MS) });
  lastAnswerMs = Date.now();
  return access;
}

/**
 * @param {string} complaint
 * @returns {Promise<void>} Once there is a token to try.
 */
function askToken(complaint) {
  sessionStorage.removeItem("token");
  byId("sign-in").hidden = false;
  setText(byId("sign-in-error"), complaint);
  field("sign-in", "token").focus();
  return new Promise((resolve) => {
    tryToken = resolve;
  });
}

onSubmit("sign-in", (value) => {
  const token = value("token").trim();
  // A browser refuses to send other characters in a header, and its error looks like a dead node.
  if (/^[!-~]+$/.test(token)) {
    sessionStorage.setItem("token", token);
    tryToken();
  } else {
    const advice = "A token has only ASCII letters, digits and punctuation. Look for curly quotes or spaces.";
    setText(byId("sign-in-error"), advice);
  }
});

// Loading the page afresh leaves nothing of the node's on it.
onClick("sign-out", () => {
  sessionStorage.removeItem("token");
  location.replace(location.pathname);
});

const heartbeat = poll(async () => {
  try {
    if ((await askAccess()) !== granted) location.reload();
    warn("");
  } catch (error) {
    if (isRefusal(error, "unauthorized")) location.reload();
    else warnOf(error);
  }
});

/** @returns {Promise<Access>} Once the node has let this page in. */
export async function signIn() {
  while (!granted) {
    try {
      granted = await askAccess();
    } catch (error) {
      if (isRefusal(error, "unauthorized")) {
        warn("");
        await askToken(sessionStorage.getItem("token") ? messageOf(error) : "");
      } else {
        warnOf(error);
        await new Promise((resolve) => setTimeout(resolve, 1000));
      }
    }
  }
  warn("");
  field("sign-in", "token").value = "";
  byId("sign-in").hidden = true;
  byId("sign-out").hidden = !sessionStorage.getItem("token");
  setText(byId("access"), MARKS[granted]);
  // By this the style sheet hides the controls that would be refused.
  document.body.dataset.access = granted;
  byId("panels").hidden = false;
  heartbeat.start();
  return granted;
}
