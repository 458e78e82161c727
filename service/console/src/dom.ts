// Building and updating the page. Text only ever becomes a text node, so it is never markup.

export type Child = Node | string | number | false | null | undefined | Child[];
type Listener = (event: Event) => void;
export type Attributes = Record<string, string | number | boolean | undefined | Listener>;

const EVENTS = ["onclick", "onsubmit", "onchange", "oninput"] as const;

function nodes(child: Child): Node[] {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child === null || child === undefined) return [];
  return [child instanceof Node ? child : document.createTextNode(String(child))];
}

function fill<E extends Element>(element: E, attributes: Attributes, children: Child[]): E {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

export function h<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag: string, attributes: Attributes = {}, ...children: Child[]): SVGElement {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function patch(old: ChildNode, fresh: Node): void {
  if (old === fresh) return;
  if (old.nodeName !== fresh.nodeName) {
    old.replaceWith(fresh);
  } else if (old instanceof Element && fresh instanceof Element) {
    for (const name of old.getAttributeNames()) {
      if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    for (const name of EVENTS) (old as HTMLElement)[name] = (fresh as HTMLElement)[name] as null;
    update(old, [...fresh.childNodes]);
  } else if (old.nodeValue !== fresh.nodeValue) {
    old.nodeValue = fresh.nodeValue;
  }
}

/** Makes `parent` hold `content`, keeping the nodes that it can, and so focus and selection. */
export function update(parent: Element, ...content: Child[]): void {
  const fresh = nodes(content);
  const old = [...parent.childNodes];
  fresh.forEach((node, i) => {
    const existing = old[i];
    if (existing) patch(existing, node);
    else parent.append(node);
  });
  for (const extra of old.slice(fresh.length)) extra.remove();
}
