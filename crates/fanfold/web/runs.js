// The list of runs.

import { card, h, refill, table } from './dom.js'
import { figure, moment, money } from './format.js'
import { statusPill, wordmark } from './header.js'
import { fetchRuns } from './source.js'

const RELIST_MS = 3000

const runsBody = h('div', 'page cards')
export const runsPage = h('div', 'app', h('header', {}, h('div', 'bar', wordmark())), runsBody)

/**
 * Keeps the list fresh for as long as one of its runs is live.
 * @param {AbortSignal} signal
 */
export async function listRuns(signal) {
  if (signal.aborted) return
  const runs = await fetchRuns().catch(error => String(error.message))
  refill(runsBody, runs, () => [typeof runs === 'string' ? h('p', 'empty', runs) : runsCard(runs)])
  if (typeof runs !== 'string' && runs.some(run => run.status === 'running')) setTimeout(() => listRuns(signal), RELIST_MS)
}

/** @param {Listed[]} runs */
function runsCard(runs) {
  if (runs.length === 0) return card('Runs', h('p', 'empty', 'There are none yet. Start one with fanfold run SCRIPT.'))
  return card('Runs', h('div', 'runs', table(['Name', 'Status', 'Agents', 'Cost', 'Started', 'Run', 'Folder'], runs.map(run => [
    h('a', { href: `#${new URLSearchParams({ run: run.runId })}` }, run.name),
    statusPill(run.status, run.dryRun),
    `${figure(run.agents.succeeded)}/${figure(run.agents.total)}`,
    money(run.costUsd),
    moment(run.startedAt),
    h('code', {}, run.runId),
    h('span', 'dim', run.workspace),
  ]))))
}
