// How one message is shown.
import { MarkdownView } from "./markdown.js";
import { showProgress } from "./progress.js";
import { copyOnClick, fromTemplate, joined, setText } from "./text.js";

class Turn {
  #versions = [];

  // `actions` has edit(message, text), retry(message) and choose(message).
  constructor(template, message, actions) {
    this.node = fromTemplate(template);
    this.message = message;
    this.part("footer").prepend(fromTemplate("actions-template"));
    copyOnClick(this.part(".copy"), () => message.content);
    for (const [selector, step] of [[".earlier", -1], [".later", 1]]) {
      this.onClick(selector, () => actions.choose(this.#versions[this.#versions.indexOf(message) + step]));
    }
  }

  part(selector) {
    return this.node.querySelector(selector);
  }

  onClick(selector, listener) {
    this.part(selector).addEventListener("click", listener);
  }

  // While the chat is busy with a reply, its branch cannot change.
  showVersions(versions, busy) {
    this.#versions = versions;
    const index = versions.indexOf(this.message);
    this.part(".versions").hidden = versions.length < 2;
    setText(this.part(".versions span"), `${index + 1}/${versions.length}`);
    this.part(".earlier").disabled = busy || index === 0;
    this.part(".later").disabled = busy || index === versions.length - 1;
    for (const button of this.node.querySelectorAll(".edit, .resend, .retry")) button.disabled = busy;
  }
}

export class QuestionTurn extends Turn {
  constructor(message, actions) {
    super("question-template", message, actions);
    const editor = this.part("textarea");
    this.part("p").textContent = message.content;
    this.onClick(".edit", () => {
      this.node.classList.add("editing");
      editor.value = message.content;
      editor.focus();
    });
    this.onClick(".cancel", () => this.node.classList.remove("editing"));
    this.part("form").addEventListener("submit", (event) => {
      event.preventDefault();
      if (editor.value.trim()) actions.edit(message, editor.value);
    });
  }
}

export class ReplyTurn extends Turn {
  #answer = new MarkdownView(this.part(".answer"));
  #thoughts = new MarkdownView(this.part(".thoughts"));

  constructor(message, actions) {
    super("reply-template", message, actions);
    this.onClick(".retry", () => actions.retry(message));
    // Thoughts are often long and seldom read, so they are typeset only while they are open.
    this.part("details").addEventListener("toggle", () => this.#drawThoughts());
  }

  #drawThoughts() {
    if (this.part("details").open) this.#thoughts.show(this.message.reasoning_content);
  }

  // `writer` is there while the reply is being written.
  draw(writer) {
    const { model, content, reasoning_content, note, error } = this.message;
    this.part("details").hidden = !reasoning_content;
    setText(this.part("summary"), writer && !content ? "Thinking…" : "Thoughts");
    this.#drawThoughts();
    this.#answer.show(content);
    showProgress(this.part(".progress"), writer?.progress());
    setText(this.part(".error"), error ?? "");
    const skipped = !writer && !content && "later turns leave this question out";
    setText(this.part(".note"), joined(model, writer ? writer.speed : note, skipped));
  }
}
