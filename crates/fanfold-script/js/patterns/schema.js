// Schemas that are bounded throughout, as a quarantined agent's must be.

/**
 * Models cannot count characters, so the description asks for a length, and the bound only stops a runaway.
 * @type {Fanfold.Schemas['prose']}
 */
export const prose = (description, maxLength = 4_000) => ({ type: 'string', description, maxLength })

/** @type {Fanfold.Schemas['record']} */
export const record = properties => ({ type: 'object', properties, required: /** @type {any[]} */ (Object.keys(properties)) })

/** @type {Fanfold.Schemas['list']} */
export function list(items, maxItems, minItems) {
  if (!Number.isInteger(maxItems)) throw new TypeError('patterns.schema.list() takes the most items second')
  return { type: 'array', items, maxItems, ...(minItems && { minItems }) }
}

/**
 * An answer that is a list of what fits a script's own schema.
 * @type {(items: Fanfold.Schema, maxItems: number) => Fanfold.Schema}
 */
export function batchOf(items, maxItems) {
  // A `$ref` starts from the root, which the item's schema no longer is.
  const moved = JSON.stringify(items).replaceAll('"$ref":"#', '"$ref":"#/properties/items/items')
  return record({ items: list(JSON.parse(moved), maxItems) })
}
