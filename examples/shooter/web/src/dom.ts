// Small helpers for the elements of index.html.

export function byId(id: string): HTMLElement {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** Leaves a text that is right alone, so it is cheap to call in each frame. */
export function setText(id: string, text: string | number): void {
  const element = byId(id);
  if (element.textContent !== String(text)) element.textContent = String(text);
}

export function make(tag: string, ...children: (Node | string)[]): HTMLElement {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

/** Greenroom's messages begin in lower case and have no full stop. */
export function sentenceOf(error: unknown): string {
  const text = error instanceof Error ? error.message : String(error);
  return `${text.charAt(0).toUpperCase()}${text.slice(1).replace(/\.$/, "")}.`;
}
