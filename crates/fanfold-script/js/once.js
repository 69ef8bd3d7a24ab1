// `fanfold.once()`. Its steps are journaled, so a resume skips and does the same items as before.

/** @type {Set<string>} The keys that this run is at work on, has handled, or has found to be another run's. */
const taken = new Set()

/**
 * @param {(name: string) => (key: string) => Promise<unknown>} step
 * @param {unknown} given
 * @param {unknown} work
 */
export async function once(step, given, work) {
  const key = Number.isFinite(given) ? String(given) : given
  if (typeof key !== 'string' || !key.trim()) {
    throw new TypeError("fanfold.once() takes a string or a number that names the item, such as an issue's id")
  }
  if (typeof work !== 'function') throw new TypeError('fanfold.once() takes a function, such as () => agent(…)')
  if (taken.has(key)) return undefined
  taken.add(key)
  if (!(await step('once')(key))) return undefined
  let isHandled = false
  try {
    const result = await work()
    if (result === undefined) {
      throw new TypeError('the work of fanfold.once() returned nothing: return its result, or null if it was not done')
    }
    isHandled = !isLoss(result)
    return result
  } finally {
    await step(isHandled ? 'handled' : 'dropped')(key)
    if (!isHandled) taken.delete(key)
  }
}

/**
 * What a lost agent, a failed attempt, pattern or merge, or a failed command gives, or a list that holds one.
 * @param {any} result
 * @returns {boolean}
 */
function isLoss(result) {
  if (Array.isArray(result)) return result.some(isLoss)
  return result === null || result?.ok === false || (typeof result?.stderr === 'string' && Boolean(result.code))
}
