// Generate and filter: many candidates from different angles, and a reason for each one that is not kept.

/** @import { Flow } from './crew.js' */
import { all, Crew } from './crew.js'
import { roles } from './roles.js'
import { batchOf, prose, record } from './schema.js'
import { likeness, tagged } from './text.js'

const ANGLES = [
  'The plainest thing that could work.',
  'Start from the person who has to live with the result.',
  'Drop an assumption that everyone else will make.',
  'Borrow from a distant field that has solved the same problem.',
]
const FILTER = 'You are a filter. Hold the candidate against each point of the rubric, and keep it only if it meets them all.'
const VERDICT = record({ reason: prose('The point that decides it, in one sentence.'), keep: { type: 'boolean' } })

/**
 * @template {Fanfold.Schema | undefined} S
 * @param {Flow} flow
 * @param {Fanfold.GenerateOptions<S>} options
 */
export async function generate(flow, options) {
  const { brief, rubric, angles = ANGLES, each = 5, schema, key = likeness, generator, filter, ...common } = options
  const crew = new Crew(flow, 'generate', common)
  crew.requireTexts({ brief, rubric })
  crew.requireCounts({ angles: angles.length, each })
  const propose = crew.cast(generator, { model: 'sonnet', readOnly: true })
  const sift = crew.cast(filter, { model: 'sonnet', tools: [] })

  /** @type {{ kept: Fanfold.Answer<S>[], discarded: Fanfold.Dropped<Fanfold.Answer<S>>[], dropped: Fanfold.Dropped[] }} */
  const result = { kept: [], discarded: [], dropped: [] }
  const shared = [brief, tagged('rubric', rubric)]
  const batch = batchOf(schema ?? prose('One candidate, in at most 150 words.'), each)
  const batches = await all(angles, (angle, index) =>
    propose(`angle ${index + 1}`, [roles.generator, ...shared, `Give up to ${each}. Your angle: ${angle}`], { schema: batch }),
  )

  /** @type {Map<string, { item: Fanfold.Answer<S>, name: string }>} */
  const distinct = new Map()
  batches.forEach((outcome, angle) => {
    if (!outcome.ok) return result.dropped.push(crew.drop(angles[angle], `angle ${angle + 1}`, outcome))
    for (const [index, item] of outcome.value.items.entries()) {
      const [name, first] = [crew.name(item, angle * each + index), distinct.get(key(item))]
      if (first) result.discarded.push(crew.drop(item, name, { cause: 'duplicate', message: `It repeats ${first.name}.` }))
      else distinct.set(key(item), { item, name })
    }
  })

  const candidates = [...distinct.values()]
  const verdicts = await all(candidates, ({ item, name }) =>
    sift(name, [FILTER, ...shared, tagged('candidate', crew.show(item))], { schema: VERDICT }),
  )
  verdicts.forEach((outcome, index) => {
    const { item, name } = candidates[index]
    if (!outcome.ok) result.dropped.push(crew.drop(item, name, outcome))
    else if (outcome.value.keep) result.kept.push(item)
    else result.discarded.push(crew.drop(item, name, { cause: 'rejected', message: outcome.value.reason }))
  })
  crew.expectSome(batches)
  crew.expectSome(verdicts)
  return result
}
