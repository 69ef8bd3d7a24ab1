// The globals of a workflow script. Every script pays to load this folder, so what is seldom used goes in a module of
// its own, behind `use`. Avoid `new Promise` and `Promise.try` here: they swallow the interrupt that stops a loop.

/** @import { Answer, Entry, Handle, Host, Loaded, Modules, Refusal, Thrown } from '../host.js' */

import { adjustBuiltins, define, nativeStack } from './builtins.js'

/** Past this, a list is a mistake, and the calls that it makes would not fit in memory. */
const MAX_ITEMS = 1_000_000
/** Stops a workflow that calls itself without end. */
const MAX_DEPTH = 8
/** The longest that a timer waits in any JavaScript host. */
const MAX_DELAY_MS = 2 ** 31 - 1
/** The functions of `fanfold` that need no model. */
const STEPS = ['sh', 'read', 'write', 'glob', 'now', 'ask']

// Taken now, because a script may replace them.
const { parse, stringify } = JSON

/** @type {Host} */
let host
/** @type {Partial<Modules>} */
const modules = {}
/** @type {Map<Handle, (answer: any) => void>} */
const waiting = new Map()
/** @type {Set<Handle>} */
const timers = new Set()
/** @type {WeakMap<object, { call?: Handle, refusal?: string }>} Where the errors that fanfold throws came from. */
const origins = new WeakMap()
let spent = 0
/** @type {Fanfold.Budget} */
let budget

/**
 * @param {Host} bindings
 * @returns {Entry}
 */
export function install(bindings) {
  host = bindings
  adjustBuiltins((helper, self, first, second, third) => use('locale')[helper](host, self, first, second, third))
  return {
    start,
    spend(total) {
      spent = total
    },
    resume(handle, answer) {
      const resume = waiting.get(handle)
      waiting.delete(handle)
      resume?.(answer)
    },
  }
}

/** @type {Entry['start']} */
function start(body, args, total) {
  budget = {
    total: total ?? null,
    spent: () => spent,
    remaining: () => (total === undefined ? Infinity : Math.max(0, total - spent)),
  }
  const console = { log, info: log, warn: log, error: log, debug: log, trace: log, dir: log, table: log }
  Object.assign(globalThis, { parallel, pipeline, log, console, budget, setTimeout, clearTimeout }, scope(args, 0))
  body()()
    .then(result => host.returned(toJson(result, "the script's result") ?? 'null'))
    .catch(error => host.threw(describe(error)))
}

/**
 * The globals that each workflow has its own of. `CHILD_PROLOGUE` in `script.rs` names them too.
 * @param {unknown} args
 * @param {number} depth
 * @param {string} [current] The phase that the workflow starts in.
 */
function scope(args, depth, current) {
  /** @type {(prompt: unknown, options?: unknown) => Promise<unknown>} */
  const agent = (prompt, options) => {
    try {
      // The error is made now, while the caller's line is on the stack.
      return valueOf(host.agent(prompt, options, current), new Error())
    } catch (error) {
      return Promise.reject(error)
    }
  }

  /** @type {(prompt: unknown, options?: unknown) => Promise<object>} */
  const attempt = async (prompt, options) => {
    try {
      /** @type {Answer} */
      const answer = await answerTo(host.agent(prompt, options, current))
      return 'value' in answer
        ? { ok: true, value: answer.value }
        : { ok: false, cause: answer.cause, message: answer.message }
    } catch (error) {
      const message = error instanceof Error ? error.message : describe(error).message
      // The host has warned of what it refuses, but not of what a getter or a cyclic schema throws.
      if (!message.startsWith('agent():')) host.warn(`agent(): ${message}`, undefined)
      return { ok: false, cause: 'unsupported', message }
    }
  }

  /** @type {(name: string) => (...values: unknown[]) => Promise<unknown>} */
  const step =
    name =>
    (...values) => {
      try {
        // A step always throws, since its `null` would pass for a file that is not there.
        return valueOf(host.step(name, values, current), new Error(), answer => ({ ...answer, throws: true }))
      } catch (error) {
        return Promise.reject(error)
      }
    }

  /** @param {unknown} shared */
  const session = shared => {
    /** @type {Promise<unknown>} */
    let queue = Promise.resolve()
    /** @type {Handle | undefined} */
    let answered
    /** @type {(prompt: unknown, options?: unknown) => Promise<unknown>} */
    const send = (prompt, options) => {
      const [error, sentIn] = [new Error(), current]
      const sent = queue.then(() => {
        const call = host.send(prompt, [shared, options], sentIn, answered, error)
        return valueOf(call, error, answer => {
          if ('value' in answer) answered = call
          return answer
        })
      })
      queue = sent.catch(() => {})
      return sent
    }
    return { send }
  }

  /** @param {unknown} title */
  const phase = title => {
    current = typeof title === 'string' ? title : format([title])
    host.phase(current)
  }

  /** @type {(reference: unknown, args?: unknown) => Promise<unknown>} */
  const workflow = (reference, childArgs) => runChild(reference, childArgs, depth + 1, current)

  /** @param {unknown} options */
  const worktree = async options => {
    const tree = /** @type {object} */ (await step('worktree')(options))
    for (const name of ['diff', 'merge', 'close']) {
      define(tree, name, (/** @type {unknown} */ given) => step(name)(tree, given))
    }
    return tree
  }

  /** @type {(key: unknown, work: unknown) => Promise<unknown>} */
  const once = (key, work) => use('once').once(step, key, work)

  const steps = Object.fromEntries(STEPS.map(name => [name, step(name)]))
  // A scope of its own for each use of a pattern keeps its later calls in the phase that it began in.
  const flow = () => /** @type {any} */ ({ ...scope(undefined, depth, current), parallel, log, budget })
  const patterns = lazily(() => use('patterns/index.js').library(flow))
  return { agent, args, fanfold: { attempt, once, session, worktree, untrusted, ...steps }, patterns, phase, workflow }
}

