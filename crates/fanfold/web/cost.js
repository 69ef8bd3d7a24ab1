// The Cost tab: where the money went, and what was not spent.

import { card, h, meter, refill, table } from './dom.js'
import { duration, money, percent, phaseName, plural, promptTokens, tokens } from './format.js'
import { callLink, state } from './store.js'

const DEAREST_SHOWN = 8
const MOST_SHARES = 40

/** @returns {View} */
export function costView() {
  const element = h('div', { class: 'page cards', tabindex: '0' })
  return { element, draw: run => refill(element, [run.id, run.usage, run.saved], () => costCards(run)) }
}

/** @param {Run} run */
function costCards(run) {
  const whole = run.usage.costUsd
  const dearest = [...state.calls.values()].filter(call => !call.step).toSorted((a, b) => b.cost - a.cost).slice(0, DEAREST_SHOWN)
  return [
    savingsCard(run),
    sharesCard('By phase', 'Phase', whole, run.byPhase.map(share => [phaseName(share.name), share, share.costUsd])),
    sharesCard('By model', 'Model', whole, run.byModel.map(share => [share.name, share, share.costUsd])),
    sharesCard('Dearest agents', 'Agent', whole, dearest.map(call => [callLink(call.id), call.usage, call.cost])),
  ]
}

/** @type {(title: string, noun: string, whole: number, shares: [name: Child, usage: Usage, cost: number][]) => HTMLElement} */
function sharesCard(title, noun, whole, shares) {
  if (shares.length === 0) return card(title, h('p', 'empty', 'Nothing has been spent.'))
  const sorted = shares.toSorted((a, b) => b[2] - a[2])
  const shown = shares.length > MOST_SHARES ? sorted.slice(0, MOST_SHARES) : shares
  const rows = shown.map(([name, usage, cost]) => [
    name,
    meter([['working', cost / sorted[0][2]]]),
    h('b', {}, money(cost)),
    percent(cost, whole),
    tokens(promptTokens(usage)),
    percent(usage.cacheReadTokens, promptTokens(usage)),
    tokens(usage.outputTokens),
  ])
  const heading = shown === shares ? title : `${title}: the dearest ${MOST_SHARES} of ${shares.length}`
  return card(heading, h('div', 'shares', table([noun, '', 'Cost', 'Share', 'Tokens in', 'Cached', 'Out'], rows)))
}

/** @param {Run} run */
function savingsCard({ usage, saved, agents }) {
  const cache = saved.cacheUsd
  const whole = usage.costUsd + Math.max(cache, 0) + saved.resumeUsd
  const read = promptTokens(usage)
  const cached = `${percent(usage.cacheReadTokens, read)} of ${tokens(read)} prompt tokens came from the cache`
  /** @type {[kind: string, name: string, dollars: number, note: string][]} */
  const parts = [
    ['working', 'Spent', usage.costUsd, usage.lostUsd ? `Requests lost in flight may add up to ${money(usage.lostUsd)}.` : 'Over every leg of the run.'],
    ['done', 'Saved by caching', cache, `${cached}. Writing to it is deducted${usage.estimated ? ', and models with no known price are left out' : ''}.`],
    ['reused', 'Saved by resume', saved.resumeUsd, agents.replayed > 0
      ? `${plural(agents.replayed, 'result')} reused, which had taken agents ${duration(saved.resumeMs)}.`
      : 'No result has been reused.'],
  ]
  return card('Spent and saved', meter(parts.map(([kind, , dollars]) => [kind, dollars / whole])), h('dl', 'savings',
    parts.map(([kind, name, dollars, note]) => h('div', {}, h('dt', {}, h('i', kind), name), h('dd', 'value', money(dollars)), h('dd', 'dim', note)))))
}
