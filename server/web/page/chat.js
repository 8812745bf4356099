// The open chat, which the address's fragment names.
import { showChatList } from "./chat_list.js";
import { addMessage, branch, chooseVersion, newChat, requestBody, versionsAfter } from "./conversation.js";
import { chooseModel } from "./models.js";
import { ReplyWriter } from "./reply.js";
import { editSettings } from "./settings.js";
import { deleteChat, listChats, loadChat, onChange, saveChat } from "./store.js";
import { setChildren } from "./text.js";
import { QuestionTurn, ReplyTurn } from "./turn.js";

const [scroller, composer, input, button, picker] = [
  "scroller", "composer", "message", "send", "model",
].map((id) => document.getElementById(id));

let chat = newChat({});
let turns = new Map(); // By message.
const writers = new Map(); // By chat id. A reply goes on while another chat is open.
const deleted = new WeakSet();

const save = (chat, message) => chat.leaf && !deleted.has(chat) && saveChat(chat, message);

function keepingTheEndInSight(change) {
  const following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
  change();
  if (following) scroller.scrollTop = scroller.scrollHeight;
}

function draw() {
  const writer = writers.get(chat.id);
  const newTurn = (message) => new (message.role === "user" ? QuestionTurn : ReplyTurn)(message, actions);
  turns = new Map(branch(chat).map((message) => [message, turns.get(message) ?? newTurn(message)]));
  for (const [message, turn] of turns) {
    turn.showVersions(versionsAfter(chat, message.parent), Boolean(writer));
    turn.draw?.(writer?.message === message ? writer : null);
  }
  setChildren(document.getElementById("turns"), [...turns.values()].map(({ node }) => node));
  button.textContent = writer ? "Stop" : "Send";
  document.getElementById("settings").classList.toggle("changed", Object.keys(chat.settings).length > 0);
}

async function answer(chat, question) {
  const fields = { role: "assistant", model: picker.value, content: "", reasoning_content: "", note: "interrupted" };
  const message = addMessage(chat, question.id, fields);
  const writer = new ReplyWriter(chat, message, {
    draw: () => keepingTheEndInSight(() => turns.get(message)?.draw(writer)),
    save: () => save(chat, message),
  });
  writers.set(chat.id, writer);
  if (location.hash !== `#${chat.id}`) history.replaceState(null, "", `#${chat.id}`);
  draw();
  scroller.scrollTop = scroller.scrollHeight;
  await writer.write(requestBody(chat, question));
  writers.delete(chat.id);
  keepingTheEndInSight(draw);
}

const ask = (parent, content) => answer(chat, addMessage(chat, parent, { role: "user", content }));

const actions = {
  edit: (message, text) => ask(message.parent, text),
  retry: (message) => answer(chat, chat.messages[message.parent]),
  choose(message) {
    chooseVersion(chat, message);
    save(chat);
    draw();
  },
};

function show(opened) {
  chat = opened;
  chooseVersion(chat, chat.messages[chat.leaf]); // Another tab may have gone on from there.
  if (chat.leaf) chooseModel(chat.messages[chat.leaf].model);
  draw();
  scroller.scrollTop = scroller.scrollHeight;
  showChatList(remove);
}

// A new chat takes the settings of the one that was open, or else of the latest.
function startChat(settings = chat.settings) {
  if (location.hash) history.pushState(null, "", location.pathname);
  show(newChat(settings));
}

async function openAddress() {
  const id = location.hash.slice(1);
  const before = chat;
  const stored = writers.get(id)?.chat ?? (await loadChat(id || ((await listChats())?.[0]?.id ?? "")));
  if (chat !== before || location.hash.slice(1) !== id) return;
  show(stored?.id === id ? stored : newChat(stored?.settings ?? chat.settings));
}

function remove(id) {
  const writer = writers.get(id);
  if (writer) deleted.add(writer.chat);
  writer?.stop();
  deleteChat(id);
  if (id === chat.id) startChat();
}

composer.addEventListener("submit", (event) => {
  event.preventDefault();
  if (writers.has(chat.id)) return writers.get(chat.id).stop();
  if (!input.value.trim()) return;
  ask(chat.leaf, input.value);
  input.value = "";
});

// In the composer and in a question's editor. A touch keyboard has no Shift+Enter, so there Enter breaks the line.
document.getElementById("chat").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches("textarea")) return;
  if (matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  if (!writers.has(chat.id)) event.target.form.requestSubmit();
});

document.getElementById("new-chat").addEventListener("click", () => {
  startChat();
  input.focus();
});

document.getElementById("settings").addEventListener("click", async () => {
  const settings = await editSettings(chat.settings, picker.value);
  if (!settings) return;
  chat.settings = settings;
  save(chat);
  draw();
});

addEventListener("hashchange", openAddress);
onChange(() => showChatList(remove));
openAddress();
