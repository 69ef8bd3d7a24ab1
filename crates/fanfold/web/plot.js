// Drawing time on a canvas. The overview and the list share all of this.

import { h } from './dom.js'
import { state, update } from './store.js'

const INKS = /** @type {const} */ ([
  'model', 'tool', 'throttled', 'asking', 'queued', 'critical', 'failed', 'line', 'text', 'dim', 'surface', 'straggler',
])
const MARGIN = 10
const NARROWEST_ZOOM_MS = 10

/** @typedef {ReturnType<typeof beginPlot>} Plot */

/** @type {Map<string, Record<typeof INKS[number], string>>} */
const palettes = new Map()

export function scheme() {
  return document.documentElement.style.colorScheme || (matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light')
}

/** A canvas cannot use the style sheet's variables, so they are read off an element, once for each colour scheme. */
function palette() {
  const known = palettes.get(scheme())
  if (known) return known
  const probe = document.body.appendChild(h('i'))
  const read = /** @type {Record<typeof INKS[number], string>} */ ({})
  for (const ink of INKS) {
    probe.style.color = `var(--${ink})`
    read[ink] = getComputedStyle(probe).color
  }
  probe.remove()
  palettes.set(scheme(), read)
  return read
}

/**
 * A live run's span grows in steps, so that its bars mostly stand still.
 * @type {(run: Run) => Span}
 */
export function wholeSpan({ live, clock }) {
  return [0, live ? 5000 * 1.2 ** Math.max(0, Math.ceil(Math.log((clock * 1.02) / 5000) / Math.log(1.2))) : Math.max(clock, 1)]
}

/** @type {(run: Run) => Span} */
export function shownSpan(run) {
  return state.zoom ?? wholeSpan(run)
}

/** @type {(run: Run, span: Span) => void} */
export function zoomTo(run, [from, to]) {
  const [width, [, end]] = [Math.max(to - from, NARROWEST_ZOOM_MS), wholeSpan(run)]
  const start = Math.max(0, Math.min(from, end - width))
  update({ zoom: width < end ? [start, start + width] : null })
}

/** @type {(run: Run, factor: number, around: number) => void} */
export function zoomBy(run, factor, around) {
  const [from, to] = shownSpan(run)
  zoomTo(run, [around - (around - from) * factor, around + (to - around) * factor])
}

/** @type {(canvas: HTMLElement, span: Span, event: MouseEvent) => number} */
export function timeUnder(canvas, [from, to], event) {
  const { left, width } = canvas.getBoundingClientRect()
  return from + ((event.clientX - left - MARGIN) / (width - 2 * MARGIN)) * (to - from)
}

/**
 * Clears a canvas, and sizes it for the screen's pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 * @param {Span} span
 */
export function beginPlot(canvas, height, span) {
  const [width, [from, to]] = [canvas.clientWidth, span]
  canvas.style.height = `${height}px`
  canvas.width = width * devicePixelRatio
  canvas.height = height * devicePixelRatio
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'))
  pen.scale(devicePixelRatio, devicePixelRatio)
  pen.font = `500 11px ${getComputedStyle(canvas).fontFamily}`
  pen.textBaseline = 'middle'
  // What lies far off the canvas is brought near it, since a dashed line of a million pixels is slow to draw.
  const x = (/** @type {number} */ at) => Math.max(-9, Math.min(width + 9, MARGIN + ((at - from) / (to - from)) * (width - 2 * MARGIN)))
  return { pen, width, height, span, x, ink: palette() }
}

/** @type {(plot: Plot, points: [x: number, y: number][], colour: string, style?: { width?: number, dash?: number[] }) => void} */
export function stroke({ pen }, points, colour, { width = 1, dash = [] } = {}) {
  pen.beginPath()
  for (const [x, y] of points) pen.lineTo(Math.floor(x) + (width % 2) / 2, Math.floor(y) + (width % 2) / 2)
  pen.strokeStyle = colour
  pen.lineWidth = width
  pen.setLineDash(dash)
  pen.stroke()
}

/** @type {(plot: Plot, at: number, colour: string, top?: number, dash?: number[]) => void} */
export function upright(plot, at, colour, top = -1, dash = []) {
  stroke(plot, [[plot.x(at), top], [plot.x(at), plot.height]], colour, { dash })
}

const TICK_STEPS_MS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 15e3, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, 36e5]
const TICK_GAP = 76