/** @type {(make: () => object) => object} An object that is made when it is first touched. */
function lazily(make) {
  /** @type {object | undefined} */
  let made
  const it = () => (made ??= make())
  return new Proxy(/** @type {object} */ ({}), {
    get: (_, key) => Reflect.get(it(), key),
    set: (_, key, value) => Reflect.set(it(), key, value),
    has: (_, key) => key in it(),
    ownKeys: () => Reflect.ownKeys(it()),
    getOwnPropertyDescriptor: (_, key) => Reflect.getOwnPropertyDescriptor(it(), key),
  })
}

/**
 * @param {any} reference
 * @param {unknown} args
 * @param {number} depth
 * @param {string | undefined} phase
 */
async function runChild(reference, args, depth, phase) {
  const isPath = typeof reference?.scriptPath === 'string'
  const target = isPath ? reference.scriptPath : (reference?.name ?? reference)
  if (typeof target !== 'string' || !target) throw new TypeError('workflow() takes a name or { scriptPath }')
  if (depth > MAX_DEPTH) throw new RangeError(`workflow(): workflows are nested more than ${MAX_DEPTH} deep`)
  const json = toJson(args, "a workflow's args")
  const error = new Error()

  /** @type {Loaded} */
  const loaded = await answerTo(host.workflow(target, isPath))
  if ('refusal' in loaded) throw refused(error, loaded.refusal)
  const misfit = host.checkArgs(loaded.script, json)
  if (misfit) throw refused(error, misfit)

  // Args and result are copied as JSON, so that a workflow behaves the same as a child and alone.
  const own = scope(json === undefined ? undefined : parse(json), depth, phase)
  const holder = (/** @type {PropertyKey} */ key) => (Object.hasOwn(own, key) ? own : globalThis)
  const ownGlobalThis = new Proxy(globalThis, {
    get: (_, key) => Reflect.get(holder(key), key),
    set: (_, key, value) => Reflect.set(holder(key), key, value),
  })
  const result = await host.compile(loaded.script)(own, ownGlobalThis)()
  return parse(toJson(result, `the result of ${target}`) ?? 'null')
}

/**
 * What `agent()` makes of a call's answer, once that has been through `heed`.
 * @type {(call: Handle, error: Error, heed?: (answer: Answer) => Answer) => Promise<unknown>}
 */
function valueOf(call, error, heed) {
  const { promise, resolve, reject } = Promise.withResolvers()
  waiting.set(call, (/** @type {Answer} */ given) => {
    const answer = heed ? heed(given) : given
    if ('value' in answer) return resolve(answer.value)
    if (!answer.throws) return resolve(null)
    origins.set(error, { call })
    reject(Object.assign(error, { message: answer.message, cause: answer.cause }))
  })
  return promise
}

/** @type {(error: Error, refusal: Refusal) => Error} */
function refused(error, { message, json }) {
  origins.set(error, { refusal: json })
  return Object.assign(error, { message })
}

/** @type {(handle: Handle) => Promise<any>} */
function answerTo(handle) {
  const { promise, resolve } = Promise.withResolvers()
  waiting.set(handle, resolve)
  return promise
}

/** @param {any} value Anything but a string is fenced as JSON. */
function untrusted(value) {
  if (typeof value?.then === 'function') throw new TypeError('fanfold.untrusted() got a promise, which needs an `await`')
  return host.fence(typeof value === 'string' ? value : (toJson(value ?? undefined, 'the untrusted value') ?? ''))
}

/** @param {unknown} thunks */
async function parallel(thunks) {
  const all = listFor('parallel', thunks)
  requireFunctions(all, 'parallel() takes functions, such as () => agent(…), but item')
  return runStages(all, [thunk => thunk()])
}

