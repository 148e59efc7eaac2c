// Keeping a part of the page fresh.

/**
 * Repeats some work while the page is in sight. No two runs overlap, so an old reply never overwrites a newer one.
 * @param {() => Promise<void>} work It reports its own failures.
 * @param {number} [pauseMs]
 * @returns {{ start: () => void, wake: () => void }} `wake` asks for a run as soon as may be.
 */
export function poll(work, pauseMs = 1000) {
  let wake = () => {};
  const start = async () => {
    document.addEventListener("visibilitychange", () => wake());
    for (;;) {
      const woken = new Promise((resolve) => {
        wake = () => resolve(undefined);
      });
      if (!document.hidden) await work();
      const timer = setTimeout(wake, pauseMs);
      await woken;
      clearTimeout(timer);
    }
  };
  return { start, wake: () => wake() };
}
