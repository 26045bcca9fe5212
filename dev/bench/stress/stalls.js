// Loaded ahead of a worker. It prints the length of each stall of the event loop, among the lines of the log.
const TICK_MS = 20;
let last = performance.now();

setInterval(() => {
  const now = performance.now();
  const stall = now - last - TICK_MS;
  last = now;
  if (stall > TICK_MS) console.log(`stall ${stall.toFixed(0)}`);
}, TICK_MS).unref();
