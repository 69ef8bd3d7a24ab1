// `localeCompare` and `toLocaleString` as V8 gives them in en-US. What is not covered gets a warning and the nearest
// form, since a run should not fail at its last line over a separator.

/** @import { Host } from './host.js' */
/** @typedef {string | string[] | undefined} Locales */
/** @typedef {{ digits: bigint, scale: number }} Decimal The value is `digits` × 10 ** -`scale`. */

const NUMBER_OPTIONS = {
  style: ['decimal', 'percent', 'currency'],
  notation: ['standard', 'compact'],
  currency: true,
  useGrouping: true,
  minimumIntegerDigits: true,
  minimumFractionDigits: true,
  maximumFractionDigits: true,
  minimumSignificantDigits: true,
  maximumSignificantDigits: true,
}
const DATE_OPTIONS = { timeZone: ['UTC'] }

/** @type {Record<string, string>} */
const SYMBOLS = { USD: '$', EUR: '€', GBP: '£', JPY: '¥', INR: '₹', KRW: '₩', CNY: 'CN¥', CAD: 'CA$', AUD: 'A$' }
const WITHOUT_CENTS = ['JPY', 'KRW']
const MAGNITUDES = ['', 'K', 'M', 'B', 'T']

/** @type {(host: Host, left: unknown, right: unknown, locales: Locales, options?: Intl.CollatorOptions) => number} */
export function compare(host, left, right, locales, options) {
  if (left === null || left === undefined) throw new TypeError(`localeCompare called on ${left}`)
  if (locales === undefined && options === undefined) return host.compare(`${left}`, `${right}`, '{}')
  const { numeric, ignorePunctuation, sensitivity, caseFirst } = options ?? {}
  const settings = {
    locale: first(locales),
    numeric: numeric === undefined ? undefined : Boolean(numeric),
    ignorePunctuation: Boolean(ignorePunctuation),
    sensitivity,
    caseFirst,
  }
  return host.compare(`${left}`, `${right}`, JSON.stringify(settings))
}

/** @type {(host: Host, value: number | bigint, locales: Locales, options?: Intl.NumberFormatOptions) => string} */
export function number(host, boxed, locales, options = {}) {
  warnOfGaps(host, locales, options, NUMBER_OPTIONS)
  const value = boxed.valueOf()
  const currency = options.style === 'currency' ? options.currency?.toUpperCase() : undefined
  if (options.style === 'currency' && !currency) throw new TypeError('Currency code is required with currency style.')
  if (currency && !SYMBOLS[currency]) host.warn(`toLocaleString() has no symbol for ${currency}`, undefined)

  const sign = value < 0 || Object.is(value, -0) ? '-' : ''
  const symbol = currency ? (SYMBOLS[currency] ?? `${currency}\u00a0`) : ''
  const finite = typeof value === 'bigint' || Number.isFinite(value)
  const amount = finite ? magnitude(toDecimal(value), options, currency) : Number.isNaN(value) ? 'NaN' : '∞'
  return `${sign}${symbol}${amount}${options.style === 'percent' ? '%' : ''}`
}

/** @type {(exact: Decimal, options: Intl.NumberFormatOptions, currency?: string) => string} */
function magnitude(exact, options, currency) {
  const compact = options.notation === 'compact'
  const hundredfold = options.style === 'percent' ? 2 : 0
  for (let step = 0; ; step++) {
    const value = { digits: exact.digits, scale: exact.scale - hundredfold + 3 * step }
    const [whole, fraction] = rounded(value, options, currency)
    if (compact && whole.length > 3 && step + 1 < MAGNITUDES.length) continue
    const padded = whole.padStart(options.minimumIntegerDigits ?? 1, '0')
    const groups = options.useGrouping ?? (!compact || padded.length > 4)
    const grouped = groups ? padded.replace(/\B(?=(\d{3})+$)/g, ',') : padded
    return `${grouped}${fraction ? '.' : ''}${fraction}${MAGNITUDES[step]}`
  }
}

/**
 * The digits before and after the point.
 * @type {(value: Decimal, options: Intl.NumberFormatOptions, currency?: string) => [string, string]}
 */
