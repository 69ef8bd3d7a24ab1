export const meta = {
  name: 'eval',
  description: 'Give one task to several models in separate worktrees, and rank their work blind',
  phases: ['Attempt', 'Judge'],
  args: {
    type: 'object',
    required: ['task'],
    additionalProperties: false,
    properties: {
      task: { type: 'string', description: 'The change that each is to make' },
      rubric: { type: 'string', default: 'Correct, then complete, then simple', description: 'What makes one attempt better' },
      models: { type: 'array', items: { type: 'string' }, minItems: 2, default: ['sonnet', 'opus'], description: 'One for each attempt' },
      test: { type: 'string', description: 'A command that a good attempt passes' },
      json: { type: 'boolean', description: 'Give data, and not a report' },
    },
  },
}

// Two patches of this length leave a judge room to think.
const PATCH_LENGTH = 100_000

const { task, rubric, models, test, json } = patterns.withDefaults(meta, args)

async function attempt({ model, name }, index) {
  const workspace = await fanfold.worktree({ name: `eval-${index + 1}` })
  const prompt = `${task}\n\nDo all of it, and check that it works. You will be judged on your changes to the files alone.`
  const worked = await fanfold.attempt(prompt, { model, workspace, label: `attempt ${name}` })
  if (!worked.ok) return worked
  const { patch } = await workspace.diff()
  const passes = test ? (await fanfold.sh(test, { workspace })).code === 0 : null
  await workspace.close()
  return { name, model, branch: patch ? workspace.branch : null, passes, patch }
}

phase('Attempt')
const entrants = models.map((model, index) => ({ model, name: `${model} #${index + 1}` }))
const attempts = await patterns.tally(entrants, attempt, { label: 'attempt', name: ({ name }) => name })
const finished = attempts.succeeded.map(({ value }) => value)

phase('Judge')
const rank = field =>
  patterns.tournament(field, {
    brief: `A and B are the patches of two attempts at this task: ${task}\n\nThe standard: ${rubric}\nWeakening a test counts against one.`,
    // Judges are not told the model.
    show: ({ patch }) => (patch.length > PATCH_LENGTH ? `${patch.slice(0, PATCH_LENGTH)}\n(The rest is cut.)` : patch || 'It changed nothing.'),
    name: ({ name }) => name,
    top: Infinity,
    explain: true,
    judge: 'opus',
  })
// The test outranks any opinion, so an attempt that fails it is compared only with others that do.
const leagues = await Promise.all([finished.filter(({ passes }) => passes !== false), finished.filter(({ passes }) => passes === false)].map(rank))

const facts = ({ name, model, branch, passes }) => ({ name, model, branch, passes })
const ranking = leagues.flatMap(league => league.ranking).map(facts)
const unranked = leagues.flatMap(league => league.dropped).map(loss => ({ ...loss, item: facts(loss.item) }))
const dropped = [...attempts.dropped, ...unranked]
if (json) return { ranking, dropped }
const line = ({ name, branch, passes }) => `${name} (${branch ? `\`${branch}\`` : 'no change'})${test ? `, ${passes ? 'passes' : 'fails'} the test` : ''}`
return patterns.report({
  title: `Eval: ${task}`,
  summary: `Attempts: ${attempts.summary}. One attempt is one sample, so name a model several times to see its spread.`,
  sections: {
    Ranking: ranking.map((entry, place) => `${place + 1}. ${line(entry)}`).join('\n'),
    'Not ranked': unranked.map(({ item }) => line(item)),
    Matches: leagues.flatMap(league => league.matches).map(({ winner, loser, reason }) => `${winner.name} over ${loser.name}: ${reason}`),
  },
  dropped,
})
