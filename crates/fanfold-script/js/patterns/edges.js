// The two ends of a workflow: its input, and a result that a person can read.

/** @import { Flow } from './crew.js' */
import { counted, paragraphs } from './text.js'

/** A longer list is cut, and says so. */
const MOST_LISTED = 1_000
/** A title often quotes the user's whole task. */
const TITLE_LENGTH = 120

/** @type {Fanfold.Patterns['withDefaults']} */
export function withDefaults(meta, args) {
  const declared = Object.entries(meta.args?.properties ?? {}).filter(([, schema]) => schema.default !== undefined)
  return Object.assign(Object.fromEntries(declared.map(([name, schema]) => [name, schema.default])), args)
}

/** @type {(flow: Flow, path: string) => Promise<unknown[]>} */
export async function readList(flow, path) {
  const text = await flow.fanfold.read(path)
  if (text === null) throw new Error(`there is no file ${path}`)
  // A dry run's placeholder is no JSON, and passes for one line.
  if (!/\.json$/i.test(path) || !/^\s*[[{]/.test(text)) return text.split(/[\r\n]+/).map(line => line.trim()).filter(Boolean)
  try {
    const list = JSON.parse(text)
    if (Array.isArray(list)) return list
  } catch (cause) {
    throw new Error(`${path} is not valid JSON: ${cause}`, { cause })
  }
  throw new Error(`${path} must hold an array`)
}

/** @type {Fanfold.Patterns['report']} */
export function report({ title, summary, sections = {}, dropped = [] }) {
  const losses = dropped.map(({ label, cause, message }) => `${label} (${cause}): ${message}`)
  const warning = losses.length > 0 && `**Incomplete:** see the ${counted(losses.length, 'item')} under "Lost".`
  const body = [...Object.entries(sections), /** @type {const} */ (['Lost', losses])].map(
    ([name, content]) => content?.length && `## ${name}\n\n${typeof content === 'string' ? content.trim() : bullets(content)}`,
  )
  const letters = [...title.replace(/\s+/g, ' ').trim()]
  const heading = letters.slice(0, TITLE_LENGTH).join('') + (letters.length > TITLE_LENGTH ? '…' : '')
  return paragraphs([`# ${heading}`, warning, summary, ...body])
}

/** @param {readonly string[]} entries */
function bullets(entries) {
  const lines = entries.slice(0, MOST_LISTED).map(entry => `- ${entry.trim().replace(/\r?\n(?=.)/g, '\n  ')}`)
  if (entries.length > MOST_LISTED) lines.push(`- … and ${entries.length - MOST_LISTED} more`)
  return lines.join('\n')
}
