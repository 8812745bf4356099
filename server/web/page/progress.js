// How far the models are that download or load. A progress is {text, fraction}; the fraction may be unknown.
import { events, request } from "./api.js";
import { joined, setText } from "./text.js";

const STAGES = new Map([["downloading", "Downloading"], ["loading", "Loading"]]);

let arriving = new Map(); // By model: {stage, fraction}.
let listening = null; // The AbortController of the stream of events.

async function listen({ signal }) {
  for await (const { model, data } of events(await request("models/sse", undefined, signal))) {
    const known = arriving.get(model);
    if (known && known.stage === data.status) known.fraction = data.progress?.value;
  }
}

// A browser has six connections to a server for all its tabs, so the stream is open only while it is needed.
export function trackArrivals(models) {
  const earlier = arriving;
  arriving = new Map();
  for (const { id, status: { value: stage } } of models) {
    if (STAGES.has(stage)) arriving.set(id, earlier.get(id)?.stage === stage ? earlier.get(id) : { stage });
  }
  if (!arriving.size) {
    listening?.abort();
  } else if (!listening) {
    listening = new AbortController();
    listen(listening).catch(() => {}).finally(() => (listening = null)); // The next poll tries again.
  }
}

export const anyArriving = () => arriving.size > 0;

export function arrival(model) {
  const { stage, fraction } = arriving.get(model) ?? {};
  return stage && { text: `${STAGES.get(stage)} the model`, fraction };
}

export function showProgress(node, progress) {
  node.hidden = !progress;
  if (!progress) return;
  const { text, fraction } = progress;
  const bar = node.querySelector("progress");
  if (fraction >= 0) bar.value = fraction;
  else bar.removeAttribute("value");
  setText(node.querySelector("span"), joined(text, fraction >= 0 && `${Math.floor(100 * fraction)}%`));
}
