// Builds nodes from markdown-it's tokens. No HTML is ever parsed, and no node that is made here fetches anything.
import "./markdown-it.min.js";
import { codeBlock } from "./code.js";
import { formula, mathsPlugin } from "./maths.js";
import { element, setChildren } from "./text.js";

// Models write <br> in the cells of tables. All other HTML stays text.
function breakRule(state, silent) {
  const [tag] = /^<br ?\/?>/i.exec(state.src.slice(state.pos, state.pos + 6)) ?? [];
  if (!tag) return false;
  if (!silent) state.push("hardbreak", "br", 0);
  state.pos += tag.length;
  return true;
}

const parser = markdownit({ html: false, linkify: true }).use(mathsPlugin);
parser.inline.ruler.push("break", breakRule);
// Else a file's name, such as main.py, would pass for a host.
parser.linkify.set({ fuzzyLink: false });

// A link to this server could make it act, with the page's own rights.
function link(address) {
  const url = URL.canParse(address) && new URL(address);
  if (!url || !["http:", "https:", "mailto:"].includes(url.protocol) || url.origin === location.origin) {
    return Object.assign(element("span"), { title: address });
  }
  return Object.assign(element("a"), { href: url, title: url, target: "_blank", rel: "noopener noreferrer" });
}

// The tag is markdown-it's own, never the text's.
function container(token) {
  if (token.type === "link_open") return link(token.attrGet("href"));
  const node = element(token.tag);
  if (token.attrGet("start") !== null) node.start = token.attrGet("start");
  if (token.attrGet("style")) node.style = token.attrGet("style"); // A column's alignment.
  return node;
}

function leaf(token) {
  switch (token.type) {
    case "inline":
      return build(token.children, document.createDocumentFragment());
    case "fence":
    case "code_block": {
      const [language] = token.info.trim().split(/\s/);
      return language === "math" ? formula(token.content, true) : codeBlock(token.content.replace(/\n$/, ""), language);
    }
    case "maths":
      return formula(token.content, token.meta.display);
    case "code_inline":
      return element("code", "", token.content);
    case "image": {
      const node = link(token.attrGet("src"));
      node.append(`Image: ${token.content || token.attrGet("src")}`);
      return node;
    }
    case "softbreak":
    case "hardbreak":
    case "hr":
      return element(token.tag);
    default:
      return token.content;
  }
}

function build(tokens, root) {
  const open = [root];
  // The paragraphs of a tight list are hidden.
  for (const token of tokens.filter(({ hidden }) => !hidden)) {
    if (token.nesting > 0) open.push(open.at(-1).appendChild(container(token)));
    else if (token.nesting < 0) open.pop();
    else open.at(-1).append(leaf(token));
  }
  return root;
}

function topLevelBlocks(tokens) {
  const blocks = [];
  for (const token of tokens) {
    if (token.level === 0 && token.nesting >= 0) blocks.push([]);
    blocks.at(-1).push(token);
  }
  return blocks;
}

// Shows a text that may grow. Blocks that have not changed keep their nodes, and so their selection.
export class MarkdownView {
  #text = "";
  #blocks = [];

  constructor(node) {
    this.node = node;
  }

  show(text) {
    if (text === this.#text) return;
    this.#text = text;
    const lines = text.split(/\r\n?|\n/);
    const definitions = {}; // Of links, which may follow their use.
    const blocks = topLevelBlocks(parser.parse(text, definitions));
    const context = JSON.stringify(definitions);
    this.#blocks = blocks.map((tokens, i) => {
      const source = [context, ...lines.slice(...tokens[0].map)].join("\n");
      if (source === this.#blocks[i]?.source) return this.#blocks[i];
      return { source, node: build(tokens, Object.assign(element("div"), { dir: "auto" })) };
    });
    setChildren(this.node, this.#blocks.map(({ node }) => node));
  }
}
