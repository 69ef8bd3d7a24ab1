export const meta = {
  name: 'root-cause',
  description: 'Form hypotheses from separate kinds of evidence, and keep the one that survives attack',
  phases: ['Hypothesise', 'Refute', 'Settle'],
  args: {
    type: 'object',
    required: ['symptom'],
    additionalProperties: false,
    properties: {
      symptom: { type: 'string', description: 'What goes wrong, and since when' },
      evidence: { type: 'array', items: { type: 'string' }, minItems: 1, description: 'Where to look, one investigator each' },
      json: { type: 'boolean', description: 'Give data, and not a report' },
    },
  },
}

const { list, prose, record } = patterns.schema
const HYPOTHESIS = record({
  cause: prose('The mechanism, in two sentences.'),
  seen: prose('What points to it, and where.'),
  test: prose('What would rule it out.'),
})
const EVIDENCE = [
  'The code on the path that fails.',
  'The history: what changed, and when, by git log and blame.',
  'Logs, and the output of tests or of running it.',
  'Configuration, dependencies and data.',
]

const { symptom, evidence = EVIDENCE, json } = patterns.withDefaults(meta, args)

phase('Hypothesise')
const formed = await patterns.fanOut(evidence, {
  brief: `${patterns.roles.hypothesiser}\n\nThe symptom: ${symptom}\n\nStay within about 25 tool calls. Your evidence is the item below.`,
  schema: record({ hypotheses: list(HYPOTHESIS, 2) }),
  worker: 'opus',
  label: 'evidence',
})

phase('Refute')
const tested = await patterns.verify(formed.results.flatMap(({ value }) => value.hypotheses), {
  rubric: `The claim is that this is the cause of: ${symptom}\nIt holds only if the mechanism is real and explains the whole symptom.`,
  refuters: ['Make the observation that would rule it out.', 'Does the timing fit?', 'What would it also break that is not broken?'],
  refuter: 'sonnet',
})

phase('Settle')
const rivals = [...tested.confirmed, ...tested.unverified].map(({ item, evidence: refuters }) => ({ ...item, refuters }))
const settled = await patterns.settle(rivals, {
  rubric: `These are rival explanations of: ${symptom}\nAccept the one whose removal would end the symptom, or several if it takes \
them together, and say what would mend it. Reject one that is only an effect of another.`,
  // Rivals can only be weighed by one who sees them all.
  groupSize: Infinity,
  settler: 'opus',
})

const dropped = [...formed.dropped, ...tested.dropped, ...settled.dropped]
const ruledOut = [...settled.rejected, ...tested.refuted]
if (json) return { causes: settled.accepted, open: settled.unverified, ruledOut, dropped }
const line = ruling => `${ruling.item.cause}\n${ruling.evidence}`
return patterns.report({
  title: `Root cause: ${symptom}`,
  summary: `${settled.accepted.length > 0 ? '' : '**No cause was confirmed.** '}Searched ${formed.results.length} of ${evidence.length} kinds of evidence. \
Hypotheses: ${settled.accepted.length} confirmed, ${settled.unverified.length} open, ${ruledOut.length} ruled out.`,
  sections: {
    Cause: settled.accepted.map(line),
    'Still open': settled.unverified.map(ruling => `${line(ruling)}\nTo rule it out: ${ruling.item.test}`),
    'Ruled out': ruledOut.map(line),
  },
  dropped,
})
