// Fan out and synthesise: an agent for each item, and then a tree of mergers, none of which reads too much.

/** @import { Flow } from './crew.js' */
import { all, Crew } from './crew.js'
import { roles } from './roles.js'
import { prose, record } from './schema.js'
import { counted, grouped, paragraphs, plain, tagged } from './text.js'

const MERGED = record({ text: prose('The merged text, in Markdown: at most about 1,500 words.', 50_000) })
const INTERIM = 'These are only some of the parts, and your text will be merged again. Keep the details, and draw no conclusion yet.'

/**
 * @template T
 * @template {Fanfold.Schema | undefined} S
 * @param {Flow} flow
 * @param {readonly T[]} items
 * @param {Fanfold.FanOutOptions<T, S>} options
 */
export async function fanOut(flow, items, options) {
  const { brief, schema, worker, merge: goal, merger, groupSize, groupLength, ...common } = options
  const crew = new Crew(flow, 'fanOut', common)
  crew.requireList(items)
  crew.requireTexts({ brief })
  const ask = crew.cast(worker, { model: 'sonnet', readOnly: true })

  /** @type {{ item: T, value: Fanfold.Answer<S> }[]} */
  const results = []
  /** @type {Fanfold.Dropped<any>[]} */
  const dropped = []
  /** @type {string[]} */
  const parts = []
  const names = items.map((item, index) => crew.name(item, index))
  const outcomes = await all(items, (item, index) => ask(names[index], [brief, tagged('item', crew.show(item))], { schema }))
  outcomes.forEach((outcome, index) => {
    if (!outcome.ok) return dropped.push(crew.drop(items[index], names[index], outcome))
    results.push({ item: items[index], value: outcome.value })
    parts.push(`${names[index]}:\n${plain(outcome.value)}`)
  })
  crew.expectSome(outcomes)
  if (goal === undefined || results.length === 0) return { results, text: null, dropped }

  const gap = dropped.length > 0 && `Results for ${dropped.length} of the ${items.length} items were lost. Do not write as if you had them all.`
  const merging = { ...crew.place, label: crew.label('merge'), brief: paragraphs([goal, gap]), merger, groupSize, groupLength }
  const merged = await merge(flow, parts, merging)
  return { results, text: merged.text, dropped: [...dropped, ...merged.dropped] }
}

/**
 * @template T
 * @param {Flow} flow
 * @param {readonly T[]} parts
 * @param {Fanfold.MergeOptions<T>} options
 * @returns {Promise<Fanfold.Merged>}
 */
export async function merge(flow, parts, { brief, groupSize = 20, groupLength = 100_000, merger, ...common }) {
  const crew = new Crew(flow, 'merge', common)
  crew.requireList(parts)
  crew.requireTexts({ brief })
  crew.requireCounts({ groupSize, groupLength })
  const ask = crew.cast(merger, { model: 'opus', tools: [] })

  /** @type {Fanfold.Dropped[]} */
  const dropped = []
  /** @type {string[]} What a merger died on is not handed to the next, which might die of it too. */
  const unmerged = []
  let texts = parts.map(part => crew.show(part))

  for (let level = 1, last = texts.length === 0; !last; level++) {
    const groups = grouped(texts, groupSize, groupLength)
    last = groups.length === 1
    const nameOf = (/** @type {number} */ index) => (last ? 'all' : `${level}.${index + 1}`)
    const outcomes = await all(groups, (group, index) => {
      const prompt = [roles.synthesiser, brief, !last && INTERIM, ...group.map(text => tagged('part', text))]
      return ask(nameOf(index), prompt, { schema: MERGED })
    })
    texts = outcomes.flatMap((outcome, index) => {
      if (outcome.ok) return [outcome.value.text]
      const message = `${counted(groups[index].length, 'part')} left unmerged: ${outcome.message}`
      dropped.push(crew.drop(groups[index], nameOf(index), { ...outcome, message }))
      groups[index].forEach(text => unmerged.push(text))
      return []
    })
    last ||= texts.length === 0
  }
  return { text: paragraphs([...texts, ...unmerged]), whole: dropped.length === 0, dropped }
}
