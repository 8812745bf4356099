// Finds TeX in Markdown, and typesets it with KaTeX.
import "./katex.min.js";
import { element } from "./text.js";

// The bounds keep the search linear in a text full of openings. A lone $ opens before a non-space and closes after
// one, and never before a digit or a capital, so prices and shell variables stay text.
const INLINE = [
  { display: true, pattern: /\$\$([^`]{1,4000}?)\$\$/y },
  { display: true, pattern: /\\\[([^`]{1,4000}?)\\\]/y },
  { display: false, pattern: /\\\(([^`]{1,1000}?)\\\)/y },
  { display: false, pattern: /\$(?!\s)((?:[^$`\\\n]|\\.){1,1000})(?<!\s)\$(?![\dA-Z])/y },
];
const CLOSERS = new Map([["$$", "$$"], ["\\[", "\\]"]]);
const MAX_LINES = 200;

const push = (state, content, display) => Object.assign(state.push("maths", "", 0), { content, meta: { display } });

function inlineRule(state, silent) {
  for (const { display, pattern } of INLINE) {
    pattern.lastIndex = state.pos;
    const match = pattern.exec(state.src);
    if (!match || pattern.lastIndex > state.posMax) continue;
    if (!silent) push(state, match[1], display);
    state.pos = pattern.lastIndex;
    return true;
  }
  return false;
}

// A formula on lines of their own is taken whole, as a line of it may look like a list's item or an underline.
function blockRule(state, first, end, silent) {
  const line = (n) => state.src.slice(state.bMarks[n] + state.tShift[n], state.eMarks[n]).trimEnd();
  const closer = CLOSERS.get(line(first).slice(0, 2));
  if (!closer) return false;
  const lines = [];
  for (let n = first; n < Math.min(end, first + MAX_LINES); n += 1) {
    lines.push(n === first ? line(n).slice(2) : line(n));
    const at = lines.at(-1).indexOf(closer);
    if (at < 0) continue;
    if (at !== lines.at(-1).length - 2) return false;
    if (silent) return true;
    state.line = n + 1;
    push(state, lines.join("\n").slice(0, -2), true).map = [first, state.line];
    return true;
  }
  return false;
}

export function mathsPlugin(parser) {
  parser.inline.ruler.before("escape", "maths", inlineRule);
  parser.block.ruler.after("fence", "maths", blockRule, { alt: ["paragraph", "reference", "blockquote", "list"] });
}

// KaTeX gives a few nodes a style attribute, which the security policy forbids. The same style may be set as a property.
function moveStyles(node) {
  node.children?.forEach(moveStyles);
  const style = node.attributes?.style;
  if (!style) return;
  delete node.attributes.style;
  const toNode = node.toNode.bind(node);
  node.toNode = () => Object.assign(toNode(), { style });
}

// Without trust, the commands for links, images and HTML do nothing.
export function formula(tex, displayMode) {
  try {
    const tree = katex.__renderToDomTree(tex, { displayMode, trust: false, strict: "ignore", maxSize: 20 });
    moveStyles(tree);
    return tree.toNode();
  } catch (error) {
    return Object.assign(element("code", "", tex), { title: error.message });
  }
}
