// JavaScript's own globals, as a script finds them.

/**
 * @typedef {'compare' | 'number' | 'dateAndTime' | 'date' | 'time'} Helper A function of `locale.js`.
 * @typedef {(helper: Helper, self: any, first: any, second: any, third: any) => unknown} Localise
 */

// Taken now, because a script may replace it.
export const nativeStack = /** @type {PropertyDescriptor} */ (Object.getOwnPropertyDescriptor(Error.prototype, 'stack'))

/** @param {Localise} localise */
export function adjustBuiltins(localise) {
  forbidClockAndChance()
  forbidCodeFromText()
  forbidLastMatch()
  behaveAsV8(localise)
}

/** @type {(object: object, name: string, value: unknown) => void} */
export function define(object, name, value) {
  Object.defineProperty(object, name, { value, writable: true, configurable: true })
}

/** A script must take the same path each time, or a resumed run would not find its recorded calls. */
function forbidClockAndChance() {
  const forbidden = (/** @type {string} */ what, /** @type {string} */ instead) => () => {
    throw new Error(`${what} is not available, because a resumed run must repeat itself: ${instead}`)
  }
  const passTime = 'use `await fanfold.now()`, or pass the time in through args'
  define(Math, 'random', forbidden('Math.random()', 'vary by index, or pass a seed in through args'))
  define(Date, 'now', forbidden('Date.now()', passTime))
  const GivenDate = new Proxy(Date, {
    apply: forbidden('Date()', passTime),
    construct: (target, values, newTarget) =>
      values.length > 0 ? Reflect.construct(target, values, newTarget) : forbidden('new Date()', passTime)(),
  })
  define(Date.prototype, 'constructor', GivenDate)
  define(globalThis, 'Date', GivenDate)
}

/** QuickJS does not keep the last match, and `undefined` in its place would be a wrong result that nobody sees. */
function forbidLastMatch() {
  const get = () => {
    throw new Error('RegExp.$1 and its like are not available: use the array that match() or exec() returns')
  }
  for (const name of ['$1', '$2', '$3', '$4', '$5', '$6', '$7', '$8', '$9', 'lastMatch']) {
    Object.defineProperty(RegExp, name, { get, configurable: true })
  }
}

function forbidCodeFromText() {
  const refuse = () => {
    throw new EvalError('a script cannot run code made from text')
  }
  for (const sample of [function () {}, async function () {}, function* () {}, async function* () {}]) {
    const prototype = Object.getPrototypeOf(sample)
    const Refusing = new Proxy(prototype.constructor, { apply: refuse, construct: refuse })
    // The other three inherit from `Function`, which would be a way back to the real one.
    if (prototype === Function.prototype) define(globalThis, 'Function', Refusing)
    else Object.setPrototypeOf(prototype.constructor, Function)
    define(prototype, 'constructor', Refusing)
  }
  define(globalThis, 'eval', refuse)
}

/**
 * Scripts are written against V8, and QuickJS differs silently in these.
 * @param {Localise} localise
 */
function behaveAsV8(localise) {
  // oxlint-disable-next-line no-extend-native
  Object.defineProperty(Error.prototype, 'stack', {
    ...nativeStack,
    get() {
      const frames = nativeStack.get?.call(this)
      return typeof frames === 'string' ? `${Error.prototype.toString.call(this)}\n${frames}`.trimEnd() : frames
    },
  })
  // Errors are placed by their stacks, so a script may not shorten or reshape those.
  Reflect.deleteProperty(Error, 'prepareStackTrace')
  Reflect.deleteProperty(Error, 'stackTraceLimit')

  const localised = /** @type {const} */ ([
    [String, 'localeCompare', 'compare'],
    [Number, 'toLocaleString', 'number'],
    [BigInt, 'toLocaleString', 'number'],
    [Date, 'toLocaleString', 'dateAndTime'],
    [Date, 'toLocaleDateString', 'date'],
    [Date, 'toLocaleTimeString', 'time'],
  ])
  for (const [type, method, helper] of localised) {
    /** @type {(this: any, first: any, second: any, third: any) => unknown} */
    const standIn = function (first, second, third) {
      return localise(helper, this, first, second, third)
    }
    define(type.prototype, method, standIn)
  }
}
