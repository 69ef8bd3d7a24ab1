export const meta = {
  name: 'sweep',
  description: 'Search round after round until nothing new turns up, then verify what was found',
  phases: ['Search', 'Verify'],
  args: {
    type: 'object',
    required: ['for'],
    additionalProperties: false,
    properties: {
      for: { type: 'string', description: 'What to find every instance of' },
      maxRounds: { type: 'integer', minimum: 1, default: 8, description: 'Stop here even if more keeps turning up' },
      maxFindings: { type: 'integer', minimum: 1, default: 200, description: 'Leave any further findings unverified' },
      json: { type: 'boolean', description: 'Give data, and not a report' },
    },
  },
}

const { prose, record } = patterns.schema

const input = patterns.withDefaults(meta, args)

phase('Search')
const swept = await patterns.untilDone({
  brief: `Find every instance of this in the project: ${input.for}\n\nStay within about 25 tool calls.`,
  angles: ['Search for the words and shapes that it takes.', 'Follow the code from its entry points.', 'Look in the corners: scripts, config, error paths.'],
  schema: record({ file: prose('Its path from the root.'), line: { type: 'integer' }, what: prose('One sentence.') }),
  key: ({ file, line }) => `${file.replace(/^\.\//, '')}:${line}`,
  maxRounds: input.maxRounds,
  finder: 'sonnet',
  cheaper: 'haiku',
  label: 'sweep',
})

phase('Verify')
const checked = await patterns.verify(swept.found.map(({ item }) => item), {
  rubric: `The claim holds only if that place really is an instance of: ${input.for}`,
  max: input.maxFindings,
  refuter: 'sonnet',
  name: ({ file, line }) => `${file}:${line}`,
})

const dropped = [...swept.dropped, ...checked.dropped]
if (input.json) return { ...checked, rounds: swept.rounds, stopped: swept.stopped, dropped }
const entry = ({ item, evidence }) => `\`${item.file}:${item.line}\` ${item.what}\n${evidence}`
return patterns.report({
  title: `Sweep: ${input.for}`,
  summary: `The search ${swept.left ? '**was cut short**' : 'ran dry'} in round ${swept.rounds}. Finds: ${checked.summary}.`,
  sections: { Confirmed: checked.confirmed.map(entry), Unverified: checked.unverified.map(entry), Refuted: checked.refuted.map(entry) },
  dropped,
})
