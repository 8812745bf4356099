// The list of models, and the choice of one for the chat.
import { request } from "./api.js";
import { seriesColor } from "./plot.js";
import { arrival, showProgress } from "./progress.js";
import { fromTemplate, joined, setText, size } from "./text.js";

const list = document.getElementById("models");
const picker = document.getElementById("model");

// Rows are updated in place, so that a button keeps the focus.
let rows = new Map();
let wanted; // The open chat's model, which may be known before the list is.

function facts({ meta, stats }) {
  return joined(
    stats ? `${size(stats.memory_bytes)} in memory` : meta && `${size(meta.size)} on disk`,
    meta && `context ${meta.n_ctx.toLocaleString("en")}`,
    stats?.requests_processing && `${stats.requests_processing} running`,
  );
}

function newRow({ id }, index) {
  const row = fromTemplate("model-template");
  const button = row.querySelector("button");
  row.querySelector("strong").textContent = id;
  row.style.setProperty("--series", seriesColor(index));
  button.addEventListener("click", () => {
    row.dataset.refusal = "";
    request(`models/${button.value}`, { model: id }).catch((error) => (row.dataset.refusal = error.message));
  });
  return row;
}

function updateRow(row, model) {
  const { value, failed, error } = model.status;
  const state = failed && value === "unloaded" ? "failed" : value;
  if (state !== row.dataset.state) Object.assign(row.dataset, { state, refusal: "" });
  const button = row.querySelector("button");
  button.value = value === "unloaded" ? "load" : "unload";
  for (const [selector, text] of Object.entries({
    "button": value === "unloaded" ? "Load" : "Unload",
    ".state": state,
    ".facts": facts(model),
    ".error": row.dataset.refusal || error || "",
  })) {
    setText(row.querySelector(selector), text);
  }
  showProgress(row.querySelector(".progress"), arrival(model.id));
}

function replaceRows(models) {
  const chosen = models.find(({ id }) => id === (picker.value || wanted)) ?? models.find(({ stats }) => stats);
  rows = new Map(models.map((model, index) => [model.id, newRow(model, index)]));
  list.replaceChildren(...rows.values());
  picker.replaceChildren(...models.map(({ id }) => new Option(id, id, false, id === chosen?.id)));
}

export function chooseModel(id) {
  wanted = id;
  if (rows.has(id)) picker.value = id;
}

export function showModels(models) {
  if (models.length !== rows.size || models.some(({ id }) => !rows.has(id))) replaceRows(models);
  for (const model of models) updateRow(rows.get(model.id), model);
  document.getElementById("no-models").hidden = models.length > 0;
}
