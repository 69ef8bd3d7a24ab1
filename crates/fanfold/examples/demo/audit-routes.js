export const meta = {
  name: 'audit-routes (scripted demo)',
  description: 'Finds routes that skip the ownership check, and fixes them. A demo: the model is scripted.',
  phases: [{ title: 'Map' }, { title: 'Review' }, { title: 'Verify' }, { title: 'Triage' }, { title: 'Fix' }, { title: 'Report' }],
}

const record = (properties) => ({ type: 'object', properties, required: Object.keys(properties) })
const FILES = record({ files: { type: 'array', items: { type: 'string' } } })
const REVIEW = record({ vulnerable: { type: 'boolean' }, evidence: { type: 'string' } })
const VERDICT = record({ holds: { type: 'boolean' } })
const name = (file) => file.replace(/^routes\/|\.js$/g, '')

log('This is a demo: every reply comes from a scripted server, and nothing is spent.')

phase('Map')
const { files } = await agent('List every file that defines HTTP routes.', { label: 'map the routes', schema: FILES, readOnly: true })

// A pipeline: each finding is verified as soon as its own review is in.
const findings = await pipeline(
  files,
  (file) =>
    agent(`Review ${file}\nCan a signed-in user load a record that belongs to another account? Quote the line.`, {
      label: `review ${name(file)}`, phase: 'Review', schema: REVIEW, readOnly: true,
    }),
  async (review, file) => {
    if (!review.vulnerable) return null
    const votes = await parallel([1, 2].map((voter) => () =>
      agent(`Refute ${file}\nA review says: ${review.evidence}\nLook for a check elsewhere that makes this safe.`, {
        label: `verify ${name(file)} #${voter}`, phase: 'Verify', model: 'haiku', schema: VERDICT, readOnly: true,
      })))
    return votes.every((vote) => vote?.holds) ? file : null
  },
)

// A barrier: triage needs every finding.
phase('Triage')
const confirmed = findings.filter(Boolean)
log(`${confirmed.length} of ${files.length} files have a confirmed finding`)
const plan = await agent(`Triage these findings, and plan one fix for them all.\n${confirmed.join('\n')}`, {
  label: 'triage the findings', model: 'opus', readOnly: true,
})

phase('Fix')
const fixes = await parallel(confirmed.map((file) => async () => {
  if (name(file) === 'shares') {
    const question = 'Checking ownership in routes/shares.js will break public share links. Fix it anyway?'
    if ((await fanfold.ask(question, { label: 'ask about shares', choices: ['Fix it', 'Leave it'] })) === 'Leave it') return null
  }
  return agent(`Fix ${file}\n${plan}`, { label: `fix ${name(file)}`, files: [file] })
}))

phase('Report')
return await agent(`Summarise these fixes for a pull request.\n${fixes.filter(Boolean).join('\n')}`, {
  label: 'write the summary', model: 'opus', tools: [],
})
