// The dialog for a chat's system prompt and sampling. A field's name is that of the request's field.
import { request } from "./api.js";

const dialog = document.getElementById("settings-dialog");
const form = dialog.querySelector("form");
const fields = [...form.elements].filter(({ name }) => name);

// The model's own values, which the server knows once it is loaded.
async function showDefaults(model) {
  for (const field of fields) if (field.type === "number") field.placeholder = "default";
  const props = await (await request(`props?model=${encodeURIComponent(model)}`)).json();
  const { params } = props.default_generation_settings;
  for (const field of fields) if (params[field.name] >= 0) field.placeholder = Number(params[field.name].toFixed(4));
}

// Gives the fields that are filled in, or nothing if the user cancels.
export async function editSettings(settings, model) {
  for (const field of fields) field.value = settings[field.name] ?? "";
  showDefaults(model).catch(() => {}); // The page's poll reports a server that is gone.
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  if (!dialog.returnValue) return;
  const filled = fields.filter(({ value }) => value.trim());
  return Object.fromEntries(filled.map(({ name, type, value }) => [name, type === "number" ? Number(value) : value]));
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  dialog.close("save");
});
form.querySelector(".cancel").addEventListener("click", () => dialog.close());
