// Chats in the browser's IndexedDB, which all tabs share. A server under another prefix has its own.

const NAME = `iskra:${location.pathname}`;
const otherTabs = new BroadcastChannel(NAME);
const listeners = [];

const changed = () => listeners.forEach((listener) => listener());
otherTabs.addEventListener("message", changed);
export const onChange = (listener) => listeners.push(listener);

const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open(NAME, 1);
  opening.onupgradeneeded = () =>
    opening.result.createObjectStore("chats", { keyPath: "id" }).createIndex("list", ["updated", "title"]);
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = () => reject(opening.error);
});

// Gives the `result` of what `work` returns. If the browser refuses, the page says so and goes on without.
async function transact(mode, work) {
  const trouble = document.getElementById("storage-trouble");
  try {
    const transaction = (await database).transaction("chats", mode);
    const request = work(transaction.objectStore("chats"));
    await new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
    if (mode === "readwrite") {
      trouble.hidden = true;
      otherTabs.postMessage(null);
      changed();
    }
    return request.result;
  } catch (error) {
    trouble.textContent = `This browser is not keeping your chats: ${error?.message || error?.name}`;
    trouble.hidden = false;
  }
}

export const loadChat = (id) => transact("readonly", (chats) => chats.get(id));

export const deleteChat = (id) => transact("readwrite", (chats) => chats.delete(id));

// Another tab may have written messages of the same chat, so only `changed` replaces a stored one.
export const saveChat = (chat, changed) => transact("readwrite", (chats) => {
  const stored = chats.get(chat.id);
  stored.onsuccess = () => {
    const messages = { ...chat.messages, ...stored.result?.messages, ...(changed && { [changed.id]: changed }) };
    chats.put({ ...chat, messages });
  };
  return stored;
});

// Their ids and titles, the latest first. No message is read.
export const listChats = () => transact("readonly", (chats) => {
  const result = [];
  chats.index("list").openKeyCursor(null, "prev").onsuccess = ({ target: { result: cursor } }) => {
    if (cursor) result.push({ id: cursor.primaryKey, title: cursor.key[1] });
    cursor?.continue();
  };
  return { result };
});
