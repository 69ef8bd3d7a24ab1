// Numbers in a few characters, as the terminal writes them.

/** @param {number} dollars */
export function money(dollars) {
  const size = Math.abs(dollars)
  return `${dollars < 0 ? '−' : ''}$${size.toFixed(size > 0 && size < 0.01 ? 4 : 2)}`
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(ms / 1000)
  if (seconds < 1) return `${Math.round(ms)}ms`
  if (seconds < 60) return `${(Math.floor(ms / 100) / 10).toFixed(1)}s`
  const [large, small, units] = seconds < 3600 ? [seconds / 60, seconds % 60, 'ms'] : [seconds / 3600, (seconds % 3600) / 60, 'hm']
  return `${Math.floor(large)}${units[0]}${String(Math.floor(small)).padStart(2, '0')}${units[1]}`
}

/** @param {number} count */
export function tokens(count) {
  if (count < 1000) return String(count)
  return count < 999_950 ? `${(count / 1e3).toFixed(1)}k` : `${(count / 1e6).toFixed(1)}M`
}

/** @param {Usage} usage */
export function promptTokens(usage) {
  return usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens
}

/** @param {number} count */
export function figure(count) {
  return count.toLocaleString('en')
}

/** @type {(count: number, noun: string) => string} */
export function plural(count, noun) {
  return `${figure(count)} ${noun}${count === 1 ? '' : 's'}`
}

/** @type {(part: number, whole: number) => string} */
export function percent(part, whole) {
  return `${whole > 0 ? Math.round((100 * part) / whole) : 0}%`
}

/** @param {number} at */
export function moment(at) {
  return new Date(at).toLocaleString(undefined, { month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit' })
}

/** @param {Child[]} parts */
export function dotted(...parts) {
  return parts.filter(Boolean).join(' · ')
}

/** @param {string | null} title */
export function phaseName(title) {
  return title ?? 'No phase'
}