function rounded(value, options, currency) {
  const { minimumFractionDigits: least, maximumFractionDigits: most } = options
  const { minimumSignificantDigits: leastSignificant, maximumSignificantDigits: mostSignificant } = options
  if (leastSignificant !== undefined || mostSignificant !== undefined) {
    const near = roundTo(value, (mostSignificant ?? 21) - wholeDigits(value))
    return written(near, (leastSignificant ?? 1) - wholeDigits(near))
  }
  if (options.notation === 'compact' && least === undefined && most === undefined) {
    return written(roundTo(value, Math.max(0, 2 - wholeDigits(value))), 0)
  }
  const cents = currency && !WITHOUT_CENTS.includes(currency) ? 2 : 0
  const from = least ?? Math.min(cents, most ?? cents)
  const to = most ?? Math.max(from, currency || options.style === 'percent' ? cents : 3)
  if (!(from >= 0 && from <= to && to <= 100)) throw new RangeError('maximumFractionDigits value is out of range.')
  return written(roundTo(value, Math.floor(to)), Math.floor(from))
}

/**
 * V8 rounds the shortest decimal that names a number, so 1.005 is a tie, where `toFixed` sees less.
 * @type {(value: number | bigint) => Decimal}
 */
function toDecimal(value) {
  const [mantissa, exponent = '0'] = String(value).replace(/^-/, '').split('e')
  const [whole, fraction = ''] = mantissa.split('.')
  return { digits: BigInt(whole + fraction), scale: fraction.length - Number(exponent) }
}

/** @param {Decimal} value */
function wholeDigits({ digits, scale }) {
  return digits === 0n ? 1 : String(digits).length - scale
}

/** @type {(value: Decimal, places: number) => Decimal} */
function roundTo(value, places) {
  if (value.scale <= places) return value
  const unit = 10n ** BigInt(value.scale - places)
  return { digits: (value.digits + unit / 2n) / unit, scale: places }
}

/** @type {(value: Decimal, leastPlaces: number) => [string, string]} */
function written({ digits, scale }, leastPlaces) {
  const places = Math.max(scale, 0)
  const text = String(digits * 10n ** BigInt(places - scale)).padStart(places + 1, '0')
  const point = text.length - places
  return [text.slice(0, point), text.slice(point).replace(/0+$/, '').padEnd(leastPlaces, '0')]
}

/** @typedef {(host: Host, moment: Date, locales: Locales, options?: object) => string} DateFormat */

/** @type {(...parts: ((moment: Date) => string)[]) => DateFormat} */
const dateFormat =
  (...parts) =>
  (host, moment, locales, options = {}) => {
    warnOfGaps(host, locales, options, DATE_OPTIONS)
    return Number.isNaN(moment.getTime()) ? 'Invalid Date' : parts.map(part => part(moment)).join(', ')
  }

/** @param {Date} moment */
const day = moment => `${moment.getUTCMonth() + 1}/${moment.getUTCDate()}/${moment.getUTCFullYear()}`

/** @param {Date} moment */
const clock = moment => {
  const hours = moment.getUTCHours()
  return `${hours % 12 || 12}${moment.toISOString().slice(-11, -5)} ${hours < 12 ? 'AM' : 'PM'}`
}

export const date = dateFormat(day)
export const time = dateFormat(clock)
export const dateAndTime = dateFormat(day, clock)

/** @type {(host: Host, locales: Locales, options: object, covered: Record<string, boolean | string[]>) => void} */
function warnOfGaps(host, locales, options, covered) {
  const locale = first(locales)
  if (locale !== undefined && !/^(en|en-US|default)$/i.test(locale)) {
    host.warn(`toLocaleString() formats as en-US, not as ${locale}`, undefined)
  }
  for (const [name, value] of Object.entries(options)) {
    const values = covered[name]
    if (value !== undefined && !(Array.isArray(values) ? values.includes(value) : values)) {
      host.warn(`toLocaleString() ignores the option ${name}: ${value}`, undefined)
    }
  }
}

/** @param {Locales} locales */
function first(locales) {
  return Array.isArray(locales) ? locales[0] : locales
}
