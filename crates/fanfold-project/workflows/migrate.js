export const meta = {
  name: 'migrate',
  description: 'Make one change across many files, reviewed file by file, ending on one tested branch',
  phases: ['Prepare', 'Migrate', 'Test'],
  args: {
    type: 'object',
    required: ['change', 'files', 'test'],
    additionalProperties: false,
    properties: {
      change: { type: 'string', description: 'The change to make to each file' },
      files: { type: 'string', description: 'A glob of the files to change' },
      test: { type: 'string', description: 'A command that must pass before and after' },
      sample: { type: 'integer', minimum: 1, description: 'Try only the first few files' },
      json: { type: 'boolean', description: 'Give data, and not a report' },
    },
  },
}

const text = description => ({ type: 'string', description, maxLength: 4000 })
const record = properties => ({ type: 'object', properties, required: Object.keys(properties) })
const list = (items, maxItems) => ({ type: 'array', items, maxItems })
const REVIEW = record({ problems: list(text('Where, what is wrong, and how it would fail.'), 10), approved: { type: 'boolean' } })

const { change, files: pattern, test, sample, json } = patterns.withDefaults(meta, args)
const brief = `The migration: ${change}\n\nBehaviour must stay as it is, and so must everything that the migration does not concern.`
const output = ({ stdout, stderr }) => `${stdout.slice(-4000)}\n${stderr.slice(-4000)}`.trim()

phase('Prepare')
const trunk = await fanfold.worktree({ name: 'migrate' })
const matching = await fanfold.glob(pattern, { workspace: trunk })
if (matching.length === 0) throw new Error(`no committed file matches ${pattern}`)
const before = await fanfold.sh(test, { workspace: trunk, label: 'test before' })
if (before.code !== 0) throw new Error(`\`${test}\` fails before any change, so it could not vouch for one\n${output(before)}`)
const files = matching.slice(0, sample)

// Each file has a tree of its own, so that one which is turned down never reaches the branch.
async function migrate(file) {
  const workspace = await fanfold.worktree({ name: `migrate-${file}` })
  const own = { model: 'sonnet', workspace, files: [file.replace(/[*?[\]{}]/g, '[$&]')] }
  let problems = ''
  for (let pass = 1; pass <= 2; pass++) {
    const prompt = `${patterns.roles.worker}\n\n${brief}\nRun no full build: the tests run once, at the end.\n\nMigrate ${file}.${problems}`
    const worked = await fanfold.attempt(prompt, { ...own, label: `migrate ${file} ${pass}` })
    if (!worked.ok) return worked
    const { patch } = await workspace.diff()
    const review = await fanfold.attempt(
      `${patterns.roles.reviewer}\n\n${brief}\n\nIs ${file} wholly and rightly migrated?\n<diff>\n${patch || 'No change.'}\n</diff>`,
      { model: 'sonnet', workspace, readOnly: true, schema: REVIEW, label: `review ${file} ${pass}` },
    )
    if (!review.ok) return review
    if (review.value.approved) {
      await workspace.close()
      return { workspace, changed: Boolean(patch) }
    }
    problems = `\nA reviewer turned down the first try:\n${review.value.problems.join('\n')}`
  }
  await workspace.close()
  throw new Error(`${file} did not pass review.${problems}`, { cause: 'not_approved' })
}

phase('Migrate')
const migrated = await patterns.tally(files, migrate, { label: 'migrate', name: file => file })
const dropped = [...migrated.dropped]
const [changed, untouched] = [[], []]
for (const { item, value } of migrated.succeeded) {
  const merged = value.changed && (await value.workspace.merge({ into: trunk, message: `Migrate ${item}` }))
  if (!merged) untouched.push(item)
  else if (merged.ok) changed.push(item)
  else {
    dropped.push({ item, label: `merge ${item}`, cause: 'conflict', message: merged.message })
    patterns.degrade(`${item} could not be merged`)
  }
}

phase('Test')
let after = await fanfold.sh(test, { workspace: trunk, label: 'test after' })
const repairs = []
for (let pass = 1; pass <= 2 && after.code !== 0; pass++) {
  const repair = await fanfold.attempt(
    `${brief}\n\nFiles were migrated one by one, and together they fail \`${test}\`. Find the cause and mend it. Do not undo the \
migration, or weaken or skip a test. Say in three sentences what you changed.\n<output>\n${output(after)}\n</output>`,
    { model: 'opus', workspace: trunk, label: `repair ${pass}` },
  )
  repairs.push(repair.ok ? repair.value : `The agent was lost, perhaps midway: ${repair.message}`)
  after = await fanfold.sh(test, { workspace: trunk, label: `test after repair ${pass}` })
}
await trunk.close()
const passes = after.code === 0
if (!passes) {
  dropped.push({ item: test, label: 'test', cause: 'not_accepted', message: output(after) })
  patterns.degrade(`\`${test}\` fails on ${trunk.branch}`)
}

const [branch, untried] = [changed.length + repairs.length > 0 ? trunk.branch : null, matching.slice(files.length)]
if (json) return { branch, passes, changed, untouched, untried, repairs, dropped }
return patterns.report({
  title: `Migration: ${change}`,
  summary: `Changed ${changed.length} of ${matching.length} files${branch ? `, on \`${branch}\`` : ''}. \`${test}\` ${passes ? 'passes' : '**fails**'}.`,
  sections: { Changed: changed, 'Needed no change': untouched, 'Not in the sample': untried, 'Repairs, which nobody reviewed': repairs },
  dropped,
})
