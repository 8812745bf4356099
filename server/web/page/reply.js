// Streams a reply from the server into its message.
import { events, request } from "./api.js";
import { arrival } from "./progress.js";
import { joined, tokensPerSecond } from "./text.js";

const TICK_MILLISECONDS = 1000;

export class ReplyWriter {
  speed = "";
  #controller = new AbortController();
  #accepted = 0; // When the server took the request.
  #firstTime = 0;
  #deltas = 0;
  #frame = 0;

  // `draw` shows the message, and `save` stores it.
  constructor(chat, message, { draw, save }) {
    Object.assign(this, { chat, message, draw, save });
  }

  stop() {
    this.#controller.abort();
  }

  // What the reply waits for, until its first token.
  progress() {
    if (this.#firstTime) return;
    if (!this.#accepted) return arrival(this.message.model) ?? { text: "Waiting for the model" };
    const seconds = Math.floor((performance.now() - this.#accepted) / 1000);
    return { text: joined("Reading the prompt", seconds && `${seconds} s`) };
  }

  async write(body) {
    const { message, draw, save } = this;
    const { signal } = this.#controller;
    const ticks = setInterval(() => {
      draw();
      if (this.#firstTime) save();
    }, TICK_MILLISECONDS);
    save();
    try {
      // A server with one model refuses requests until it has loaded.
      while (arrival(message.model) && !signal.aborted) await new Promise((resolve) => setTimeout(resolve, 100));
      const fields = { ...body, model: message.model, stream: true, reasoning_format: "auto" };
      const response = await request("chat/completions", fields, signal);
      this.#accepted = performance.now();
      draw();
      for await (const chunk of events(response)) this.#add(chunk);
      message.note = this.speed;
    } catch (error) {
      Object.assign(message, signal.aborted ? { note: "stopped" } : { note: "", error: error.message });
    }
    clearInterval(ticks);
    cancelAnimationFrame(this.#frame);
    save();
  }

  #add({ choices: [{ delta, finish_reason }], timings }) {
    this.message.content += delta.content ?? "";
    this.message.reasoning_content += delta.reasoning_content ?? "";
    if (timings) {
      const cut = finish_reason === "length" && "reached the limit";
      this.speed = joined(`${timings.predicted_n} tokens`, tokensPerSecond(timings.predicted_per_second), cut);
    } else if (delta.content || delta.reasoning_content) {
      // Until the server's own figure arrives, a delta counts as a token.
      this.#firstTime ||= performance.now();
      const seconds = (performance.now() - this.#firstTime) / 1000;
      if (seconds > 0.2) this.speed = tokensPerSecond(this.#deltas / seconds);
      this.#deltas += 1;
    }
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.draw();
    });
  }
}
