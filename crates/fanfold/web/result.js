// The Result tab: what the script returned, all that it lost on the way, and its log.

import { card, h, passage, refill } from './dom.js'
import { figure } from './format.js'
import { callLink } from './store.js'

const MOST_INCIDENTS = 200

/** @returns {View} */
export function resultView() {
  const element = h('div', { class: 'page cards', tabindex: '0' })
  const inputs = (/** @type {Run} */ run) => [run.id, run.status, run.resumes, run.logs.length, run.failures, run.branches, run.denials, run.notices]
  return { element, draw: run => refill(element, inputs(run), () => resultCards(run)) }
}

/** @param {Run} run */
function resultCards({ result, status, failures, denials, notices, branches, logs }) {
  return [
    card(status === 'degraded' ? 'Partial result' : 'Result',
      result === null ? h('p', 'empty', 'The script has not returned.') : passage(result, /^[[{]/.test(result) ? '' : 'prose')),
    incidents('Failures', failures.map(({ call, cause, message, recoveredBy }) => [
      call, `${cause}: ${message}${recoveredBy ? ` (recovered by ${recoveredBy})` : ''}`,
    ])),
    incidents('Branches', branches.map(({ tree, name, merged }) => [tree, `${name}${merged ? ', merged' : ''}`])),
    incidents('Denials', denials.map(({ call, tool, reason }) => [call, `${tool}: ${reason}`])),
    incidents('Notices', notices.map(({ call, text }) => [call, text])),
    logs.length > 0 && card('Log', passage(logs.join('\n'))),
  ]
}

/** @type {(title: string, items: [call: string | null, text: string][]) => Child} */
function incidents(title, items) {
  const more = items.length - MOST_INCIDENTS
  return items.length > 0 && card(`${title} (${figure(items.length)})`,
    h('dl', 'facts', items.slice(0, MOST_INCIDENTS).flatMap(([call, text]) => [
      h('dt', {}, call ? callLink(call) : 'The script'), h('dd', {}, passage(text, 'prose')),
    ])),
    more > 0 && h('p', 'dim', `And ${figure(more)} more, each shown with its call.`))
}
