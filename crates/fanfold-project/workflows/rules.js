export const meta = {
  name: 'rules',
  description: 'Check a change against each written rule in turn, and drop the false alarms',
  phases: ['Extract', 'Check', 'Doubt'],
  args: {
    type: 'object',
    additionalProperties: false,
    properties: {
      file: { type: 'string', description: 'The file that states the rules. By default CLAUDE.md, or else AGENTS.md' },
      base: { type: 'string', description: "The branch or commit that the change starts from. By default the repository's main branch" },
      json: { type: 'boolean', description: 'Give data, and not a report' },
    },
  },
}

const { list, prose, record } = patterns.schema
const BREACH = record({ place: prose('path:line'), breach: prose('The words at fault, and how they break the rule.') })

const input = patterns.withDefaults(meta, args)
const file = input.file ?? ((await fanfold.read('CLAUDE.md')) ? 'CLAUDE.md' : 'AGENTS.md')
const written = await fanfold.read(file)
if (!written?.trim()) throw new Error(`${file} is missing or empty; name the rules with --arg file=PATH`)
const { base, parts } = await patterns.readChange({ base: input.base })

phase('Extract')
const extracted = await patterns.retry(
  `List every rule in this document that a diff could break. One rule to an entry, worded to stand alone, with its scope and its \
exceptions. Leave out background, and rules about how to work that leave no trace in the files.\n<document>\n${written}\n</document>`,
  { label: 'extract', model: 'sonnet', tools: [], schema: record({ rules: list(prose('One rule.'), 200) }) },
)
if (!extracted.ok) throw new Error(`the rules could not be read from ${file}: ${extracted.message}`)
const { rules } = extracted.value
if (rules.length === 0) throw new Error(`${file} states no rule that a diff could break; name the rules with --arg file=PATH`)

phase('Check')
const checks = parts.flatMap((part, at) => rules.map((rule, index) => ({ part, rule, name: `${index + 1}${parts.length > 1 ? `, part ${at + 1}` : ''}` })))
const checked = await patterns.fanOut(checks, {
  brief: `${patterns.roles.verifier}\n\nOnly what this change adds or removes can be at fault.`,
  // The rule comes last, so that all the checkers of a part share one cached prompt.
  show: ({ part, rule }) => `${part}\n\nYour rule: ${rule}`,
  name: ({ name }) => name,
  schema: record({ breaches: list(BREACH, 10) }),
  worker: 'sonnet',
  label: 'rule',
})

phase('Doubt')
const flags = checked.results.flatMap(({ item, value }) => value.breaches.map(breach => ({ rule: item.rule, ...breach })))
const doubted = await patterns.verify(flags, {
  rubric: `${patterns.roles.skeptic} The rule is from ${file}, and binds only what has changed since ${base}.`,
  refuters: 1,
  max: Infinity,
  refuter: 'sonnet',
  name: ({ place }) => place,
})

const unchecked = [...new Set(checked.dropped.map(({ item }) => item.rule))]
// A loss is named by its rule, without the diff that it was given.
const dropped = [...checked.dropped.map(loss => ({ ...loss, item: loss.item.rule })), ...doubted.dropped]
if (input.json) return { ...doubted, dropped }
const line = ({ item, evidence }) => `\`${item.place}\` ${item.breach}\nRule: ${item.rule}\n${evidence}`
return patterns.report({
  title: `The changes since ${base}, against ${file}`,
  summary: `Checked ${rules.length - unchecked.length} of ${rules.length} rules. Breaches: ${doubted.summary}.`,
  sections: {
    Breaches: doubted.confirmed.map(line),
    Unverified: doubted.unverified.map(line),
    'False alarms': doubted.refuted.map(line),
    'Rules not checked': unchecked,
  },
  dropped,
})
