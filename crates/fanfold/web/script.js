// The Script tab.

import { card, fill, h, outdated, passage } from './dom.js'
import { fetchScript } from './source.js'

/** Enough to colour by. A token that it misreads is still shown as it is. */
const SYNTAX = new RegExp([
  /(?<comment>\/\/.*|\/\*[^]*?\*\/)/,
  /(?<string>'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|`(?:\\[^]|[^`\\])*`)/,
  /\b(?<keyword>async|await|break|catch|const|continue|else|export|for|function|if|let|new|of|return|throw|try|while)\b/,
  /\b(?<dialect>agent|parallel|pipeline|phase|log|workflow|fanfold|patterns)(?=[(.])/,
].map(pattern => pattern.source).join('|'), 'g')

/** @returns {View} */
export function scriptView() {
  const element = h('div', { class: 'page cards', tabindex: '0' })
  return {
    element,
    async draw(run) {
      if (!outdated(element, [run.id, run.resumes.length, run.drafting && run.status])) return
      fill(element, await fetchScript(run.id).then(scriptCards, error => [h('p', 'empty', error.message)]))
    },
  }
}

/** @param {Script | null} script */
function scriptCards(script) {
  if (!script) return [h('p', 'empty', 'This report leaves the script out, since it holds the prompts. fanfold report --script adds it.')]
  const source = script.source.trimEnd()
  const numbers = source.split('\n').map((_, place) => place + 1).join('\n')
  return [
    card(script.file ?? 'Script', h('div', 'source', h('pre', { 'aria-hidden': 'true' }, numbers), h('pre', {}, coloured(source)))),
    script.args !== null && card('Args', passage(script.args)),
  ]
}

/** @param {string} source */
function coloured(source) {
  /** @type {Child[]} */
  const pieces = []
  let done = 0
  for (const { 0: text, index, groups = {} } of source.matchAll(SYNTAX)) {
    pieces.push(source.slice(done, index), h('span', Object.keys(groups).find(kind => groups[kind]), text))
    done = index + text.length
  }
  return [...pieces, source.slice(done)]
}
