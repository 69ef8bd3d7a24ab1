// The Timeline tab: filters, the overview, the time axis, and the list.

import { h, outdated, refill } from './dom.js'
import { duration, figure } from './format.js'
import { overviewView } from './overview.js'
import { beginPlot, scheme, shownSpan, ticks } from './plot.js'
import { FILTERS, drawList, list } from './rows.js'
import { state, update } from './store.js'

const AXIS_HEIGHT = 26

const LEGEND = {
  critical: 'Critical path', straggler: 'Straggler', model: 'Model', tool: 'Tool', throttled: 'Throttled', asking: 'Question',
  queued: 'Queued', waited: 'At a barrier',
}

export const searchField = h('input', {
  type: 'search', placeholder: 'Search  /', 'aria-label': 'Search the calls',
  input: event => update({ query: event.target.value }),
})

/** @returns {View & { tools: HTMLElement }} */
export function timelineView() {
  const overview = overviewView()
  const axis = h('canvas', { 'aria-hidden': 'true' })
  const unzoom = h('button', { class: 'link', click: () => update({ zoom: null }) }, 'Show the whole run')
  const chips = Object.keys(FILTERS).map(name => {
    const count = h('span', 'count')
    return { name, count, button: h('button', { click: () => update({ filter: name }) }, name, count) }
  })
  const legend = h('div', 'legend', Object.entries(LEGEND).map(([kind, name]) => h('span', {}, h('i', kind), name)))
  overview.element.append(legend)
  new ResizeObserver(() => update()).observe(list)

  return {
    tools: h('div', 'tools', h('div', { class: 'chips', role: 'group', 'aria-label': 'Filter' }, chips.map(chip => chip.button)), searchField),
    element: h('div', 'timeline', overview.element,
      h('div', 'axis columns', h('span', 'label', unzoom), axis, h('span', 'state', 'State'), h('span', 'took', 'Time'), h('span', 'cost', 'Cost')),
      list),
    draw(run) {
      for (const { name, count, button } of chips) {
        button.setAttribute('aria-pressed', String(name === state.filter))
        refill(count, [run.id, state.version], () => [figure([...state.calls.values()].filter(FILTERS[name]).length)])
      }
      if (searchField.value !== state.query) searchField.value = state.query
      unzoom.hidden = !state.zoom
      overview.draw(run)
      if (outdated(axis, [shownSpan(run), axis.clientWidth, scheme()])) drawAxis(axis, run)
      drawList(run)
    },
  }
}

/** @type {(canvas: HTMLCanvasElement, run: Run) => void} */
function drawAxis(canvas, run) {
  const plot = beginPlot(canvas, AXIS_HEIGHT, shownSpan(run))
  plot.pen.fillStyle = plot.ink.dim
  for (const at of ticks(plot)) {
    const fraction = at % 1000
    const whole = at >= 1000 ? duration(at - fraction).replace('.0s', 's') : ''
    const text = `${whole} ${fraction ? `${fraction}ms` : ''}`.trim() || '0'
    const length = plot.pen.measureText(text).width
    plot.pen.fillText(text, Math.min(plot.x(at) - length / 2, plot.width - length), AXIS_HEIGHT / 2 + 1)
  }
}
