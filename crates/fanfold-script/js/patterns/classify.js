// Classify and act: an agent picks a label from a schema, and code routes on it.

/** @import { Flow } from './crew.js' */
import { all, contain, Crew } from './crew.js'
import { roles } from './roles.js'
import { record } from './schema.js'
import { tagged } from './text.js'

/**
 * @template T, R
 * @template {string} L
 * @param {Flow} flow
 * @param {readonly T[]} items
 * @param {Fanfold.ClassifyOptions<T, L, R>} options
 */
export async function classify(flow, items, { labels, brief, fields, act = {}, classifier, ...common }) {
  const crew = new Crew(flow, 'classify', common)
  const names = /** @type {L[]} */ (Object.keys(labels ?? {}))
  crew.requireList(items)
  crew.require(names.length > 0 && !Array.isArray(labels), '`labels` must be an object that says what each label means')
  for (const label of Object.keys(act)) crew.require(Object.hasOwn(labels, label), `\`act.${label}\` is not a label`)

  const ask = crew.cast(classifier, { model: 'haiku', tools: [] })
  const meanings = `The labels are:\n${names.map(label => `- ${label}: ${labels[label]}`).join('\n')}`
  const schema = record({ label: { enum: names }, ...fields })

  const outcomes = await all(items, async (item, index) => {
    const name = crew.name(item, index)
    const asked = await ask(name, [roles.classifier, meanings, brief, tagged('item', crew.show(item))], { schema })
    if (!asked.ok) return { dropped: crew.drop(item, name, asked) }

    /** @type {Fanfold.Classified<T, L, R>} */
    const classified = { item, label: asked.value.label, answer: asked.value }
    const action = Object.hasOwn(act, classified.label) && act[classified.label]
    if (!action) return { classified }
    const acted = await contain(flow, () => action(item, asked.value))
    if (!acted.ok) return { classified, dropped: crew.drop(item, name, acted) }
    return { classified: { ...classified, result: acted.value } }
  })

  const classified = outcomes.flatMap(outcome => outcome.classified ?? [])
  crew.expectSome(outcomes.map(outcome => ({ ok: Boolean(outcome.classified) })))
  const groups = /** @type {Record<L, T[]>} */ (Object.fromEntries(names.map(label => [label, /** @type {T[]} */ ([])])))
  for (const { label, item } of classified) groups[label].push(item)
  return { classified, groups, dropped: outcomes.flatMap(outcome => outcome.dropped ?? []) }
}
