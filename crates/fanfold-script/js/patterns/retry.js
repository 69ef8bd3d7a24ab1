// Retry: the same task again costs the same and fails the same way, so each try asks for less.

/** @import { Flow } from './crew.js' */
import { attempt, Crew, recordLoss } from './crew.js'
import { record } from './schema.js'
import { paragraphs, plain, tagged } from './text.js'

/** @type {Fanfold.Effort[]} */
const EFFORTS = ['low', 'medium', 'high', 'xhigh', 'max']
/** What a first try with no `maxTurns` is taken to have had. */
const USUAL_TURNS = 32
/** No wording mends these. */
const FINAL = new Set(['stopped', 'budget'])
/** The same model would only say so again. */
const BEYOND_THE_MODEL = new Set(['refusal', 'context'])

const ADVISER = `An agent has failed at the task below. Decide what happens next. Choose "continue" if the tries are getting closer \
or the fault was bad luck, "escalate" if it can be done but is beyond this agent, and "abandon" if it cannot be done as set.`
const ADVICE = record({ decision: { enum: ['continue', 'escalate', 'abandon'] } })

/**
 * @template {Fanfold.Schema | undefined} S
 * @param {Flow} flow
 * @param {string} prompt
 * @param {Fanfold.RetryOptions<S>} [options]
 * @returns {Promise<Fanfold.Attempt<Fanfold.Answer<S>> & { dropped: Fanfold.Dropped<number>[] }>}
 */
export async function retry(flow, prompt, { tries = 3, check, escalate, decide, adviser, ...first } = {}) {
  const crew = new Crew(flow, 'retry', { label: first.label, phase: first.phase })
  crew.requireCounts({ tries })
  /** @type {Fanfold.Dropped<number>[]} */
  const dropped = []

  /** @type {(failure: Fanfold.Failure) => Promise<Fanfold.Decision>} */
  async function decision({ cause }) {
    if (FINAL.has(cause)) return 'abandon'
    if (decide) return decide([...dropped])
    if (adviser) {
      const failures = tagged('failures', plain(dropped.map(failure => `${failure.cause}: ${failure.message}`)))
      const advise = crew.cast(adviser, { model: 'sonnet', tools: [] })
      const advice = await advise(`advice ${dropped.length}`, [ADVISER, tagged('task', prompt), failures], { schema: ADVICE })
      if (advice.ok) return advice.value.decision
    }
    if (BEYOND_THE_MODEL.has(cause)) return escalate ? 'escalate' : 'abandon'
    return escalate && dropped.length === tries - 1 ? 'escalate' : 'continue'
  }

  // The first try is the plain call, and later ones only add a note, which is how a run knows a failure for recovered.
  let [note, options] = ['', first]
  for (let count = 1; ; count++) {
    let outcome = await attempt(flow, paragraphs([prompt, note]), options)
    const complaint = outcome.ok && (await check?.(outcome.value))
    if (complaint) outcome = { ok: false, cause: 'rejected', message: plain(complaint) }
    if (outcome.ok) return { ...outcome, dropped }

    dropped.push(crew.drop(count, `try ${count}`, outcome))
    const next = count < tries ? await decision(outcome) : 'abandon'
    crew.require(['continue', 'abandon', 'escalate'].includes(next), '`decide` must give continue, abandon or escalate')
    if (next === 'abandon' || (next === 'escalate' && !escalate)) {
      // An answer that was turned down is no failed call, so the run would not know of it.
      if (complaint) recordLoss(flow, new Error(crew.label(`had no answer that would do: ${outcome.message}`)))
      return { ...outcome, cause: next === 'escalate' ? 'escalated' : outcome.cause, dropped }
    }

    const maxTurns = Math.ceil((options.maxTurns ?? USUAL_TURNS) / 2)
    const effort = options.effort && EFFORTS[Math.max(0, EFFORTS.indexOf(options.effort) - 1)]
    const model = next === 'escalate' ? escalate : options.model
    options = { ...options, model, effort, maxTurns, label: crew.label(`try ${count + 1}`) }
    note = complaint
      ? `An earlier answer was turned down: ${outcome.message}\nPut that right, in at most ${maxTurns} turns.`
      : `An earlier try failed (${outcome.cause}), and may have done part of the work. You have ${maxTurns} turns: do only what \
the task cannot do without, and answer briefly.`
  }
}
