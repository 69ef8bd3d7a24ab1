// One call in full: how it stands, what led to it and from it, and its transcript, which keeps up with the agent.

import { controlButtons, controlsFor } from './controls.js'
import { fill, h, outdated, passage, refill } from './dom.js'
import { dotted, duration, figure, money, percent, plural, promptTokens, tokens } from './format.js'
import { stragglerTag } from './rows.js'
import { fetchTranscript } from './source.js'
import { callLink, inspect, route, state } from './store.js'
import { entryElement } from './transcript.js'

const MOST_LINKS = 6
const NEAR_THE_END = 40

/** @returns {View} */
export function inspectorView() {
  const [title, buttons, facts, links] = [h('div', 'title'), h('div', 'buttons'), h('dl', 'facts'), h('dl', 'facts')]
  const [notes, transcript] = [h('div'), h('div', 'transcript')]
  const body = h('div', { class: 'body', tabindex: '0' }, facts, links, notes, transcript)
  const close = h('button', { class: 'button quiet', 'aria-label': 'Close', title: 'Close (Esc)', click: () => inspect(null) }, '×')
  const element = h('aside', { class: 'inspector', 'aria-label': 'The open call' }, h('div', 'bar', title, buttons, close), body)
  let latestRequest = 0

  /** @type {(run: Run, call: Call) => Promise<void>} */
  async function loadTranscript(run, call) {
    const request = ++latestRequest
    const found = await fetchTranscript(run.id, call.id).catch(error => String(error.message))
    if (request !== latestRequest) return
    const entries = found && typeof found !== 'string' ? found.calls[call.id] : []
    if (!found || typeof found === 'string' || entries.length === 0) {
      const absent = found ? 'Nothing is recorded yet.' : 'This report holds no transcripts. fanfold report --transcripts adds them.'
      return void fill(transcript, [h('p', 'empty', typeof found === 'string' ? found : absent)])
    }
    const following = transcript.children.length > 1 && body.scrollHeight - body.scrollTop - body.clientHeight < NEAR_THE_END
    transcript.querySelector('.empty')?.remove()
    // Each entry keeps its own holder, so that what the user has opened or selected stays as the agent goes on.
    for (const [place, entry] of entries.entries()) {
      const holder = /** @type {HTMLElement} */ (transcript.children[place] ?? transcript.appendChild(h('div')))
      refill(holder, entry, () => [entryElement(entry, found.systems)])
    }
    while (transcript.children.length > entries.length) transcript.lastChild?.remove()
    if (following) body.scrollTop = body.scrollHeight
  }

  return {
    element,
    draw(run) {
      const call = state.calls.get(route().call ?? '')
      element.hidden = !call
      if (!call) return
      const which = [run.id, call.id]
      if (outdated(body, which)) transcript.replaceChildren()
      refill(title, [which, call.title, call.stance, call.lag], () => [h('span', `icon ${call.stance}`), h('h2', {}, call.title), stragglerTag(call)])
      refill(buttons, [which, controlsFor(run, call)], () => controlButtons(run, call))
      refill(facts, [which, call], () => callFacts(call))
      const next = [...state.calls.values()].filter(other => other.after === call.id && !other.dropped).map(other => other.id)
      const barrier = run.barriers.find(({ last }) => last === call.id)
      refill(links, [which, call.after, call.critical, next.length, barrier], () => callRelations(call, next, barrier))
      const own = (/** @type {{ call: string | null }} */ item) => item.call === call.id
      const [denials, notices] = [run.denials.filter(own), run.notices.filter(own)]
      refill(notes, [which, denials, notices], () => [
        ...denials.map(({ tool, reason }) => passage(`Denied ${tool}: ${reason}`, 'prose warning')),
        ...notices.map(({ text }) => passage(text, 'prose warning')),
      ])
      if (outdated(transcript, [which, call.marks, call.text, call.usage])) loadTranscript(run, call)
    },
  }
}

/** @type {(name: string, ...value: Child[]) => Child[]} */
function fact(name, ...value) {
  return value.some(Boolean) ? [h('dt', {}, name), h('dd', {}, value)] : []
}

/** @param {Call} call */
function callFacts({ id, phase, stance, text, model, usage, cost, attempts, tookMs, quietMs, reason, step }) {
  const read = promptTokens(usage)
  const cached = usage.cacheReadTokens > 0 ? ` (${percent(usage.cacheReadTokens, read)} cached)` : ''
  return [
    ...fact('State', h('span', stance, dotted(text, quietMs !== null && `last active ${duration(quietMs)} ago`))),
    ...fact('Call', dotted(id, phase, model, attempts > 1 && `attempt ${attempts}`, tookMs !== null && duration(tookMs))),
    ...fact('Cost', !step && dotted(money(cost), `${tokens(read)} tokens in${cached}, ${tokens(usage.outputTokens)} out`)),
    ...fact('On resume', reason),
  ]
}

/** @type {(call: Call, next: string[], barrier?: Barrier) => Child[]} */
function callRelations({ after, critical }, next, barrier) {
  const shown = next.slice(0, MOST_LINKS).flatMap((id, place) => [place > 0 && ', ', callLink(id)])
  return [
    ...fact('Asked after', after && callLink(after), after && critical && ', on the critical path'),
    ...fact('Led to', ...shown, next.length > MOST_LINKS && ` and ${figure(next.length - MOST_LINKS)} more`),
    ...fact('Barrier', barrier && `the last of ${plural(barrier.results, 'result')}, ${duration(barrier.heldMs)} after the rest`),
  ]
}
