// Prompts. One may hold fences from `fanfold.untrusted`, so nothing here cuts or escapes a string that an item holds.

/** The end of a command's output says how it failed, and this much of it fits any prompt. */
const OUTPUT_LENGTH = 6_000

/**
 * A value as an agent reads it. JSON would escape the line breaks of code, and of a fence.
 * @type {(value: unknown) => string}
 */
export function plain(value) {
  if (typeof value !== 'object' || value === null) return String(value)
  if ('toJSON' in value && typeof value.toJSON === 'function') return plain(value.toJSON())
  if (Array.isArray(value)) return value.map(item => `- ${plain(item)}`).join('\n') || '(none)'
  return Object.entries(value)
    .filter(([, field]) => field !== undefined)
    .map(([key, field]) => {
      const text = plain(field)
      return typeof field === 'object' || text.includes('\n') ? tagged(key, text) : `${key}: ${text}`
    })
    .join('\n')
}

/** @type {(tag: string, text: string) => string} */
export const tagged = (tag, text) => `<${tag}>\n${text}\n</${tag}>`

/**
 * Joins the parts that are there. Callers put first what their calls share, which the prompt cache then serves.
 * @type {(parts: unknown[]) => string}
 */
export const paragraphs = parts => parts.filter(Boolean).join('\n\n')

/**
 * Equal for texts that differ only in case or spacing.
 * @type {(value: unknown) => string}
 */
export const likeness = value => plain(value).toLowerCase().replace(/\s+/g, ' ').trim()

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`

/** @type {(command: Fanfold.Command) => string} */
export const commandLine = command => (typeof command === 'string' ? command : command.join(' '))

/** @type {(command: Fanfold.Command, ran: { code: number, stdout: string, stderr: string }) => string} */
export function failureOf(command, { code, stdout, stderr }) {
  const ends = [stdout, stderr].map(output => output.trim().slice(-OUTPUT_LENGTH))
  return paragraphs([`\`${commandLine(command)}\` exited with ${code}.`, ...ends])
}

/**
 * A group takes two texts however long they are, so that there are fewer groups than texts.
 * @type {(texts: string[], size: number, length: number) => string[][]}
 */
export function grouped(texts, size, length) {
  /** @type {string[][]} */
  const groups = []
  let room = 0
  for (const text of texts) {
    const group = groups.at(-1)
    if (group && (group.length < 2 || (group.length < size && text.length <= room))) {
      group.push(text)
    } else {
      groups.push([text])
      room = length
    }
    room -= text.length
  }
  return groups
}
