// Blocks of code, highlighted by highlight.js.
import hljs from "./highlight.min.js";
import { copyOnClick, element, fromTemplate } from "./text.js";

// A block is highlighted again whenever it grows, so a longer one stays plain.
const MAX_HIGHLIGHTED = 30_000;

hljs.registerAliases(["cuda", "cu"], { languageName: "cpp" });

// The tree from which highlight.js would write its HTML. A scope is a dotted path, such as "title.function".
function fromTree(node) {
  if (typeof node === "string") return node;
  const span = element("span", node.scope && `hl-${node.scope.split(".")[0]}`);
  for (const child of node.children) span.append(fromTree(child));
  return span;
}

export function codeBlock(code, language) {
  const block = fromTemplate("code-template");
  const highlighted = hljs.getLanguage(language) && code.length <= MAX_HIGHLIGHTED;
  block.querySelector("code").append(highlighted ? fromTree(hljs.highlight(code, { language })._emitter.root) : code);
  block.querySelector("span").textContent = language;
  copyOnClick(block.querySelector("button"), () => code);
  return block;
}
