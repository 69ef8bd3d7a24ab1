// Shows values in logs, much as Node does, on one line.

// A log line is for a person, so a large value is abridged.
const MAX_DEPTH = 6
const MAX_ENTRIES = 100

/**
 * The arguments of `console.log` as text.
 * @param {unknown[]} values
 */
export function format(values) {
  const rest = [...values]
  if (typeof rest[0] !== 'string') return rest.map(plain).join(' ')
  const first = String(rest.shift()).replace(/%[sdifjoOc%]/g, directive => {
    if (directive === '%%') return '%'
    return rest.length > 0 ? substitute(directive, rest.shift()) : directive
  })
  return [first, ...rest.map(plain)].join(' ')
}

/** @type {(directive: string, value: unknown) => string} */
function substitute(directive, value) {
  switch (directive) {
    case '%s':
      return plain(value)
    case '%d':
    case '%f':
      return inspect(Number(value))
    case '%i':
      return inspect(Math.trunc(Number(value)))
    case '%c':
      return ''
    default:
      return inspect(value)
  }
}

/** @param {unknown} value */
function plain(value) {
  return typeof value === 'string' ? value : inspect(value)
}

/**
 * Never throws, and runs no getter.
 * @param {unknown} value
 * @param {object[]} [ancestors]
 * @returns {string}
 */
export function inspect(value, ancestors = []) {
  try {
    switch (typeof value) {
      case 'string':
        return quote(value)
      case 'bigint':
        return `${value}n`
      case 'function':
        return value.name ? `[Function: ${value.name}]` : '[Function (anonymous)]'
      case 'object':
        return value === null ? 'null' : inspectObject(value, ancestors)
      default:
        return Object.is(value, -0) ? '-0' : String(value)
    }
  } catch {
    return '[unreadable]'
  }
}

/** @type {(object: object, ancestors: object[]) => string} */
function inspectObject(object, ancestors) {
  if (ancestors.includes(object)) return '[Circular]'
  if (object instanceof Error || object instanceof RegExp) return String(object)
  if (object instanceof Date) return object.toJSON() ?? 'Invalid Date'
  const kind = object.constructor?.name ?? 'Object'
  if (ancestors.length > MAX_DEPTH) return `[${kind}]`

  const path = [...ancestors, object]
  const show = (/** @type {unknown} */ value) => inspect(value, path)
  if (Array.isArray(object)) return `[${entries(object, object.length, show)}]`
  if (object instanceof Set) return `Set(${object.size}) {${entries(object, object.size, show)}}`
  if (object instanceof Map) {
    return `Map(${object.size}) {${entries(object, object.size, pair => pair.map(show).join(' => '))}}`
  }
  const keys = Object.keys(object)
  const fields = entries(keys, keys.length, key => {
    const field = Object.getOwnPropertyDescriptor(object, key)
    return `${/^[A-Za-z_$][\w$]*$/.test(key) ? key : quote(key)}: ${field?.get ? '[Getter]' : show(field?.value)}`
  })
  return kind === 'Object' ? `{${fields}}` : `${kind} {${fields}}`
}

/** @type {<T>(items: Iterable<T>, count: number, show: (item: T) => string) => string} */
function entries(items, count, show) {
  const shown = Iterator.from(items).take(MAX_ENTRIES).map(show).toArray()
  if (count > MAX_ENTRIES) shown.push(`… ${count - MAX_ENTRIES} more`)
  return count === 0 ? '' : ` ${shown.join(', ')} `
}

/** @param {string} text */
function quote(text) {
  const json = JSON.stringify(text.toWellFormed())
  return /['"]/.test(text) ? json : `'${json.slice(1, -1)}'`
}
