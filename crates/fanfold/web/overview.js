// The whole run at a glance: a band for each phase, with its calls packed into lanes. Dragging across it zooms the list.

import { fill, h, outdated } from './dom.js'
import { duration, figure, phaseName } from './format.js'
import { beginPlot, drawBar, drawMilestones, linkSpan, scheme, stroke, timeUnder, wholeSpan, workSpan, zoomTo } from './plot.js'
import { inspect, state, update } from './store.js'

const FLAGS_HEIGHT = 24
const LEAST_BAND = 20
const BAND_PADDING = 6
const THICKEST_LANE = 5
const LANES_HEIGHT = 160
/** With more phases than this, they share one band. */
const MOST_BANDS = 9
/** With more calls at once than this, some share a lane. */
const MOST_LANES = 64
const LEAST_DRAG = 4

/** @import { Plot } from './plot.js' */
/** @typedef {{ call: Call, span: Span, y: number, thickness: number }} Placed */

/** @returns {View} */
export function overviewView() {
  const names = h('div', 'bands')
  /** @type {Placed[]} */
  let placed = []
  /** @type {PointerEvent | null} */
  let pressed = null

  const at = (/** @type {PointerEvent} */ event) => (state.run ? timeUnder(canvas, wholeSpan(state.run), event) : 0)
  const dragged = (/** @type {PointerEvent} */ event) => pressed && Math.abs(event.clientX - pressed.clientX) >= LEAST_DRAG
  const under = (/** @type {PointerEvent} */ event) => {
    const [time, y] = [at(event), event.offsetY]
    return placed.find(bar => bar.span[0] <= time && time <= bar.span[1] && Math.abs(bar.y - y) <= Math.max(bar.thickness, 3) / 2)?.call
  }
  const canvas = h('canvas', {
    role: 'img',
    'aria-label': 'Every call by phase, over time. The list below has the same calls.',
    pointerdown(event) {
      pressed = event
      canvas.setPointerCapture(event.pointerId)
    },
    pointermove(event) {
      if (!pressed) canvas.title = under(event)?.title ?? 'Drag to zoom'
      else if (state.run && dragged(event)) zoomTo(state.run, [Math.min(at(pressed), at(event)), Math.max(at(pressed), at(event))])
    },
    pointerup(event) {
      const call = !dragged(event) && under(event)
      if (call) inspect(call.id)
    },
    lostpointercapture: () => (pressed = null),
    dblclick: () => update({ zoom: null }),
  })

  /** @param {Run} run */
  function drawBands(run) {
    const bands = layOutBands(run)
    placed = bands.flatMap(band => band.bars)
    fill(names, bands.map(({ name, progress, height }) => {
      const band = h('div', {}, h('span', 'name', name), h('span', 'dim', progress))
      band.style.height = `${height}px`
      return band
    }))
    const plot = beginPlot(canvas, bands.reduce((sum, band) => sum + band.height, FLAGS_HEIGHT), wholeSpan(run))
    for (const { top } of bands) stroke(plot, [[0, top], [plot.width, top]], plot.ink.line)
    drawMilestones(plot, run, FLAGS_HEIGHT - 6)
    drawPacked(plot, run, placed)
    drawFlags(plot, run)
  }

  // What follows the mouse and the keys has a canvas of its own, which spares drawing every call again.
  const overlay = h('canvas', 'overlay')
  return {
    element: h('div', 'overview columns', names, canvas, overlay),
    draw(run) {
      const inputs = [run.id, state.version, canvas.clientWidth, innerHeight, scheme()]
      if (outdated(canvas, inputs)) drawBands(run)
      if (!outdated(overlay, [inputs, state.zoom, state.cursor])) return
      const plot = beginPlot(overlay, canvas.clientHeight, wholeSpan(run))
      const chosen = placed.find(bar => bar.call.id === state.cursor)
      if (state.zoom) shadeOutside(plot, state.zoom)
      if (chosen) outline(plot, chosen)
    },
  }
}

