export const meta = {
  name: 'review',
  description: 'Review a change through several lenses, and report only what a settler confirms',
  phases: ['Review', 'Settle'],
  args: {
    type: 'object',
    additionalProperties: false,
    properties: {
      base: { type: 'string', default: 'main', description: 'The branch or commit that the change starts from' },
      failOn: { enum: ['critical', 'major', 'minor'], description: 'Fail the run if a finding this severe is confirmed' },
      output: { type: 'string', description: 'Also write the report to this file' },
      json: { type: 'boolean', description: 'Give data, and not a report' },
    },
  },
}

const text = description => ({ type: 'string', description, maxLength: 4000 })
const record = properties => ({ type: 'object', properties, required: Object.keys(properties) })
const list = (items, maxItems) => ({ type: 'array', items, maxItems })
const SEVERITIES = ['critical', 'major', 'minor']
const FINDING = record({
  place: text('path:line'),
  problem: text('The input or state that triggers it, and what then goes wrong. Two sentences.'),
  severity: { enum: SEVERITIES, description: 'critical: lost data or a breach. major: a wrong result or a crash. minor: the rest.' },
})
const LENSES = {
  logic: 'Logic. Trace the changed lines with empty, boundary and failing inputs, and check every caller of what changed.',
  security: 'Security. Follow outside input to where it is trusted, and look for checks that were dropped or can be passed by.',
  state: 'State. What happens if this runs twice, at once, or stops halfway? What of data and clients from before the change?',
  tests: 'Tests. Which changed behaviour could break with every test still passing? Was any test weakened?',
  // Lenses that all look at the diff share its blind spot.
  unscoped: 'None. Put the diff aside, and read the touched files whole, as a newcomer. Try the most ordinary uses first.',
}

const { base, failOn, output, json } = patterns.withDefaults(meta, args)
const diff = await fanfold.sh(['git', 'diff', '--no-color', '--merge-base', '--end-of-options', base, '--'], { readOnly: true })
if (diff.code !== 0) throw new Error(`git cannot compare with ${base}; name another with --arg base=REF\n${diff.stderr}`)
if (!diff.stdout.trim()) throw new Error(`no tracked file differs from ${base}; name an earlier commit with --arg base=REF`)
const change =
  diff.stdout.length <= 200_000
    ? `<diff>\n${diff.stdout}\n</diff>`
    : `The change is too large to quote. Read it a file at a time, with \`git diff --merge-base ${base}\`.`

phase('Review')
const reviewed = await patterns.fanOut(Object.keys(LENSES), {
  brief: `${patterns.roles.reviewer}\n\n${change}\n\nGive your worst findings first, within about 25 tool calls.`,
  show: lens => `Your lens: ${LENSES[lens]}`,
  schema: record({ findings: list(FINDING, 8) }),
  worker: 'sonnet',
  label: 'lens',
})
// Sorted by place, so that two reports of one fault mostly reach the same settler.
const findings = reviewed.results.flatMap(({ value }) => value.findings).sort((a, b) => a.place.localeCompare(b.place))

phase('Settle')
const settled = await patterns.settle(findings, {
  rubric: `These come from a review of the changes since ${base}. Accept one only if the failure that it describes can really happen.`,
  settler: 'opus',
  name: ({ place }) => place,
})

const rank = ({ item }) => SEVERITIES.indexOf(item.severity)
const lines = rulings => rulings.toSorted((a, b) => rank(a) - rank(b)).map(({ item, evidence }) => `**${item.severity}** \`${item.place}\` ${item.problem}\n${evidence}`)
const dropped = [...reviewed.dropped, ...settled.dropped]
const report = patterns.report({
  title: `Review of the changes since ${base}`,
  summary: `${reviewed.results.length} lenses raised ${findings.length} findings, of which ${settled.accepted.length} were confirmed.`,
  sections: { Confirmed: lines(settled.accepted), Unverified: lines(settled.unverified), Rejected: lines(settled.rejected) },
  dropped,
})
if (output) await fanfold.write(output, `${report}\n`)

const blocking = settled.accepted.filter(ruling => rank(ruling) <= SEVERITIES.indexOf(failOn))
if (blocking.length > 0) {
  for (const line of lines(settled.accepted)) log(line)
  throw new Error(`the review confirmed findings that are ${failOn} or worse, at ${blocking.map(({ item }) => item.place).join(', ')}`)
}
return json ? { ...settled, dropped } : report
