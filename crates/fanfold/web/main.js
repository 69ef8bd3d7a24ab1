// Puts the page together, and follows the run that its address names.

import { dialog, toasts } from './controls.js'
import { costView } from './cost.js'
import { fill, h, outdated, refill, visible } from './dom.js'
import { headerView } from './header.js'
import { inspectorView } from './inspector.js'
import { TABS, pressKey, showKeys, toggleScheme } from './keys.js'
import { resultView } from './result.js'
import { listRuns, runsPage } from './runs.js'
import { scriptView } from './script.js'
import { adoptToken, follow, offline } from './source.js'
import { absorb, blankState, frames, linkTo, route, state, update } from './store.js'
import { timelineView } from './timeline.js'

const [header, timeline, inspector] = [headerView(), timelineView(), inspectorView()]
const tabViews = [timeline, costView(), resultView(), scriptView()]
const tabButtons = TABS.map(tab => h('button', { click: () => (location.hash = linkTo({ tab })) }, tab))
const tabBody = h('main', {}, tabViews.map(view => view.element))
const [root, troubleBanner] = [h('div', 'root'), h('div', { class: 'trouble', role: 'alert' })]
const runPage = h('div', 'app', header.element,
  h('div', 'toolbar', h('nav', 'tabs', tabButtons), timeline.tools,
    h('button', { class: 'button quiet', 'aria-label': 'Light or dark', title: 'Light or dark (t)', click: toggleScheme }, h('span', 'moon')),
    h('button', { class: 'button quiet', 'aria-label': 'Keys', title: 'Keys (?)', click: showKeys }, '?')),
  h('div', 'split', tabBody, inspector.element))

/** @type {string | null | undefined} */
let followed
let following = new AbortController()

/** A hidden tab follows nothing, which frees the server and one of the few connections that a browser allows it. */
function connect() {
  following.abort()
  following = new AbortController()
  if (document.hidden && state.run) return
  if (followed) follow(followed, following.signal, absorb, error => update({ trouble: error.message }))
  else listRuns(following.signal)
}

function navigate() {
  const hasNewToken = !offline && location.hash.includes('token=')
  if (!offline) adoptToken()
  const { run, call } = route()
  const isOtherRun = run !== followed
  followed = run
  update({ ...(isOtherRun && blankState()), ...(call && { cursor: call }) })
  if (isOtherRun || hasNewToken) connect()
}

function drawPage() {
  const { run, trouble } = state
  refill(troubleBanner, [trouble, !run], () => [trouble, trouble && !run && h('a', { href: '#' }, 'All runs')])
  const page = run ? runPage : !followed && runsPage
  if (root.firstChild !== page) fill(root, [page])
  const title = visible(run ? `${run.questions.length > 0 ? '(?) ' : ''}${run.name} · ${run.status} · fanfold` : 'fanfold')
  if (document.title !== title) document.title = title
  if (!run) return
  const tab = Math.max(0, TABS.indexOf(route().tab))
  if (outdated(tabBody, tab)) {
    for (const view of tabViews) view.element.hidden = view !== tabViews[tab]
    for (const [place, button] of tabButtons.entries()) button.setAttribute('aria-current', String(place === tab))
    timeline.tools.hidden = tabViews[tab] !== timeline
  }
  // The tab comes last, since the others decide how much room it has.
  for (const view of [header, inspector, tabViews[tab]]) view.draw(run)
}

document.body.append(troubleBanner, root, toasts, dialog)
frames.addEventListener('draw', drawPage)
addEventListener('hashchange', navigate)
addEventListener('keydown', pressKey)
if (!offline) document.addEventListener('visibilitychange', connect)
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => update())
navigate()