/** @type {(items: unknown, ...stages: any[]) => Promise<unknown[]>} */
async function pipeline(items, ...stages) {
  const all = listFor('pipeline', items)
  requireFunctions(stages, 'pipeline() takes functions as stages, but stage')
  return runStages(all, stages)
}

/**
 * Moves each item through the stages on its own, and waits for all. An exception becomes `null`, and is reported.
 * An async function for each item would be plainer, but a million of those do not fit in memory.
 * @param {any[]} items
 * @param {((previous: any, item: any, index: number) => unknown)[]} stages
 * @returns {Promise<unknown[]>}
 */
function runStages(items, stages) {
  const results = items.map(() => /** @type {unknown} */ (null))
  const { promise, resolve } = Promise.withResolvers()
  let unfinished = items.length

  /** @type {(index: number, stage: number, pending: unknown) => void} */
  const follow = (index, stage, pending) => {
    Promise.resolve(pending).then(
      value => advance(index, stage, value),
      error => advance(index, stage, swallow(error)),
    )
  }

  /** @type {(index: number, stage: number, value: unknown) => void} */
  const advance = (index, stage, value) => {
    if (value === null || stage === stages.length) {
      results[index] = value
      if (--unfinished === 0) resolve(results)
      return
    }
    try {
      follow(index, stage + 1, stages[stage].call(undefined, value, items[index], index))
    } catch (error) {
      advance(index, stage, swallow(error))
    }
  }

  items.forEach((item, index) => (typeof item?.then === 'function' ? follow : advance)(index, 0, item))
  if (items.length === 0) resolve(results)
  return promise
}

/** @param {any} error */
function swallow(error) {
  host.swallowed(describe(error), origins.get(error)?.call)
  return null
}

/** @type {(name: string, items: unknown) => any[]} */
function listFor(name, items) {
  if (!Array.isArray(items)) throw new TypeError(`${name}() takes an array, not ${kindOf(items)}`)
  if (items.length > MAX_ITEMS) throw new RangeError(`${name}() takes at most ${MAX_ITEMS} items, not ${items.length}`)
  return [...items]
}

/** @type {(items: unknown[], complaint: string) => void} */
function requireFunctions(items, complaint) {
  const index = items.findIndex(item => typeof item !== 'function')
  if (index >= 0) throw new TypeError(`${complaint} ${index} is ${kindOf(items[index])}`)
}

/** @param {any} value */
function kindOf(value) {
  if (value === null || value === undefined) return String(value)
  const kind = typeof value === 'object' ? (value.constructor?.name ?? 'object') : typeof value
  return `${/^[aeiou]/i.test(kind) ? 'an' : 'a'} ${kind}`
}

/** @type {(callback: unknown, ms?: unknown, ...values: unknown[]) => Handle} */
function setTimeout(callback, ms, ...values) {
  if (typeof callback !== 'function') throw new TypeError(`setTimeout() takes a function, not ${kindOf(callback)}`)
  const timer = host.timer(Math.trunc(Math.min(Math.max(Number(ms) || 0, 0), MAX_DELAY_MS)))
  timers.add(timer)
  waiting.set(timer, () => {
    timers.delete(timer)
    try {
      callback(...values)
    } catch (error) {
      const { message, frames } = describe(error)
      host.warn(`a timer's callback threw ${message}`, frames)
    }
  })
  return timer
}

/** @param {Handle} timer */
function clearTimeout(timer) {
  if (!timers.delete(timer)) return
  waiting.delete(timer)
  host.clearTimer(timer)
}

/** @param {unknown[]} values */
function log(...values) {
  host.log(format(values))
}

/** @param {unknown[]} values */
function format(values) {
  return values.length === 1 && typeof values[0] === 'string' ? values[0] : use('inspect').format(values)
}

/** @type {(error: any) => Thrown} */
function describe(error) {
  if (!Error.isError(error)) {
    return { message: `the script threw ${use('inspect').inspect(error)}`, frames: '', refusal: undefined }
  }
  let message = 'an error that cannot be shown'
  try {
    message = Error.prototype.toString.call(error)
  } catch {
    // Its name or message is a getter that throws.
  }
  return { message, frames: nativeStack.get?.call(error) ?? '', refusal: origins.get(error)?.refusal }
}

/** @type {(value: unknown, what: string) => string | undefined} */
function toJson(value, what) {
  try {
    return stringify(value)
  } catch (error) {
    if (error instanceof Error) error.message = `${what} cannot be written as JSON: ${error.message}`
    throw error
  }
}

/** @type {<Name extends keyof Modules>(name: Name) => Modules[Name]} */
function use(name) {
  return (modules[name] ??= host.load(name))
}
