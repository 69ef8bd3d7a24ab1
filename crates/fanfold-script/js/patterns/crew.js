// What every pattern needs: a way to ask agents, and a record of what was lost.

import { paragraphs, plain } from './text.js'

/**
 * The globals of the workflow that called a pattern, held at the phase that it was in.
 * @typedef {{ fanfold: Fanfold.Api, parallel: typeof parallel, log: typeof log, budget: Fanfold.Budget }} Flow
 */

/** A string longer than this makes a poor label. */
const NAME_LENGTH = 80

/**
 * The agents of one call to a pattern.
 * @template T
 */
export class Crew {
  /**
   * @param {Flow} flow
   * @param {string} pattern
   * @param {Fanfold.Common<T>} common The options that the pattern did not take for itself.
   */
  constructor(flow, pattern, { label = pattern, phase, workspace, show, name, ...unknown }) {
    this.flow = flow
    this.pattern = pattern
    this.prefix = label
    this.place = { phase, workspace }
    this.view = show
    this.naming = name
    const [stray] = Object.keys(unknown)
    this.require(!stray, `there is no option \`${stray}\`; options for agents, such as \`model\`, go in a role`)
  }

  /** @type {(holds: unknown, complaint: string) => void} */
  require(holds, complaint) {
    if (!holds) throw new TypeError(`patterns.${this.pattern}(): ${complaint}`)
  }

  /** @param {Record<string, unknown>} options */
  requireTexts(options) {
    for (const [name, text] of Object.entries(options)) {
      this.require(typeof text === 'string' && text.trim(), `\`${name}\` must be a text`)
    }
  }

  /** @param {Record<string, number>} options */
  requireCounts(options) {
    for (const [name, count] of Object.entries(options)) {
      this.require(count >= 1 && Math.floor(count) === count, `\`${name}\` must be a whole number above 0`)
    }
  }

  /** @param {unknown} items */
  requireList(items) {
    this.require(Array.isArray(items), 'it takes an array first')
  }

  /** @param {T} item */
  show(item) {
    return plain(this.view ? this.view(item) : item)
  }

  /** @type {(item: T, index: number) => string} */
  name(item, index) {
    if (this.naming) return this.naming(item)
    return typeof item === 'string' && item.length <= NAME_LENGTH && !item.includes('\n') ? item : `#${index + 1}`
  }

  /** @param {string} name */
  label(name) {
    return `${this.prefix} ${name}`
  }

  /**
   * Casts a role: the script's choices, over the pattern's. A lost agent is a value, which the run has already counted.
   * @param {Fanfold.Role | undefined} role
   * @param {Fanfold.AgentOptions} usual
   */
  cast(role, usual) {
    const chosen = Object.entries(typeof role === 'string' ? { model: role } : (role ?? {}))
    const options = { ...this.place, ...usual, ...Object.fromEntries(chosen.filter(([, value]) => value != null)) }
    /** @type {(name: string, parts: unknown[], own?: Fanfold.Asking<Fanfold.Schema>) => Promise<Fanfold.Attempt<any>>} */
    return (name, parts, own) => attempt(this.flow, paragraphs(parts), { ...options, ...own, label: this.label(name) })
  }

  /** @type {<I>(item: I, name: string, why: { cause: string, message: string }) => Fanfold.Dropped<I>} */
  drop(item, name, { cause, message }) {
    return { item, label: this.label(name), cause, message }
  }

  /** @param {string} message */
  degrade(message) {
    degrade(this.flow, `${this.prefix}: ${message}`)
  }

  /**
   * `--tolerate` is for losing a few of many. An empty result after losing all would pass for a clean one.
   * @param {readonly { ok: boolean }[]} outcomes
   */
  expectSome(outcomes) {
    if (outcomes.length > 1 && !outcomes.some(({ ok }) => ok)) this.degrade(`all ${outcomes.length} were lost`)
  }
}

/**
 * Throws for a call that could never have run, since that is a mistake in the script and no loss of one agent.
 * @type {(flow: Flow, prompt: string, options: Fanfold.Asking<Fanfold.Schema>) => Promise<Fanfold.Attempt<any>>}
 */
export async function attempt(flow, prompt, options) {
  const outcome = await flow.fanfold.attempt(prompt, options)
  if (!outcome.ok && outcome.cause === 'unsupported') throw new Error(outcome.message, { cause: outcome.cause })
  return outcome
}

/**
 * Runs a script's function, which may throw, give `null`, or give what `fanfold.attempt` or a tree's `merge` does.
 * @type {(flow: Flow, work: () => unknown) => Promise<Fanfold.Attempt<any>>}
 */
export async function contain(flow, work) {
  try {
    const value = /** @type {any} */ (await work())
    if (value === null) return { ok: false, cause: 'no_result', message: 'it gave null' }
    if (value?.ok === false && Array.isArray(value.conflicts)) throw new Error(value.message, { cause: 'conflict' })
    const wrapped = value?.ok === true ? 'value' in value : value?.ok === false && 'cause' in value
    return wrapped ? value : { ok: true, value }
  } catch (/** @type {any} */ error) {
    recordLoss(flow, error)
    const cause = typeof error?.cause === 'string' ? error.cause : 'exception'
    return { ok: false, cause, message: String(error?.message ?? error) }
  }
}

/**
 * `INCOMPLETE` in `src/lib.rs` knows the error by its name.
 * @type {(flow: Flow, message: string) => void}
 */
export function degrade(flow, message) {
  recordLoss(flow, Object.assign(new Error(message), { name: 'Incomplete' }))
}

/**
 * `parallel` reports what it catches, and knows an error whose call has been counted already.
 * @type {(flow: Flow, error: unknown) => void}
 */
export function recordLoss(flow, error) {
  void flow.parallel([
    () => {
      throw error
    },
  ])
}

/**
 * Does them side by side. Results keep the order of the items, so nothing after depends on which finished first.
 * @type {<T, R>(items: readonly T[], work: (item: T, index: number) => R) => Promise<Awaited<R>[]>}
 */
export const all = (items, work) => Promise.all(items.map(work))
