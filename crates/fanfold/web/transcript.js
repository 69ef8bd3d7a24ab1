// The entries of a transcript.

import { h, passage } from './dom.js'
import { plural } from './format.js'

const HEADINGS = { task: 'Prompt', note: 'Note', summary: 'Summary so far', result: 'Result' }
const LINE_KINDS = { '+': 'added', '-': 'removed', ' ': 'same' }
const OPEN_DIFF_LINES = 60

/** @type {(entry: Entry, systems: Record<string, string>) => HTMLElement} */
export function entryElement(entry, systems) {
  switch (entry.kind) {
    case 'system':
      return folder([h('b', {}, 'System prompt'), h('span', 'dim', ` and ${plural(entry.tools.length, 'tool')}`)], false, () => [
        passage(systems[entry.digest]), entry.tools.length > 0 && passage(entry.tools.join(', ')),
      ])
    case 'note':
    case 'summary':
      return folder([h('b', {}, HEADINGS[entry.kind]), h('span', 'dim name', entry.text.slice(0, 200))], false, () => [passage(entry.text, 'prose')])
    case 'tool':
      return toolElement(entry)
    case 'thinking':
    case 'reply':
      return passage(entry.text, `prose ${entry.kind}`)
    default: {
      const isData = entry.kind === 'result' && /^[[{]/.test(entry.text)
      return h('div', `entry ${entry.kind}`, h('h3', {}, HEADINGS[entry.kind]), passage(entry.text, isData ? '' : 'prose'))
    }
  }
}

/**
 * Its body is built when it is first opened, since a long transcript has hundreds of these.
 * @type {(summary: Child[], open: boolean, body: () => Child[]) => HTMLElement}
 */
function folder(summary, open, body) {
  const build = () => element.children.length === 1 && element.append(h('div', {}, body()))
  const element = h('details', { open, toggle: build }, h('summary', {}, summary))
  if (open) build()
  return element
}

/** @param {ToolEntry} entry */
function toolElement({ headline, input, diff, output, failed }) {
  const [name, ...subject] = headline.split(' ')
  const count = (/** @type {string} */ sign) => diff?.filter(line => line.sign === sign).length
  const summary = [
    h('b', {}, name),
    h('code', {}, subject.join(' ')),
    diff && !failed && h('span', 'counts', h('span', 'added', `+${count('+')}`), h('span', 'removed', ` −${count('-')}`)),
    failed && h('span', 'counts removed', 'failed'),
    !output && h('span', 'counts dim', 'no result'),
  ]
  return folder(summary, failed || (!!diff && diff.length <= OPEN_DIFF_LINES), () => [
    diff ? h('div', 'diff', diff.map(diffLine)) : passage(input),
    output && 'image' in output && h('img', { alt: 'The image that the tool read', src: `data:${output.image.mediaType};base64,${output.image.base64}` }),
    output && 'text' in output && (failed || !diff) && passage(output.text, failed ? 'removed' : ''),
  ])
}

/** @param {DiffLine} line */
function diffLine({ sign, parts }) {
  return h('div', LINE_KINDS[sign], h('span', 'sign', sign), h('span', {}, parts.map(([changed, text]) => (changed ? h('mark', {}, text) : text))))
}
