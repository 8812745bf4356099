// A chat is a tree of messages: an edit or a retry adds a version beside the old one, and `leaf` ends the branch
// that is shown. It is plain data, as it is stored.

// They sort by time. crypto.randomUUID exists only on localhost and over HTTPS.
const newId = () => `${Date.now().toString(36)}-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;

export const newChat = (settings) => ({ id: newId(), title: "", updated: 0, settings, messages: {}, leaf: null });

export function addMessage(chat, parent, fields) {
  const message = { id: newId(), parent, ...fields };
  chat.messages[message.id] = message;
  chat.title ||= [...message.content.trim()].slice(0, 80).join("");
  Object.assign(chat, { leaf: message.id, updated: Date.now() });
  return message;
}

// From the first message to the one with this id.
export function branch(chat, id = chat.leaf) {
  const messages = [];
  for (; id; id = chat.messages[id].parent) messages.push(chat.messages[id]);
  return messages.reverse();
}

export const versionsAfter = (chat, id) =>
  Object.values(chat.messages).filter(({ parent }) => parent === id).sort((a, b) => (a.id < b.id ? -1 : 1));

// Shows this message, and the latest of what followed it.
export function chooseVersion(chat, message) {
  for (; message; message = versionsAfter(chat, message.id).at(-1)) chat.leaf = message.id;
}

// The request for a reply to `question`. Templates want turns to alternate, so a question that got no answer is left out.
export function requestBody(chat, question) {
  const { system, ...sampling } = chat.settings;
  const turns = branch(chat, question.id).filter((message, i, all) => {
    const answer = message.role === "user" ? all[i + 1] : message;
    return message === question || answer.content;
  });
  const messages = turns.map(({ role, content, reasoning_content }) => ({ role, content, reasoning_content }));
  return { ...sampling, messages: system ? [{ role: "system", content: system }, ...messages] : messages };
}
