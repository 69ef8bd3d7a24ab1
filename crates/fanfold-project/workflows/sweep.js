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
      json: { type: 'boolean', description: 'Give data, and not a report' },
    },
  },
}

const text = description => ({ type: 'string', description, maxLength: 4000 })
const record = properties => ({ type: 'object', properties, required: Object.keys(properties) })

const input = patterns.withDefaults(meta, args)

phase('Search')
const swept = await patterns.untilDone({
  brief: `Find every instance of this in the project: ${input.for}\n\nStay within about 25 tool calls.`,
  angles: ['Search for the words and shapes that it takes.', 'Follow the code from its entry points.', 'Look in the corners: scripts, config, error paths.'],
  schema: record({ file: text('Its path from the root.'), line: { type: 'integer' }, what: text('One sentence.') }),
  key: ({ file, line }) => `${file.replace(/^\.\//, '')}:${line}`,
  maxRounds: input.maxRounds,
  finder: 'sonnet',
  cheaper: 'haiku',
  label: 'sweep',
})

phase('Verify')
const checked = await patterns.verify(swept.found.map(({ item }) => item), {
  rubric: `The claim holds only if that place really is an instance of: ${input.for}`,
  refuter: 'sonnet',
  name: ({ file, line }) => `${file}:${line}`,
})

const dropped = [...swept.dropped, ...checked.dropped]
if (input.json) return { ...checked, rounds: swept.rounds, stopped: swept.stopped, dropped }
const entry = ({ item, evidence }) => `\`${item.file}:${item.line}\` ${item.what}\n${evidence}`
return patterns.report({
  title: `Sweep: ${input.for}`,
  summary: `Confirmed ${checked.confirmed.length} of ${swept.found.length} finds, in ${swept.rounds} rounds.`,
  sections: { Confirmed: checked.confirmed.map(entry), Unverified: checked.unverified.map(entry), Refuted: checked.refuted.map(entry) },
  dropped,
})
