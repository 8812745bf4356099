// Calls to the server. Paths are relative, so the page works under any prefix.

const KEY = `iskra-key:${location.pathname}`;
const dialog = document.getElementById("key-dialog");
const input = document.getElementById("key");

document.getElementById("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem(KEY, input.value.trim());
  input.value = "";
  dialog.close();
});

async function askForKey(refused) {
  document.getElementById("key-hint").textContent = refused
    ? "The server refused that key."
    : "This server needs one. It is kept until you close the tab.";
  if (!dialog.open) dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
}

// A POST if there is a body. Throws the server's message.
export async function request(path, body, signal) {
  const key = sessionStorage.getItem(KEY);
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
    body: JSON.stringify(body),
    signal,
  });
  if (response.ok) return response;
  const failure = await response.json().catch(() => null);
  if (response.status !== 401) throw new Error(failure?.error?.message ?? `HTTP ${response.status}`);
  await askForKey(Boolean(key));
  return request(path, body, signal);
}

// The server-sent events of a response. EventSource can send neither a key nor a body.
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((text) => text.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
  throw new Error("The connection closed before the reply was complete.");
}
