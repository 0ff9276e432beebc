/** Waiting and repeating. */

export function sleep(seconds) {
  return new Promise((resolve) => setTimeout(resolve, seconds * 1000));
}

/**
 * Calls `refresh` every so often while the tab is visible, never twice at once, until `signal` is
 * aborted. Returns a function that brings the next call forward.
 */
export function poll(refresh, { seconds, signal, now = false }) {
  let due = Promise.withResolvers();
  const hurry = () => due.resolve();

  async function repeat() {
    for (;;) {
      await Promise.race([due.promise, sleep(seconds)]);
      if (signal?.aborted) return;
      due = Promise.withResolvers();
      // What is shown stays as it is until a later call succeeds.
      if (!document.hidden) await refresh().catch(console.warn);
    }
  }

  document.addEventListener("visibilitychange", hurry, { signal });
  if (now) hurry();
  repeat();
  return hurry;
}

/** Makes a function that asks for `paint` to be called, once, before the next frame. */
export function oncePerFrame(paint) {
  let requested = false;
  return () => {
    if (requested) return;
    requested = true;
    requestAnimationFrame(() => {
      requested = false;
      paint();
    });
  };
}
