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

const { task, rubric, models, test, json } = patterns.withDefaults(meta, args)

phase('Attempt')
const attempts = await patterns.tally(
  models,
  async (model, index) => {
    const workspace = await fanfold.worktree({ name: `eval-${index + 1}` })
    const prompt = `${task}\n\nDo all of it, and check that it works. You will be judged on your changes to the files alone.`
    const worked = await fanfold.attempt(prompt, { model, workspace, label: `attempt ${index + 1}` })
    if (!worked.ok) return worked
    const { patch } = await workspace.diff()
    const tested = test ? await fanfold.sh(test, { workspace }) : null
    await workspace.close()
    return { model, branch: patch ? workspace.branch : null, patch, passes: tested ? tested.code === 0 : undefined }
  },
  { label: 'attempt' },
)

phase('Judge')
const judged = await patterns.tournament(attempts.succeeded.map(({ value }) => value), {
  brief: `A and B are attempts at this task: ${task}\n\nThe standard: ${rubric}\nOne that fails its test loses to one that passes.`,
  // Judges are not told the model.
  show: ({ patch, passes }) => ({ passes, patch: patch || 'It changed nothing.' }),
  name: ({ model }) => model,
  top: Infinity,
  explain: true,
  judge: 'opus',
})

const dropped = [...attempts.dropped, ...judged.dropped]
if (json) return { ranking: judged.ranking, dropped }
const result = passes => (passes === undefined ? '' : passes ? ', passes the test' : ', fails the test')
return patterns.report({
  title: `Eval: ${task}`,
  summary: `Attempts: ${attempts.summary}. One attempt is one sample, so name a model several times to see its spread.`,
  sections: {
    Ranking: judged.ranking.map(({ model, branch, passes }, place) => `${place + 1}. ${model} (${branch ?? 'no change'})${result(passes)}`).join('\n'),
    Matches: judged.matches.map(({ winner, loser, reason }) => `${winner.model} over ${loser.model}: ${reason}`),
  },
  dropped,
})
