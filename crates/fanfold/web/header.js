// The top of a run's page: how it stands, its controls, and whatever needs its user.

import { controlButtons, controlsFor, steer } from './controls.js'
import { h, meter, passage, refill } from './dom.js'
import { dotted, duration, figure, moment, money, plural, promptTokens, tokens } from './format.js'
import { offline } from './source.js'
import { callLink, isAtWork, linkTo, route, state } from './store.js'

/** Any other is shown once one of these is answered, or while its call is open. */
const MOST_QUESTIONS_SHOWN = 3

/** @type {(status: string, dryRun: boolean) => HTMLElement} */
export function statusPill(status, dryRun) {
  return h('span', `pill ${status}`, status, dryRun && ' (dry run)')
}

export function wordmark() {
  const mark = [h('span', 'logo'), 'fanfold']
  return offline ? h('span', 'wordmark', mark) : h('a', { class: 'wordmark', href: '#', title: 'All runs' }, mark)
}

/** @returns {View} */
export function headerView() {
  const [identity, buttons, stats] = [h('div', 'identity'), h('div', 'buttons'), h('dl', 'stats')]
  const [ending, questions] = [h('div'), h('div', 'questions')]
  return {
    element: h('header', {}, h('div', 'bar', wordmark(), identity, buttons), stats, ending, questions),
    draw(run) {
      const status = run.halting ? 'ending' : run.status
      refill(identity, [run.id, run.name, status], () => [
        h('h1', {}, run.name), statusPill(status, run.dryRun), h('span', 'dim when', dotted(run.id, moment(run.startedAt))),
      ])
      refill(buttons, [run.id, controlsFor(run)], () => controlButtons(run))
      refill(stats, [run.id, state.version], () => statistics(run))
      refill(ending, [run.id, run.status, run.error, run.losses], () => [endingBanner(run)])
      drawQuestions(questions, run)
    },
  }
}

/** @type {(name: string, value: Child[], note: Child, bar?: Child) => HTMLElement} */
function statistic(name, value, note, bar) {
  return h('div', {}, h('dt', {}, name), h('dd', 'value', value, bar), h('dd', 'note', note))
}

/** @param {Run} run */
function statistics({ agents, usage, saved, ceiling, clock, resumes, barriers }) {
  const calls = [...state.calls.values()]
  const atWork = calls.filter(call => isAtWork(call) && !call.step).length
  const stragglers = calls.filter(call => call.lag !== null).length
  const counted = (/** @type {number} */ count, /** @type {string} */ word) => count > 0 && `${figure(count)} ${word}`
  const some = (/** @type {number} */ count, /** @type {string} */ noun) => count > 0 && plural(count, noun)
  const cache = saved.cacheUsd
  return [
    statistic('Agents', [figure(agents.succeeded), h('small', {}, ` of ${figure(agents.total)}`)],
      dotted(counted(atWork, 'at work'), counted(agents.unfinished - atWork, 'unfinished'), counted(agents.failed, 'failed')) || 'none failed',
      meter([['done', agents.succeeded / agents.total], ['failed', agents.failed / agents.total], ['working', atWork / agents.total]])),
    statistic('Time', [duration(clock)],
      dotted(some(barriers.length, 'barrier'), some(stragglers, 'straggler'), some(resumes.length, 'resume')) || 'no barriers or stragglers'),
    statistic('Cost', [usage.estimated && 'about ', money(usage.costUsd), ceiling !== null && h('small', {}, ` of ${money(ceiling)}`)],
      dotted(
        !!usage.projectedRestUsd && `about ${money(usage.projectedRestUsd)} to go`,
        !!usage.notionalUsd && `${money(usage.notionalUsd)} notional`,
        !!usage.lostUsd && `up to ${money(usage.lostUsd)} lost in flight`,
      ) || `${tokens(promptTokens(usage))} tokens in, ${tokens(usage.outputTokens)} out`,
      meter([['working', usage.costUsd / (ceiling ?? Infinity)], ['lost', (usage.lostUsd ?? 0) / (ceiling ?? Infinity)]])),
    statistic('Saved', [money(cache + saved.resumeUsd)], `${money(cache)} by caching · ${money(saved.resumeUsd)} by resume`),
  ]
}

/** @param {Run} run */
function endingBanner({ id, status, error, losses }) {
  if (status === 'running' || status === 'completed' || (status === 'paused' && !error)) return null
  const why = status === 'degraded' ? `the result is partial, since ${plural(losses, 'call')} gave nothing` : (error ?? 'it was cut off')
  const click = () => (location.hash = linkTo({ tab: 'Result' }))
  return h('div', { class: `banner ${status}`, role: 'status' },
    h('div', 'words', passage(`${status[0].toUpperCase()}${status.slice(1)}: ${why}`, 'prose')),
    status === 'degraded' ? h('button', { class: 'link', click }, 'See what was lost') : h('code', {}, `fanfold resume ${id}`))
}

/**
 * A form stays for as long as its question is open, so that another's coming or going loses no typing.
 * @type {(parent: HTMLElement, run: Run) => void}
 */
function drawQuestions(parent, run) {
  const shown = run.questions.filter((question, place) => place < MOST_QUESTIONS_SHOWN || question.call === route().call)
  const open = new Map(shown.map(question => [`ask-${run.id}-${question.call}`, question]))
  for (const form of Array.from(parent.children)) if (!open.delete(form.id)) form.remove()
  for (const [id, question] of open) parent.append(Object.assign(questionForm(run, question), { id }))
}

/** @type {(run: Run, question: Question) => HTMLElement} */
function questionForm(run, { call, text, choices, schema, default: usual }) {
  const answer = (/** @type {string} */ typed) => steer(run, { action: 'answer', call, text: typed })
  const field = h('input', { 'aria-label': 'Your answer', required: true, placeholder: schema ? JSON.stringify(schema) : 'Your answer' })
  if (usual !== undefined) field.value = typeof usual === 'string' ? usual : JSON.stringify(usual)
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault()
    answer(field.value)
  }
  const ways = choices?.map(choice => h('button', { type: 'button', class: 'button', click: () => answer(choice) }, choice))
  return h('form', { class: 'banner asking', submit },
    h('span', 'icon asking'),
    h('div', 'words', passage(text, 'prose')),
    offline ? callLink(call) : h('div', 'buttons', ways ?? [field, h('button', 'button primary', 'Answer')]))
}
