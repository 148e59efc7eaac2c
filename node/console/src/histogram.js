// When the hits were published. The bars cover the whole answer, and not only the rows that are shown.

import { button, byId, element, setText } from "./dom.js";
import { attempt } from "./faults.js";
import { counted, dateTime, figure, period } from "./format.js";
import { askCount, askPage, doubtsOf } from "./question.js";

/**
 * @typedef {import("./question.js").Question} Question
 * @typedef {{ sinceMs: number, untilMs: number }} Span
 * @typedef {Span & import("./question.js").Answer & { count: number }} Bar
 * @typedef {(span: Span) => Promise<Bar>} Counter
 */

const MINUTE_MS = 60_000;
const STEPS_MS = [
  ...[1, 2, 5, 10, 30].map((seconds) => seconds * 1000),
  ...[1, 2, 5, 10, 30].map((minutes) => minutes * MINUTE_MS),
  ...[1, 2, 6, 12].map((hours) => hours * 60 * MINUTE_MS),
  ...[1, 2, 7, 14, 30, 90, 180, 365, 1000, 10_000].map((days) => days * 24 * 60 * MINUTE_MS),
];
const FIRST_HITS = 500;
const BARS_MIN = 6;
const BARS_MAX = 24;
/** Wide enough for a finger. */
const BAR_WIDTH_MIN_PX = 48;
/** A browser has six connections to a host, and the rest of the page needs some. */
const COUNTS_AT_ONCE = 2;

/**
 * Round local times, of which the last holds the newest hit, and none is outside the question's own period.
 * @param {Question} question
 * @param {number} newestMs
 * @param {number} stepMs
 * @param {number} length
 * @returns {Span[]}
 */
function spansOf({ since, until }, newestMs, stepMs, length) {
  const zoneMs = new Date(newestMs).getTimezoneOffset() * MINUTE_MS;
  const endMs = (Math.floor((newestMs - zoneMs) / stepMs) + 1) * stepMs + zoneMs;
  const spans = Array.from({ length }, (_, index) => ({
    sinceMs: Math.max(endMs - (length - index) * stepMs, since ? Date.parse(since) : 0),
    untilMs: Math.min(endMs - (length - index - 1) * stepMs, until ? Date.parse(until) : Infinity),
  }));
  return spans.filter(({ sinceMs, untilMs }) => sinceMs < untilMs);
}

/**
 * A count asks every member, and waits for one that is down. So if all the hits are at hand, they are counted here.
 * @param {Question} question
 * @param {Awaited<ReturnType<typeof askPage>>} page The first.
 * @param {AbortSignal} signal
 * @returns {Counter}
 */
function counter(question, { hits, next, ...answer }, signal) {
  const times = hits.map((hit) => Date.parse(hit.published));
  return async (span) => {
    const { sinceMs, untilMs } = span;
    if (!next)
      return { ...span, ...answer, count: times.filter((it) => sinceMs <= it && it < untilMs).length };
    const since = new Date(sinceMs).toISOString();
    const until = new Date(untilMs).toISOString();
    return { ...span, ...(await askCount({ ...question, since, until }, signal)) };
  };
}

/**
 * The node cannot give the oldest hit, so this bisects for the finest step that leaves none before the first bar.
 * @param {number} beginningMs Of the question's period.
 * @param {(stepMs: number) => Span[]} spansBy
 * @param {Counter} count
 * @returns {Promise<number>}
 */
async function finestStep(beginningMs, spansBy, count) {
  let low = 0;
  let high = STEPS_MS.length - 1;
  while (low < high) {
    const middle = (low + high) >> 1;
    const untilMs = spansBy(STEPS_MS[middle])[0].sinceMs;
    if (untilMs === beginningMs || (await count({ sinceMs: beginningMs, untilMs })).count === 0)
      high = middle;
    else low = middle + 1;
  }
  return STEPS_MS[low];
}

/**
 * @param {Span[]} spans
 * @param {Counter} count
 * @returns {Promise<Bar[]>}
 */
async function countEach(spans, count) {
  /** @type {Bar[]} */
  const bars = [];
  const waiting = spans.entries();
  const work = async () => {
    for (const [index, span] of waiting) bars[index] = await count(span);
  };
  await Promise.all(Array.from({ length: COUNTS_AT_ONCE }, work));
  return bars;
}

/**
 * @param {Bar[]} bars
 * @param {number} stepMs
 * @param {(sinceMs: number, untilMs: number) => void} zoom
 * @returns {void}
 */
function draw(bars, stepMs, zoom) {
  const most = Math.max(1, ...bars.map((bar) => bar.count));
  const drawn = bars.map(({ sinceMs, untilMs, count }) => {
    const description = `${counted(count, "document")} from ${dateTime(sinceMs)} to ${dateTime(untilMs)}`;
    const bar = button(count > 0 ? figure(count) : "", () => zoom(sinceMs, untilMs), { description });
    const fill = element("span", "");
    fill.style.setProperty("--share", String(count / most));
    fill.hidden = count === 0;
    bar.title = description;
    bar.append(fill);
    return bar;
  });
  byId("bars").replaceChildren(...drawn);
  const axis = [
    dateTime(bars[0].sinceMs),
    `${period(stepMs)} a bar`,
    dateTime(bars[bars.length - 1].untilMs),
  ];
  byId("axis").replaceChildren(...axis.map((text) => element("span", "", text)));
  setText(byId("histogram-doubts"), doubtsOf(bars));
}

/**
 * @param {Question} question
 * @param {AbortSignal} signal
 * @param {(sinceMs: number, untilMs: number) => void} zoom
 * @returns {Promise<void>}
 */
export function showHistogram(question, signal, zoom) {
  const show = async () => {
    const page = await askPage(question, { newest: "true", limit: String(FIRST_HITS) }, signal);
    const [newest] = page.hits;
    byId("histogram").hidden = !newest;
    if (!newest) return;
    const fitting = Math.floor(byId("histogram").clientWidth / BAR_WIDTH_MIN_PX);
    const length = Math.min(BARS_MAX, Math.max(BARS_MIN, fitting));
    /** @type {(stepMs: number) => Span[]} */
    const spansBy = (stepMs) => spansOf(question, Date.parse(newest.published), stepMs, length);
    const count = counter(question, page, signal);
    const stepMs = await finestStep(Date.parse(question.since) || 0, spansBy, count);
    draw(await countEach(spansBy(stepMs), count), stepMs, zoom);
  };
  // Its room is taken at once, so that the table does not move from under a pointer later.
  for (const id of ["bars", "histogram-doubts"]) setText(byId(id), "");
  setText(byId("axis"), "Counting…");
  byId("histogram").hidden = false;
  return attempt(byId("histogram-error"), show, signal);
}
