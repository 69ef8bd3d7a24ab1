// The list of calls, a line each. Only the lines near the window exist, so its cost does not grow with the run.

import { fill, h, outdated } from './dom.js'
import { dotted, duration, figure, money, phaseName } from './format.js'
import { beginPlot, drawBar, drawMilestones, linkSpan, scheme, shownSpan, stroke, ticks, timeUnder, upright, workSpan, zoomBy } from './plot.js'
import { inspect, isAtWork, isFinished, route, state, update } from './store.js'

const LINE_HEIGHT = 24
/** Lines come and go in slabs of this many, each with a canvas that scrolls with it. One is kept ready beyond each edge. */
const SLAB_LINES = 12
const BAR_THICKNESS = 10
const NEARBY_LINES = 120
/** A reply that is arriving gives a sign of life every ten seconds. */
const QUIET_MS = 15_000

/** @type {Record<string, (call: Call) => boolean>} */
export const FILTERS = {
  All: () => true,
  Unfinished: call => !isFinished(call) && !call.dropped,
  Failed: call => call.stance === 'failed' || call.stance === 'recovered',
  Stragglers: call => call.lag !== null,
  'Critical path': call => call.critical,
}

/** @type {Line[]} */
let listed = []
/** @type {Map<string, number>} */
let placeOf = new Map()
/** The line that the list last scrolled to. */
let revealed = ''

/** @type {Map<number, HTMLElement>} */
const slabs = new Map()
const sheet = h('div', 'sheet')
export const list = h('div', {
  class: 'list', role: 'tree', tabindex: '0', 'aria-label': 'Calls, by phase',
  scroll: () => update(),
  click(event) {
    const line = listed[Math.floor((event.clientY - sheet.getBoundingClientRect().top) / LINE_HEIGHT)]
    if (line) activate(line)
  },
  wheel(event) {
    const bars = sheet.querySelector('canvas')
    if (!state.run || !bars || !(event.ctrlKey || event.metaKey)) return
    event.preventDefault()
    zoomBy(state.run, Math.exp(Math.max(-0.3, Math.min(0.3, event.deltaY / 100))), timeUnder(bars, shownSpan(state.run), event))
  },
}, sheet)

/** @returns {Line | undefined} */
export function currentLine() {
  return listed[placeOf.get(state.cursor) ?? -1]
}

/** @param {Line} line */
export function activate({ key, call }) {
  update({ cursor: key })
  if (call) inspect(call.id)
  else fold(key, !state.folded.includes(key))
}

/** @type {(key: string, folded: boolean) => void} */
export function fold(key, folded) {
  update({ cursor: key, folded: [...state.folded.filter(other => other !== key), ...(folded ? [key] : [])] })
}

/** @param {Phase} phase */
export function phaseKey(phase) {
  return `phase ${JSON.stringify(phase.title)}`
}

/** @param {number} by lines */
export function moveCursor(by) {
  const line = listed[Math.max(0, Math.min(listed.length - 1, (placeOf.get(state.cursor) ?? -1) + by))]
  if (!line) return
  update({ cursor: line.key })
  if (line.call && route().call) inspect(line.call.id)
}

export function linesInView() {
  return Math.floor(list.clientHeight / LINE_HEIGHT)
}

/** @param {Run} run */
export function drawList(run) {
  const contents = [run.id, state.version, state.filter, state.query, state.folded]
  if (outdated(sheet, contents)) arrange(run)
  revealCursor()
  const first = Math.max(0, Math.floor(list.scrollTop / LINE_HEIGHT / SLAB_LINES) - 1)
  const last = Math.min(first + 2 + Math.ceil(linesInView() / SLAB_LINES), Math.floor(Math.max(listed.length - 1, 0) / SLAB_LINES))
  const inputs = [contents, state.cursor, state.zoom, list.clientWidth, scheme()]
  for (const [number, slab] of slabs) {
    if (number >= first && number <= last) continue
    slab.remove()
    slabs.delete(number)
  }
  for (let number = last; number >= first; number--) {
    const slab = slabs.get(number) ?? sheet.insertBefore(h('div', 'slab'), slabs.get(number + 1) ?? null)
    slabs.set(number, slab)
    if (outdated(slab, inputs)) drawSlab(slab, run, number * SLAB_LINES)
  }
  if (sheet.querySelector('#cursor')) list.setAttribute('aria-activedescendant', 'cursor')
  else list.removeAttribute('aria-activedescendant')
}

/** @type {(slab: HTMLElement, run: Run, first: number) => void} */
function drawSlab(slab, run, first) {
  const [lines, bars] = [listed.slice(first, first + SLAB_LINES), slab.querySelector('canvas') ?? h('canvas')]
  const nothing = lines.length === 0 && h('p', 'empty', state.calls.size > 0 ? 'No call matches.' : 'The script has made no calls.')
  slab.style.top = `${first * LINE_HEIGHT}px`
  fill(slab, [nothing, ...lines.map(lineElement), h('div', { class: 'plot columns', 'aria-hidden': 'true' }, bars)])
  drawBars(bars, run, first, lines)
}

