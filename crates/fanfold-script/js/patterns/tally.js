// Tally: every item ends as succeeded, failed or never run.

/** @import { Flow } from './crew.js' */
import { all, contain, Crew } from './crew.js'
import { counted } from './text.js'

/**
 * @template T, R
 * @param {Flow} flow
 * @param {readonly T[]} items
 * @param {(item: T, index: number) => R} work
 * @param {{ label?: string, name?: (item: T) => string, max?: number }} [options]
 * @returns {Promise<Fanfold.Tally<T, Fanfold.Unwrapped<Awaited<R>>>>}
 */
export async function tally(flow, items, work, { max = Infinity, ...common } = {}) {
  const crew = new Crew(flow, 'tally', common)
  crew.requireList(items)
  crew.require(typeof work === 'function', 'it takes a function second')
  crew.requireCounts({ max })

  const outcomes = await all(items.slice(0, max), (item, index) => contain(flow, () => work(item, index)))
  const succeeded = outcomes.flatMap((outcome, index) => (outcome.ok ? { item: items[index], value: outcome.value } : []))
  const dropped = items.flatMap((item, index) => {
    const outcome = outcomes[index] ?? { ok: false, cause: 'cap', message: `only the first ${max} were run` }
    return outcome.ok ? [] : crew.drop(item, crew.name(item, index), outcome)
  })
  crew.expectSome(outcomes)
  if (items.length > max) crew.degrade(`${counted(items.length - max, 'item')} past the cap of ${max} never ran`)

  const ran = (/** @type {Fanfold.Dropped} */ { cause }) => cause !== 'cap' && cause !== 'budget'
  const [failed, neverRun] = [dropped.filter(ran), dropped.filter(loss => !ran(loss))]
  const summary = `${succeeded.length} succeeded, ${failed.length} failed, ${neverRun.length} never ran`
  return { succeeded, failed, neverRun, dropped, summary }
}
