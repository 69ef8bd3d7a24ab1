// The keyboard. Where the terminal view has a key for something, it is the same here.

import { confirmControl, controlsFor, dialog, openDialog } from './controls.js'
import { h } from './dom.js'
import { scheme, shownSpan, workSpan, zoomBy, zoomTo } from './plot.js'
import { FILTERS, activate, currentLine, fold, linesInView, list, moveCursor, phaseKey } from './rows.js'
import { inspect, linkTo, route, state, update } from './store.js'
import { searchField } from './timeline.js'

export const TABS = ['Timeline', 'Cost', 'Result', 'Script']

/** @type {Record<string, string>} */
const KEY_NAMES = { ArrowDown: '↓', ArrowUp: '↑', ArrowLeft: '←', ArrowRight: '→', Escape: 'Esc', PageDown: 'PgDn', PageUp: 'PgUp' }

/**
 * Each is its keys, what they do, and how, given which of them was pressed.
 * @typedef {[keys: string[], meaning: string, act: (which: number, run: Run) => void]} Binding
 */

/** @type {Binding[]} */
const TIMELINE_KEYS = [
  [['j', 'k', 'ArrowDown', 'ArrowUp'], 'Move', which => moveCursor(which % 2 ? -1 : 1)],
  [['PageDown', 'PageUp', 'End', 'Home'], 'Move far', which => moveCursor((which % 2 ? -1 : 1) * (which < 2 ? linesInView() : Infinity))],
  [['Enter'], 'Open a call', () => withLine(activate)],
  [['ArrowLeft', 'ArrowRight'], 'Fold or unfold a phase', which => withLine(line => fold(phaseKey(line.phase), which === 0))],
  [['f'], 'Next filter', nextFilter],
  [['/'], 'Search', () => searchField.focus()],
  [['+', '-', '0'], 'Zoom in, out, or all the way out', zoomAtCursor],
  [['[', ']'], 'Earlier, later', (which, run) => pan(run, which ? 0.25 : -0.25)],
]

/** @type {Binding[]} */
const PAGE_KEYS = [
  [['Escape'], 'Close, or clear the choice', goBack],
  [['p', 'x', 'r'], 'Pause, stop or retry the chosen call, or else the run', steerChosen],
  [['a'], 'Go to the open question', () => /** @type {HTMLElement | null} */ (document.querySelector('.questions :is(input, button)'))?.focus()],
  [['1', '2', '3', '4'], TABS.join(', '), which => (location.hash = linkTo({ tab: TABS[which] }))],
  [['t'], 'Light or dark', toggleScheme],
  [['?'], 'These keys', showKeys],
]

/** @param {KeyboardEvent} event */
export function pressKey(event) {
  const target = /** @type {HTMLElement} */ (event.target)
  if (!state.run || dialog.open || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return
  if (target.matches('input')) {
    if (target === searchField && ['Enter', 'ArrowDown', 'Escape'].includes(event.key)) list.focus()
    else if (event.key === 'Escape') target.blur()
    return
  }
  // Whatever has the focus keeps the keys that it has a use for.
  if (target.matches('a, button, summary') && event.key === 'Enter') return
  if (target.closest('.inspector') && event.key.length > 1 && event.key !== 'Escape') return
  const onTimeline = list.checkVisibility()
  const binding = [...(onTimeline ? TIMELINE_KEYS : []), ...PAGE_KEYS].find(([keys]) => keys.includes(event.key))
  if (!binding) return
  event.preventDefault()
  if (binding === TIMELINE_KEYS[0]) list.focus()
  binding[2](binding[0].indexOf(event.key), state.run)
}

export function showKeys() {
  const rows = [...TIMELINE_KEYS, ...PAGE_KEYS].flatMap(([keys, meaning]) => [
    h('dt', {}, keys.map(key => h('kbd', {}, KEY_NAMES[key] ?? key))), h('dd', {}, meaning),
  ])
  openDialog('Keys', h('dl', 'facts', rows), h('div', 'buttons', h('button', { class: 'button', click: () => dialog.close() }, 'Close')))
}

export function toggleScheme() {
  document.documentElement.style.colorScheme = scheme() === 'dark' ? 'light' : 'dark'
  update()
}

/** @param {(line: Line) => void} act */
function withLine(act) {
  const line = currentLine()
  if (line) act(line)
}

function nextFilter() {
  const names = Object.keys(FILTERS)
  update({ filter: names[(names.indexOf(state.filter) + 1) % names.length] })
}

function goBack() {
  if (route().call) inspect(null)
  else update({ cursor: '', query: '', filter: 'All', zoom: null })
}

/** @type {Binding[2]} */
function zoomAtCursor(which, run) {
  const call = currentLine()?.call
  const [from, to] = call ? workSpan(call, run) : shownSpan(run)
  if (which === 2) update({ zoom: null })
  else zoomBy(run, which ? 2 : 0.5, (from + to) / 2)
}

/** @type {(run: Run, share: number) => void} */
function pan(run, share) {
  const [from, to] = shownSpan(run)
  zoomTo(run, [from + (to - from) * share, to + (to - from) * share])
}

/**
 * A stray key must not spend money or end a run, so each asks first.
 * @type {Binding[2]}
 */
function steerChosen(which, run) {
  const call = state.calls.get(route().call ?? '') ?? (list.checkVisibility() ? currentLine()?.call : undefined)
  const control = controlsFor(run, call).find(({ steering }) => steering.action === ['pause', 'stop', 'retry'][which])
  if (control) confirmControl(run, control, call)
}