/** @param {Run} run */
function arrange(run) {
  const query = state.query.toLowerCase()
  const matches = (/** @type {Call} */ call) =>
    FILTERS[state.filter](call) && (!query || dotted(call.id, call.title, call.phase, call.model, call.text).toLowerCase().includes(query))
  const byPhase = Map.groupBy([...state.calls.values()].filter(matches), call => call.phase)
  listed = run.phases.flatMap(phase => {
    const [key, calls] = [phaseKey(phase), byPhase.get(phase.title)]
    if (!calls) return []
    return [{ key, phase }, ...(state.folded.includes(key) ? [] : calls.map(call => ({ key: call.id, phase, call })))]
  })
  placeOf = new Map(listed.map((line, place) => [line.key, place]))
  sheet.style.height = `${listed.length * LINE_HEIGHT}px`
}

function revealCursor() {
  const place = placeOf.get(state.cursor)
  if (place === undefined || revealed === state.cursor) return
  revealed = state.cursor
  const top = place * LINE_HEIGHT
  const nearest = Math.min(top - LINE_HEIGHT, Math.max(list.scrollTop, top + 2 * LINE_HEIGHT - list.clientHeight))
  const isFar = Math.abs(nearest - list.scrollTop) > 3 * LINE_HEIGHT
  list.scrollTop = isFar ? top - list.clientHeight / 2 : nearest
}

/** @param {Line} line */
function lineElement({ key, phase, call }) {
  const chosen = key === state.cursor
  const item = { role: 'treeitem', id: chosen && 'cursor', 'aria-selected': String(chosen) }
  if (!call) {
    return h('div', { ...item, class: 'line phase columns', 'aria-level': '1', 'aria-expanded': String(!state.folded.includes(key)) },
      h('span', 'label', h('span', 'chevron'), h('span', 'name', phaseName(phase.title)),
        h('span', 'dim', `${figure(phase.finished)}/${figure(phase.total)}`)),
      h('span', 'cost', money(phase.cost)))
  }
  const quiet = (call.quietMs ?? 0) >= QUIET_MS && duration(call.quietMs ?? 0)
  const classes = `line columns ${call.stance}${call.critical ? ' critical' : ''}${call.dropped ? ' dropped' : ''}`
  return h('div', { ...item, class: classes, 'aria-level': '2', 'data-call': call.id, title: dotted(call.title, call.text) },
    h('span', 'label', h('span', `icon ${call.stance}`), h('span', 'name', call.title), stragglerTag(call)),
    h('span', 'state', call.dropped ? 'no longer asked for' : dotted(call.text, quiet)),
    h('span', 'took', call.tookMs !== null && duration(call.tookMs)),
    h('span', 'cost', !call.step && money(call.cost)))
}

/** @param {Call} call */
export function stragglerTag({ lag }) {
  return lag !== null && h('span', { class: 'tag', title: `It took ${lag} times as long as is usual in its phase` }, `${lag}× slower`)
}

/** @type {(bars: HTMLCanvasElement, run: Run, first: number, lines: Line[]) => void} */
function drawBars(bars, run, first, lines) {
  const plot = beginPlot(bars, lines.length * LINE_HEIGHT, shownSpan(run))
  const { pen, x, ink } = plot
  const y = (/** @type {number} */ place) => Math.max(-9, Math.min(plot.height + 9, (place - first + 0.5) * LINE_HEIGHT))
  for (const at of ticks(plot)) upright(plot, at, ink.line)
  drawMilestones(plot, run)

  /** @type {(call: Call, place: number, colour: string, width: number) => void} */
  const connect = (call, place, colour, width) => {
    const origin = placeOf.get(call.after ?? '') ?? -1
    const cause = listed[origin]?.call
    if (!cause || y(origin) === y(place)) return
    const [corner, start] = linkSpan(cause, call, run).map(x)
    stroke(plot, [[corner, y(origin)], [corner, y(place)], [start, y(place)]], colour, { width })
  }
  // A line may cross this slab with both of its ends outside it. Only those with an end nearby, or that matter most, are drawn.
  const from = Math.max(0, first - NEARBY_LINES)
  for (const [index, { call }] of listed.slice(from, first + NEARBY_LINES).entries()) if (call) connect(call, from + index, ink.queued, 1)
  const next = listed.findLastIndex(({ call }) => call?.after === state.cursor)
  for (const place of [next, placeOf.get(state.cursor) ?? -1]) {
    const call = listed[place]?.call
    if (call) connect(call, place, ink.dim, 1)
  }
  listed.forEach(({ call }, place) => call?.critical && connect(call, place, ink.critical, 2))

  for (const [index, { call }] of lines.entries()) {
    if (!call) continue
    const [middle, end] = [y(first + index), x(workSpan(call, run)[1])]
    if (call.waitedUntil !== null) stroke(plot, [[end, middle], [x(call.waitedUntil), middle]], ink.queued, { dash: [2, 3] })
    pen.fillStyle = call.critical ? ink.critical : ink.queued
    for (const [place, [at, doing]] of call.marks.entries()) {
      if (doing === 'queued') pen.fillRect(x(at), middle - 1, x(call.marks[place + 1]?.[0] ?? run.clock) - x(at), 2)
    }
    drawBar(plot, call, run, middle, BAR_THICKNESS)
    if (!isAtWork(call)) continue
    pen.fillStyle = ink.critical
    pen.fillRect(end - 1, middle - BAR_THICKNESS / 2 - 2, 2, BAR_THICKNESS + 4)
  }
}