/** @param {Run} run */
function layOutBands(run) {
  const together = run.phases.length > MOST_BANDS || run.phases.every(phase => phase.title === null)
  const byPhase = Map.groupBy(state.calls.values(), call => call.phase)
  const groups = together
    ? [{ name: 'All calls', progress: figure(state.calls.size), calls: [...state.calls.values()] }]
    : run.phases.map(({ title, finished, total }) => ({
      name: phaseName(title), progress: total > 0 ? `${figure(finished)}/${figure(total)}` : '', calls: byPhase.get(title) ?? [],
    }))
  const packed = groups.map(group => ({ ...group, ...pack(group.calls, run) }))
  const room = Math.min(THICKEST_LANE, Math.min(LANES_HEIGHT, innerHeight / 6) / packed.reduce((sum, band) => sum + band.lanes, 0))
  const pitch = room > 2 ? Math.round(room) : room
  let bottom = FLAGS_HEIGHT
  return packed.map(({ name, progress, lanes, bars }) => {
    const [top, height] = [bottom, Math.max(LEAST_BAND, Math.ceil(lanes * pitch) + BAND_PADDING)]
    bottom += height
    const thickness = lanes === 1 ? 6 : pitch > 2 ? pitch - 1 : Math.max(pitch, 1)
    const first = top + Math.round((height - (lanes - 1) * pitch) / 2) + (thickness % 2) / 2
    return { name, progress, top, height, bars: bars.map(({ call, span, lane }) => ({ call, span, y: first + lane * pitch, thickness })) }
  })
}

/** Puts each call that has started in the first lane that is free. @param {Call[]} calls @param {Run} run */
function pack(calls, run) {
  /** @type {number[]} */
  const busyUntil = []
  const started = calls.filter(call => call.marks.some(([, doing]) => doing !== 'queued' && doing !== 'nothing'))
  const bars = started.map(call => ({ call, span: workSpan(call, run), lane: 0 })).toSorted((a, b) => a.span[0] - b.span[0])
  for (const [index, bar] of bars.entries()) {
    const free = busyUntil.findIndex(until => until <= bar.span[0])
    bar.lane = free >= 0 ? free : busyUntil.length < MOST_LANES ? busyUntil.length : index % MOST_LANES
    busyUntil[bar.lane] = Math.max(busyUntil[bar.lane] ?? 0, bar.span[1])
  }
  return { lanes: busyUntil.length, bars }
}

/** @type {(plot: Plot, run: Run, placed: Placed[]) => void} */
function drawPacked(plot, run, placed) {
  const { x, ink } = plot
  const critical = new Map(placed.filter(bar => bar.call.critical).map(bar => [bar.call.id, bar]))
  const standsOut = (/** @type {Placed} */ { call }) => call.critical || call.lag !== null || call.stance === 'failed'
  for (const bar of placed) if (!standsOut(bar)) drawBar(plot, bar.call, run, bar.y, bar.thickness)
  for (const { call, y } of critical.values()) {
    const before = critical.get(call.after ?? '')
    if (!before) continue
    const [corner, start] = linkSpan(before.call, call, run).map(x)
    stroke(plot, [[corner, before.y], [corner, y], [start, y]], ink.critical, { width: 2 })
  }
  for (const bar of placed) if (standsOut(bar)) drawBar(plot, bar.call, run, bar.y, Math.max(bar.thickness, 4))
}

/** @type {(plot: Plot, bar: Placed) => void} */
function outline({ pen, x, ink }, { span: [from, to], y }) {
  pen.strokeStyle = ink.text
  pen.strokeRect(Math.round(x(from)) - 1.5, Math.round(y) - 3.5, Math.round(x(to) - x(from)) + 3, 7)
}

/**
 * Names the barriers and resumes, the costliest first, as far as there is room.
 * @type {(plot: Plot, run: Run) => void}
 */
function drawFlags({ pen, x, ink, width }, run) {
  const flags = [
    ...run.barriers.toSorted((a, b) => b.heldMs - a.heldMs).slice(0, 20).map(({ at, heldMs }) => ({
      at, colour: ink.text, texts: [`Barrier, held ${duration(heldMs)}`, 'Barrier'],
    })),
    ...run.resumes.map(({ at, idleMs }) => ({ at, colour: ink.dim, texts: [`Resumed after ${duration(idleMs)}`, 'Resumed'] })),
  ]
  /** @type {Span[]} */
  const taken = []
  for (const { at, colour, texts } of flags) {
    const places = texts.map(text => {
      const length = pen.measureText(text).width
      const left = Math.max(0, Math.min(x(at) - length / 2, width - length))
      return { text, left, right: left + length }
    })
    const place = places.find(({ left, right }) => taken.every(([from, to]) => right + 8 < from || to + 8 < left))
    if (!place) continue
    taken.push([place.left, place.right])
    pen.fillStyle = colour
    pen.fillText(place.text, place.left, 10)
  }
}

/** @type {(plot: Plot, zoom: Span) => void} */
function shadeOutside({ pen, x, ink, width, height }, [from, to]) {
  pen.fillStyle = ink.surface
  pen.globalAlpha = 0.6
  pen.fillRect(0, 0, x(from), height)
  pen.fillRect(x(to), 0, width, height)
  pen.globalAlpha = 1
  pen.fillStyle = ink.critical
  pen.fillRect(x(from), height - 2, Math.max(x(to) - x(from), 2), 2)
}
