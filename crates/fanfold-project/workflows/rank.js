export const meta = {
  name: 'rank',
  description: 'Sort a list of any length by judging two items at a time',
  phases: ['Compare'],
  args: {
    type: 'object',
    required: ['by'],
    additionalProperties: false,
    properties: {
      by: { type: 'string', description: 'What puts one item ahead of another, such as "most severe"' },
      items: { type: 'array', examples: [['A typo', 'Lost data', 'A slow page']], description: 'The items themselves' },
      file: { type: 'string', description: 'Or a file of them: one a line, or a .json array' },
      top: { type: 'integer', minimum: 1, description: 'Settle only this many places, which costs far less' },
      json: { type: 'boolean', description: 'Give data, and not a report' },
    },
  },
}

const { by, items, file, top = Infinity, json } = patterns.withDefaults(meta, args)
if (!items === !file) throw new Error('give either --arg file=PATH or --arg items=JSON')
const entries = items ?? (await patterns.readList(file))
if (entries.length === 0) throw new Error('there is nothing to rank')

phase('Compare')
const { ranking, rest, matches, rounds, dropped } = await patterns.tournament(entries, {
  brief: `The standard: ${by}\nWhich of the two comes first by that standard?`,
  top,
  judge: 'sonnet',
})

if (json) return { ranking, rest, comparisons: matches.length, rounds, dropped }
const line = item => (typeof item === 'string' ? item.replace(/\s+/g, ' ') : JSON.stringify(item))
return patterns.report({
  title: `Ranked by: ${by}`,
  summary: `Placed ${ranking.length} of ${entries.length}. Comparisons: ${matches.length}. Each pair was judged once, so close places may be swapped.`,
  sections: { Ranking: ranking.map((item, place) => `${place + 1}. ${line(item)}`).join('\n') },
  dropped,
})
