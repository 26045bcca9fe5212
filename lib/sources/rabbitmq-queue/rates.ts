// Rates from the broker's own history of its counters, so that a first sample is as good as any later one.
//
// The broker's ready-made rate covers one statistics interval, five seconds by default. It triples the rate of a
// producer that sends every fifteen seconds, then reads zero, and the policy would size the fleet for the peaks.

/** Enough to hold two rises of a counter that moves every half minute. */
export const HISTORY_SECONDS = 65;
const INTERVAL_SECONDS = 5;
/** Whole numbers of the default interval, so that a steady flow reads as steady. */
const WINDOW_SECONDS = 2 * INTERVAL_SECONDS;
const SHORT_WINDOW_SECONDS = INTERVAL_SECONDS;
/** How far acks plus growth must exceed publishes to be believed instead. */
const CLEARLY = 1.25;

/** One value a second, newest first. */
type Series = readonly number[];

interface QueueHistory {
  publishes: Series;
  acks: Series;
  lengths: Series;
}

interface Rates {
  arrivalRate: number;
  throughput: number;
  lagSeconds: number;
}

export const USUAL_LAG_SECONDS = WINDOW_SECONDS + INTERVAL_SECONDS;

const sum = (values: Series) => values.reduce((total, value) => total + value, 0);
const changes = (series: Series) => series.slice(1).map((older, age) => (series[age] ?? older) - older);
/** A counter falls only when it is reset. */
const rises = (counter: Series) => changes(counter).map((change) => Math.max(0, change));
const mean = (steps: Series, window: number, age = 0) => sum(steps.slice(age, age + window)) / window;

/** Only a broker that counts every second can show a rise in more seconds running than the default interval has. */
function countsEverySecond(steps: Series): boolean {
  let run = 0;
  return steps.some((step) => {
    run = step > 0 ? run + 1 : 0;
    return run > INTERVAL_SECONDS;
  });
}

function rateOf(steps: Series, window: number): { rate: number; seconds: number } {
  const [latest, previous] = steps.flatMap((step, age) => (step > 0 ? [age] : []));
  if (latest === undefined) return { rate: 0, seconds: window };
  // Rises far apart are bursts, or a long statistics interval. Each is spread over its gap until the next is overdue.
  const gap = (previous ?? latest) - latest;
  if (gap > window && latest <= gap + 1) return { rate: (steps[latest] ?? 0) / gap, seconds: gap };
  // Samples are never exactly a window apart, and a lone message must not fall between two.
  const trace = latest < 1.5 * window ? 1 / (1.5 * window) : 0;
  return { rate: mean(steps, window) || trace, seconds: window };
}

export function ratesOf(queues: readonly QueueHistory[]): Rates {
  const all = queues.map((queue) => ({
    publishes: rises(queue.publishes),
    acks: rises(queue.acks),
    growth: changes(queue.lengths),
  }));
  const quick = all.some(({ publishes, acks }) => countsEverySecond(publishes) || countsEverySecond(acks));
  const window = quick ? SHORT_WINDOW_SECONDS : WINDOW_SECONDS;
  // Lengths and acks are reported at different moments, and after a restart a whole backlog appears as one jump.
  // Neither lasts for two windows.
  const sustained = (steps: Series) => Math.min(mean(steps, window), mean(steps, window, window));

  const each = all.map(({ publishes, acks, growth }) => {
    const published = rateOf(publishes, window).rate;
    // Dead letters arrive without being counted as publishes.
    const implied = sustained(acks) + sustained(growth);
    const explained = Math.max(published, mean(publishes, 2 * window));
    return { arrivals: implied > CLEARLY * explained ? implied : published, acked: rateOf(acks, window) };
  });
  return {
    arrivalRate: sum(each.map(({ arrivals }) => arrivals)),
    throughput: sum(each.map(({ acked }) => acked.rate)),
    lagSeconds: Math.max(window, ...each.map(({ acked }) => acked.seconds)) + (quick ? 1 : INTERVAL_SECONDS),
  };
}
