// Building the page. Text only ever becomes text nodes and attribute values, so none of it can be markup.

const UNSEEN = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu

/**
 * Spells out control characters, and those that would reorder a line, as the terminal does.
 * @param {string} text
 */
export function visible(text) {
  return text.replaceAll('\r\n', '\n').replace(UNSEEN, found => `\\u${found.charCodeAt(0).toString(16).padStart(4, '0')}`)
}

/**
 * An element. An attribute that is a function listens for the event of that name.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, string | boolean | null | undefined | ((event: any) => unknown)>} attributes or only its classes
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag)
  for (const [name, value] of Object.entries(typeof attributes === 'string' ? { class: attributes } : attributes)) {
    if (typeof value === 'function') element.addEventListener(name, value)
    else if (value) element.setAttribute(name, value === true ? '' : visible(value))
  }
  return fill(element, children.flat())
}

/**
 * @template {HTMLElement} Parent
 * @param {Parent} element
 * @param {Child[]} children
 */
export function fill(element, children) {
  element.replaceChildren()
  for (const child of children) if (child) element.append(typeof child === 'string' ? visible(child) : child)
  return element
}

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap()

/**
 * Whether an element was last drawn from other inputs. Leaving it alone otherwise keeps focus, selection and typing.
 * @param {Element} element
 * @param {unknown} inputs
 */
export function outdated(element, inputs) {
  const [before, now] = [drawnFrom.get(element), JSON.stringify(inputs)]
  drawnFrom.set(element, now)
  return before !== now
}

/** @type {(element: HTMLElement, inputs: unknown, build: () => Child[]) => void} */
export function refill(element, inputs, build) {
  if (outdated(element, inputs)) fill(element, build())
}

/**
 * A bar of parts, each a class and its share of the whole.
 * @param {[kind: string, share: number][]} parts
 */
export function meter(parts) {
  return h('span', 'meter', parts.filter(([, share]) => share > 0).map(([kind, share]) => {
    const part = h('i', kind)
    part.style.width = `${Math.min(share, 1) * 100}%`
    return part
  }))
}

/** @type {(headings: string[], rows: Child[][]) => HTMLElement} */
export function table(headings, rows) {
  return h('table', {},
    h('thead', {}, h('tr', {}, headings.map(heading => h('th', { scope: 'col' }, heading)))),
    h('tbody', {}, rows.map(cells => h('tr', {}, cells.map(cell => h('td', {}, cell))))))
}

/** @type {(title: string, ...body: (Child | Child[])[]) => HTMLElement} */
export function card(title, ...body) {
  return h('section', 'card', h('h2', {}, title), ...body)
}

const SHOWN_AT_FIRST = 20_000

/**
 * Text of any length, with its line breaks.
 * @param {string} text
 * @param {string} classes
 */
export function passage(text, classes = '') {
  const element = h('pre', classes, text.slice(0, SHOWN_AT_FIRST))
  if (text.length > SHOWN_AT_FIRST) element.append(h('button', { class: 'more', click: () => fill(element, [text]) }, 'Show the rest'))
  return element
}
