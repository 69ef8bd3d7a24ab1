// Loop until done: for work whose size nobody knows. The script decides when it is over, and never an agent's say-so.

/** @import { Flow } from './crew.js' */
import { all, contain, Crew } from './crew.js'
import { roles } from './roles.js'
import { batchOf, prose, record } from './schema.js'
import { counted, failureOf, likeness, tagged } from './text.js'

/** Finders are shown this many of the latest finds. Older ones are still recognised by their keys. */
const MOST_SHOWN = 300
/** The budget is low once it would not cover this many rounds like the last. */
const LOW_ROUNDS = 3
const CHECKER = 'Find out for yourself whether this condition holds now. Nearly is not enough. Change nothing.'
const CHECKED = record({ left: prose('What is still missing, in a few sentences, or nothing.'), holds: { type: 'boolean' } })

/**
 * @template {Fanfold.Schema | undefined} S
 * @template R
 * @param {Flow} flow
 * @param {Fanfold.LoopOptions<S, R>} options
 * @returns {Promise<Fanfold.Looped<Fanfold.Answer<S>, R>>}
 */
export async function untilDone(flow, options) {
  const { brief, angles = [''], schema, key = likeness, act, goal, cheaper, finder, checker, ...rest } = options
  const { dryRounds = 2, maxRounds = 10, each = 20, ...common } = rest
  const crew = new Crew(flow, 'untilDone', common)
  crew.requireTexts({ brief })
  crew.requireCounts({ angles: angles.length, dryRounds, maxRounds, each })
  crew.require(maxRounds < Infinity, '`maxRounds` must be finite')
  crew.require(!goal || 'command' in Object(goal) || 'condition' in Object(goal), '`goal` must be { command } or { condition }')
  const find = crew.cast(finder, { model: 'sonnet', readOnly: true })
  const check = crew.cast(checker, { model: 'sonnet', readOnly: true })
  const batch = batchOf(schema ?? prose('One find, in a sentence that says where it is.'), each)

  /** @type {Fanfold.Looped<Fanfold.Answer<S>, R>['found']} */
  const found = []
  /** @type {Fanfold.Dropped[]} */
  const dropped = []
  const seen = new Set()
  /** @type {{ model?: Fanfold.Model }} */
  let thrift = {}
  let rounds = 0

  /** @returns {Promise<string | null>} What stands between the loop and its goal. */
  async function shortfall(/** @type {NonNullable<typeof goal>} */ target) {
    const name = `goal ${rounds}`
    const outcome =
      'command' in target
        ? await contain(flow, () => flow.fanfold.sh(target.command, { ...crew.place, label: crew.label(name) }))
        : await check(name, [CHECKER, tagged('condition', target.condition)], { schema: CHECKED, ...thrift })
    if (!outcome.ok) {
      dropped.push(crew.drop(target, name, outcome))
      return 'The goal could not be checked.'
    }
    if ('command' in target) return outcome.value.code === 0 ? null : failureOf(target.command, outcome.value)
    return outcome.value.holds ? null : outcome.value.left || 'The condition does not hold.'
  }

  /** Gives the new finds, and whether every finder answered. */
  async function search(/** @type {string | null} */ unmet) {
    const known = found.slice(-MOST_SHOWN).map(({ item }) => `- ${crew.show(item)}`)
    const shared = [roles.finder, brief, known.length && tagged('known', known.join('\n')), unmet && tagged('goal-not-met', unmet)]
    const nameOf = (/** @type {number} */ index) => `round ${rounds}.${index + 1}`
    const outcomes = await all(angles, (angle, index) =>
      find(nameOf(index), [...shared, angle && `Your angle: ${angle}`, `This is round ${rounds}.`], { schema: batch, ...thrift }),
    )
    /** @type {typeof found} */
    const fresh = []
    outcomes.forEach((outcome, index) => {
      if (!outcome.ok) return dropped.push(crew.drop(angles[index], nameOf(index), outcome))
      for (const item of outcome.value.items) {
        if (!seen.has(key(item))) fresh.push({ item, round: rounds })
        seen.add(key(item))
      }
    })
    return { fresh, whole: outcomes.every(outcome => outcome.ok) }
  }

  /** @type {(stopped: Fanfold.Looped<unknown, R>['stopped'], left: string | null) => any} */
  const stop = (stopped, left) => {
    if (left !== null) {
      dropped.push(crew.drop(null, 'the rest', { cause: stopped, message: left }))
      crew.degrade(`stopped (${stopped}) after ${counted(rounds, 'round')}, with work left`)
    }
    return { found, rounds, stopped, left, dropped }
  }

  for (let dry = 0, cost = 0; ; ) {
    const before = flow.budget.spent()
    const unmet = goal ? await shortfall(goal) : null
    const left = unmet ?? `The search had not run dry, so there may be more than the ${found.length} found.`
    if (goal && unmet === null) return stop('goal', null)
    if (dry >= dryRounds) return stop('dry', unmet)
    if (rounds >= maxRounds) return stop('cap', left)
    if (flow.budget.remaining() <= cost) return stop('budget', left)
    if (cheaper && !thrift.model && flow.budget.remaining() < LOW_ROUNDS * cost) {
      thrift = { model: cheaper }
      flow.log(`${crew.prefix}: the budget is low, so the rest runs on ${cheaper}`)
    }

    rounds++
    const { fresh, whole } = await search(unmet)
    const acted = act ? await all(fresh, ({ item }) => contain(flow, () => act(item, { round: rounds, ...thrift }))) : []
    fresh.forEach((entry, index) => {
      const outcome = acted[index]
      if (outcome?.ok) entry.result = outcome.value
      else if (outcome) dropped.push(crew.drop(entry.item, crew.name(entry.item, found.length), outcome))
      found.push(entry)
    })
    // A finder that was lost has not shown that there is nothing to find.
    dry = fresh.length > 0 ? 0 : dry + Number(whole)
    cost = flow.budget.spent() - before
  }
}
