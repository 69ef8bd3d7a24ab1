export const meta = {
  name: 'rules',
  description: 'Check a change against each written rule in turn, and drop the false alarms',
  phases: ['Extract', 'Check', 'Doubt'],
  args: {
    type: 'object',
    additionalProperties: false,
    properties: {
      file: { type: 'string', default: 'CLAUDE.md', description: 'The file that states the rules' },
      base: { type: 'string', default: 'main', description: 'The branch or commit that the change starts from' },
      json: { type: 'boolean', description: 'Give data, and not a report' },
    },
  },
}

const text = description => ({ type: 'string', description, maxLength: 4000 })
const record = properties => ({ type: 'object', properties, required: Object.keys(properties) })
const list = (items, maxItems) => ({ type: 'array', items, maxItems })
const BREACH = record({ place: text('path:line'), breach: text('The words at fault, and how they break the rule.') })

const { file, base, json } = patterns.withDefaults(meta, args)
const written = await fanfold.read(file)
if (!written?.trim()) throw new Error(`${file} is missing or empty; name the rules with --arg file=PATH`)
const diff = await fanfold.sh(['git', 'diff', '--no-color', '--merge-base', '--end-of-options', base, '--'], { readOnly: true })
if (diff.code !== 0) throw new Error(`git cannot compare with ${base}; name another with --arg base=REF\n${diff.stderr}`)
if (!diff.stdout.trim()) throw new Error(`no tracked file differs from ${base}; name an earlier commit with --arg base=REF`)
const change =
  diff.stdout.length <= 200_000
    ? `<diff>\n${diff.stdout}\n</diff>`
    : `The change is too large to quote. Read it a file at a time, with \`git diff --merge-base ${base}\`.`

phase('Extract')
const extracted = await patterns.retry(
  `List every rule in this document that a diff could break. One rule to an entry, worded to stand alone, with its scope and its \
exceptions. Leave out background, and rules about how to work that leave no trace in the files.\n<document>\n${written}\n</document>`,
  { label: 'extract', model: 'sonnet', tools: [], schema: record({ rules: list(text('One rule.'), 200) }) },
)
if (!extracted.ok) throw new Error(`the rules could not be read from ${file}: ${extracted.message}`)

phase('Check')
const checked = await patterns.fanOut(extracted.value.rules, {
  brief: `${patterns.roles.verifier}\n\n${change}\n\nOnly what this change adds or removes can be at fault. Your rule is the item below.`,
  schema: record({ breaches: list(BREACH, 10) }),
  worker: 'sonnet',
  label: 'rule',
})

phase('Doubt')
const flags = checked.results.flatMap(({ item, value }) => value.breaches.map(breach => ({ rule: item, ...breach })))
const doubted = await patterns.verify(flags, { rubric: patterns.roles.skeptic, refuters: 1, refuter: 'sonnet', name: ({ place }) => place })

const dropped = [...checked.dropped, ...doubted.dropped]
if (json) return { ...doubted, dropped }
const line = ({ item, evidence }) => `\`${item.place}\` ${item.rule}\n${item.breach}\n${evidence}`
return patterns.report({
  title: `The changes since ${base}, against ${file}`,
  summary: `Checked ${checked.results.length} of ${extracted.value.rules.length} rules. Confirmed breaches: ${doubted.confirmed.length}.`,
  sections: { Breaches: doubted.confirmed.map(line), Unverified: doubted.unverified.map(line), 'False alarms': doubted.refuted.map(line) },
  dropped,
})
