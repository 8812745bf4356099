// The list of stored chats.
import { listChats } from "./store.js";
import { fromTemplate, setChildren } from "./text.js";

const list = document.getElementById("chat-list");
let rows = new Map();

function newRow({ id, title }, remove) {
  const row = fromTemplate("chat-template");
  Object.assign(row.querySelector("a"), { href: `#${id}`, textContent: title, title });
  row.querySelector("button").ariaLabel = `Delete ${title}`;
  row.querySelector("button").addEventListener("click", () => confirm(`Delete “${title}”?`) && remove(id));
  return row;
}

export async function showChatList(remove) {
  const chats = (await listChats()) ?? [];
  rows = new Map(chats.map((chat) => [chat.id, rows.get(chat.id) ?? newRow(chat, remove)]));
  for (const [id, row] of rows) row.querySelector("a").ariaCurrent = location.hash === `#${id}`;
  setChildren(list, [...rows.values()]);
}
