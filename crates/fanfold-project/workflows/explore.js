export const meta = {
  name: 'explore',
  description: 'Generate many ideas from different angles, filter them by a rubric, and rank the best',
  phases: ['Generate', 'Rank'],
  args: {
    type: 'object',
    required: ['goal'],
    additionalProperties: false,
    properties: {
      goal: { type: 'string', description: 'What you need ideas for: a name, a design, an approach' },
      rubric: { type: 'string', default: 'It meets the goal, is specific, and could really be done', description: 'What an idea must meet' },
      top: { type: 'integer', minimum: 1, default: 3, description: 'How many to rank' },
      json: { type: 'boolean', description: 'Give data, and not a report' },
    },
  },
}

const { prose, record } = patterns.schema
const IDEA = record({
  idea: prose('The idea itself, in a line.'),
  why: prose('Why it would work, in one or two sentences.'),
  cost: prose('What it would take, and its worst drawback, in a sentence.'),
})

const { goal, rubric, top, json } = patterns.withDefaults(meta, args)

phase('Generate')
const ideas = await patterns.generate({
  brief: `The goal: ${goal}\n\nIf the goal concerns this project, first look at enough of it that your ideas fit what is there.`,
  rubric,
  schema: IDEA,
  name: ({ idea }) => `"${idea}"`,
  key: ({ idea }) => idea.toLowerCase().trim(),
  generator: 'sonnet',
  filter: 'sonnet',
})

phase('Rank')
const ranked = await patterns.tournament(ideas.kept, {
  brief: `The goal: ${goal}\n\nThe standard: ${rubric}\nWhich would you rather commit to, and still be glad of in a year?`,
  name: ({ idea }) => `"${idea}"`,
  top,
  judge: 'opus',
})

const dropped = [...ideas.dropped, ...ranked.dropped]
if (json) return { best: ranked.ranking, rest: ranked.rest, discarded: ideas.discarded, dropped }
const line = ({ idea, why, cost }) => `**${idea.trim()}** ${why} ${cost}`.replace(/\s+/g, ' ')
return patterns.report({
  title: `Ideas: ${goal}`,
  summary: `Ideas: ${ideas.kept.length} met the rubric, ${ideas.discarded.length} discarded.`,
  sections: {
    Best: ranked.ranking.map((idea, place) => `${place + 1}. ${line(idea)}`).join('\n'),
    'Also met the rubric': [...ranked.rest, ...ranked.dropped.map(({ item }) => item)].map(line),
    Discarded: ideas.discarded.map(({ item, message }) => `${item.idea}\n${message}`),
  },
  dropped,
})
