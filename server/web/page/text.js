// Small parts of the page. Everything that a model or the server says reaches it as nodes, never as markup.

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

export const fromTemplate = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

// Leaves equal text alone, so that a selection in it stays.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Gives `parent` these children, and moves none that is already in its place.
export function setChildren(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export const tokensPerSecond = (rate) => `${rate.toFixed(rate < 100 ? 1 : 0)} tok/s`;

export const size = (bytes) =>
  bytes < 2 ** 30 ? `${(bytes / 2 ** 20).toFixed(1)} MiB` : `${(bytes / 2 ** 30).toFixed(1)} GiB`;

// navigator.clipboard exists only on localhost and over HTTPS, and the page is often opened from another machine.
export function copyOnClick(button, text) {
  button.addEventListener("click", () => {
    const source = Object.assign(element("textarea", "unseen"), { value: text(), readOnly: true });
    document.body.append(source);
    source.select();
    button.textContent = document.execCommand("copy") ? "Copied" : "Not copied";
    source.remove();
    button.focus({ preventScroll: true });
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}
