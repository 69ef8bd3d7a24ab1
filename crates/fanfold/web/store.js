// What the page knows and what its user has chosen. Every change draws the page again, at most once a frame.

import { h } from './dom.js'
import { offline } from './source.js'

export function blankState() {
  return {
    run: /** @type {Run | null} */ (null),
    calls: /** @type {Map<string, Call>} */ (new Map()),
    /** Differs with each picture received, of whichever run. */
    version: 0,
    trouble: '',
    filter: 'All',
    query: '',
    /** The keys of the phases whose calls are hidden. */
    folded: /** @type {string[]} */ ([]),
    /** The key of the line that the keyboard is on. */
    cursor: '',
    zoom: /** @type {Span | null} */ (null),
  }
}

export const state = blankState()

/** Gets a `draw` event in each frame that has something new. */
export const frames = new EventTarget()

let frameRequested = false

/** @param {Partial<typeof state>} changes */
export function update(changes = {}) {
  Object.assign(state, changes)
  if (frameRequested) return
  frameRequested = true
  requestAnimationFrame(() => {
    frameRequested = false
    frames.dispatchEvent(new Event('draw'))
  })
}

let picturesReceived = 0

/** @param {Picture} picture */
export function absorb({ run, calls }) {
  for (const call of calls) state.calls.set(call.id, call)
  update({ run: { ...state.run, ...run }, version: ++picturesReceived, trouble: '' })
}

/** The run, tab and open call are in the address, so that Back and reloading work. */
export function route() {
  const address = new URLSearchParams(location.hash.slice(1))
  return { run: offline?.picture.run.id ?? address.get('run'), tab: address.get('tab') ?? 'Timeline', call: address.get('call') }
}

/** @param {Record<string, string | null>} changes */
export function linkTo(changes) {
  const address = new URLSearchParams(location.hash.slice(1))
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) address.delete(name)
    else address.set(name, value)
  }
  return `#${address}`
}

/** @param {string | null} call */
export function inspect(call) {
  // Moving from call to call is one step for the Back button.
  if (call && route().call) location.replace(linkTo({ call }))
  else location.hash = linkTo({ call })
}

/** @param {string} id */
export function callLink(id) {
  return h('button', { class: 'link', click: () => inspect(id) }, state.calls.get(id)?.title ?? id)
}

/** @param {Call} call */
export function isAtWork(call) {
  return call.quietMs !== null
}

/** @param {Call} call */
export function isFinished(call) {
  return ['done', 'replayed', 'failed', 'recovered'].includes(call.stance)
}
