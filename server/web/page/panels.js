// Where the screen is too narrow for them all, a button shows a side panel in place of the chat.

const buttons = [...document.querySelectorAll("[data-panel]")];

function open(panel) {
  document.body.dataset.open = panel;
  for (const button of buttons) button.ariaPressed = button.dataset.panel === panel;
}

for (const button of buttons) {
  button.addEventListener("click", () => open(button.ariaPressed === "true" ? "" : button.dataset.panel));
}

// Before the target's own listener, which may want to focus the chat.
addEventListener("click", ({ target }) => target.closest("#new-chat, #chat-list a") && open(""), { capture: true });