/** @param {Plot} plot */
export function ticks({ span: [from, to], width }) {
  const least = ((to - from) * TICK_GAP) / Math.max(width, TICK_GAP)
  const step = TICK_STEPS_MS.find(ms => ms >= least) ?? Math.ceil(least / 36e5) * 36e5
  const first = Math.ceil(from / step) * step
  return Array.from({ length: Math.floor((to - first) / step) + 1 }, (_, index) => first + index * step)
}

/**
 * The lines that cross every call: barriers, resumes, and the present.
 * @type {(plot: Plot, run: Run, top?: number) => void}
 */
export function drawMilestones(plot, run, top = -1) {
  const crowded = run.barriers.length * 40 > plot.width * ((run.clock || 1) / (plot.span[1] - plot.span[0]))
  for (const { at } of run.barriers) upright(plot, at, crowded ? plot.ink.line : plot.ink.text, top)
  for (const { at } of run.resumes) upright(plot, at, plot.ink.dim, top, [4, 3])
  if (run.live) upright(plot, run.clock, plot.ink.model, top)
}

/**
 * When a call was at work, leaving out its first wait for a slot.
 * @type {(call: Call, run: Run) => Span}
 */
export function workSpan({ marks }, { clock }) {
  const last = marks.at(-1)
  const end = last?.[1] === 'nothing' ? last[0] : clock
  return [marks.find(([, doing]) => doing !== 'queued' && doing !== 'nothing')?.[0] ?? end, end]
}

/**
 * When a result came, and when the call that it led to then set to work. Either may have run more than once.
 * @type {(cause: Call, call: Call, run: Run) => Span}
 */
export function linkSpan(cause, call, run) {
  const end = workSpan(call, run)[1]
  const came = cause.marks.findLast(([at, doing]) => doing === 'nothing' && at <= end)?.[0] ?? end
  return [came, call.marks.find(([at, doing]) => at >= came && doing !== 'queued' && doing !== 'nothing')?.[0] ?? end]
}

/** @type {(plot: Plot, call: Call) => string} */
function barInk({ ink }, call) {
  if (call.stance === 'failed') return ink.failed
  if (call.lag !== null) return ink.straggler
  return call.critical ? ink.critical : ink.model
}

/**
 * A call's work, without its waits for a slot.
 * @type {(plot: Plot, call: Call, run: Run, y: number, thickness: number) => void}
 */
export function drawBar(plot, call, run, y, thickness) {
  const { pen, x, ink } = plot
  pen.globalAlpha = call.dropped ? 0.35 : 1
  for (const [index, [from, doing]] of call.marks.entries()) {
    if (doing === 'nothing' || doing === 'queued') continue
    const [left, right] = [x(from), x(call.marks[index + 1]?.[0] ?? run.clock)]
    const height = doing === 'throttled' ? thickness / 2 : thickness
    pen.fillStyle = doing === 'model' ? barInk(plot, call) : ink[doing]
    // A tool's moment would otherwise be hidden under the request that follows it.
    const early = doing === 'tool' ? Math.max(0, 1.5 - (right - left)) : 0
    pen.fillRect(left - early, y - height / 2, Math.max(right - left + early, 1), height)
  }
  pen.globalAlpha = 1
  // The critical path runs on under a bar that has another colour.
  if (call.critical && barInk(plot, call) !== ink.critical) {
    const [from, to] = workSpan(call, run)
    pen.fillStyle = ink.critical
    pen.fillRect(x(from), y + thickness / 2 - 1, x(to) - x(from), 2)
  }
}
