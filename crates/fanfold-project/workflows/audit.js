export const meta = {
  name: 'audit',
  description: 'Search every file for one kind of fault, and keep the findings that survive refuters',
  phases: ['Read', 'Verify'],
  args: {
    type: 'object',
    required: ['for'],
    additionalProperties: false,
    properties: {
      for: { type: 'string', description: 'The fault to look for' },
      files: { type: 'string', default: '**/*', description: 'A glob of the files to read' },
      maxFiles: { type: 'integer', minimum: 1, default: 300, description: 'Refuse more files than this' },
      maxFindings: { type: 'integer', minimum: 1, default: 200, description: 'Leave any further findings unverified' },
      json: { type: 'boolean', description: 'Give data, and not a report' },
    },
  },
}

const { list, prose, record } = patterns.schema
const MOST_A_FILE = 10
const FINDING = record({ line: { type: 'integer' }, fault: prose('What is wrong and what would trigger it, in two sentences.') })
const FINDINGS = record({
  findings: list(FINDING, MOST_A_FILE),
  more: { type: 'boolean', description: 'True if the file has more than would fit in the list.' },
})

const input = patterns.withDefaults(meta, args)
const files = await fanfold.glob(input.files)
if (files.length === 0) throw new Error(`no file matches ${input.files}`)
if (files.length > input.maxFiles) throw new Error(`${files.length} files match; narrow --arg files, or raise --arg maxFiles`)

phase('Read')
const read = await patterns.fanOut(files, {
  brief: `Audit the file named below for this, and nothing else: ${input.for}

Read all of it. Before you report a place, follow its callers far enough to see that nothing already guards against it. Report \
only faults in this file, worst first, within about 25 tool calls. Most files have none, and an empty list is a good answer.`,
  schema: FINDINGS,
  worker: 'sonnet',
  label: 'read',
  name: file => file,
})
const findings = read.results.flatMap(({ item, value }) => value.findings.map(({ line, fault }) => ({ place: `${item}:${line}`, fault })))
const crowded = read.results.filter(({ value }) => value.more && value.findings.length === MOST_A_FILE).map(({ item }) => item)
if (crowded.length > 0) patterns.degrade(`there are more findings than were listed in ${crowded.join(', ')}`)

phase('Verify')
const checked = await patterns.verify(findings, {
  rubric: `The claim holds only if the code at that place, as it is really called, has this fault: ${input.for}`,
  refuters: ['Can this code be reached in that state?', 'Does something else already prevent it?', 'Does the code say what is claimed?'],
  max: input.maxFindings,
  refuter: 'sonnet',
  name: ({ place }) => place,
})

const dropped = [...read.dropped, ...checked.dropped]
if (input.json) return { ...checked, crowded, dropped }
const line = ({ item, evidence }) => `\`${item.place}\` ${item.fault}\n${evidence}`
return patterns.report({
  title: `Audit: ${input.for}`,
  summary: `Read ${read.results.length} of ${files.length} files. Findings: ${checked.summary}.`,
  sections: {
    Confirmed: checked.confirmed.map(line),
    Unverified: checked.unverified.map(line),
    Refuted: checked.refuted.map(line),
    'Files with more findings than are listed': crowded,
  },
  dropped,
})
