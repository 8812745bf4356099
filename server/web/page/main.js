// Keeps the page in step with the server. Listing models neither loads one nor keeps it awake.
import { request } from "./api.js";
import "./chat.js";
import { showModels } from "./models.js";
import "./panels.js";
import { plotThroughput } from "./plot.js";
import { anyArriving, trackArrivals } from "./progress.js";

const POLL_MILLISECONDS = 1000;
const trouble = document.getElementById("trouble");

async function poll() {
  try {
    if (document.hidden && !anyArriving()) return; // A reply may wait for the arrival.
    const { data } = await (await request("models")).json();
    trackArrivals(data);
    showModels(data);
    plotThroughput(data);
    trouble.hidden = true;
  } catch (error) {
    trouble.textContent = `No answer from the server: ${error.message}`;
    trouble.hidden = false;
  } finally {
    setTimeout(poll, POLL_MILLISECONDS);
  }
}

poll();
