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

const { list, prose, record } = patterns.schema
const REVIEW = record({ problems: list(prose('Where, what is wrong, and how it would fail.'), 10), approved: { type: 'boolean' } })

const { change, files: pattern, test, sample, json } = patterns.withDefaults(meta, args)
const brief = `The migration: ${change}\n\nBehaviour must stay as it is, and so must everything that the migration does not concern.`

async function git(workspace, words, options) {
  const ran = await fanfold.sh(['git', '--literal-pathspecs', ...words], { workspace, ...options })
  if (ran.code !== 0) throw new Error(patterns.failureOf(['git', ...words], ran))
  return ran.stdout.trim()
}

phase('Prepare')
const draft = await fanfold.worktree({ name: 'migrate' })
const matching = await fanfold.glob(pattern, { workspace: draft })
if (matching.length === 0) throw new Error(`no committed file matches ${pattern}`)
const start = await git(draft, ['rev-parse', 'HEAD'], { readOnly: true })
const before = await fanfold.sh(test, { workspace: draft, label: 'test before' })
if (before.code !== 0) throw new Error(`the test fails before any change, so it could not vouch for one\n${patterns.failureOf(test, before)}`)
const files = matching.slice(0, sample)

// All work in one tree, and each can write only its own file. Gives whether that file changed.
async function migrate(file) {
  const own = { model: 'sonnet', workspace: draft, files: [file.replace(/[*?[\]{}!\\]/g, '\\$&')] }
  let problems = ''
  for (let pass = 1; pass <= 2; pass++) {
    const worked = await fanfold.attempt(
      `${patterns.roles.worker}\n\n${brief}\nOthers are migrating the other files right now, so run no build: the tests run at the end. \
If the migration does not concern your file, leave it as it is.\n\nMigrate ${file}.${problems}`,
      { ...own, label: `migrate ${file} ${pass}` },
    )
    if (!worked.ok) return worked
    const patch = await git(draft, ['diff', '--no-color', '--no-ext-diff', start, '--', file], { readOnly: true })
    const review = await fanfold.attempt(
      `${patterns.roles.reviewer}\n\n${brief}\nOther files may be half done, so judge this one alone. Look for a use that was missed, and for \
a change in behaviour.\n\nIs ${file} wholly and rightly migrated?\n<diff>\n${patch || 'No change.'}\n</diff>`,
      { model: 'sonnet', workspace: draft, readOnly: true, schema: REVIEW, label: `review ${file} ${pass}` },
    )
    if (!review.ok) return review
    if (review.value.approved) return patch !== ''
    problems = `\nA reviewer turned it down:\n${review.value.problems.join('\n')}`
  }
  throw new Error(`${file} did not pass review.${problems}`, { cause: 'not_approved' })
}

phase('Migrate')
const { succeeded, dropped } = await patterns.tally(files, migrate, { label: 'migrate', name: file => file })
const [changed, untouched] = [true, false].map(wanted => succeeded.filter(({ value }) => value === wanted).map(({ item }) => item))

phase('Test')
// Work that was turned down or cut off stays behind in the draft, where a resume or a person can take it up.
let tree = draft
if (dropped.length > 0) {
  await git(draft, ['commit', '--all', '--allow-empty', '--no-verify', '--message', change])
  const saved = await git(draft, ['rev-parse', 'HEAD'], { readOnly: true })
  await draft.close()
  tree = await fanfold.worktree({ name: 'migrate-approved' })
  const pick = ['checkout', saved, '--pathspec-from-file=-', '--pathspec-file-nul']
  if (changed.length > 0) await git(tree, pick, { stdin: changed.join('\0') })
}
// If a hook refuses the commit, the changes are still saved on the branch.
if (changed.length > 0) await fanfold.sh(['git', 'commit', '--all', '--message', change], { workspace: tree })

let after = await fanfold.sh(test, { workspace: tree, label: 'test after' })
const repairs = []
for (let pass = 1; pass <= 2 && after.code !== 0; pass++) {
  const repair = await fanfold.attempt(
    `${brief}\n\nFiles were migrated one by one, and together they fail the test. Find the cause and mend it. Do not undo the \
migration, or weaken or skip a test. Say in three sentences what you changed.\n<output>\n${patterns.failureOf(test, after)}\n</output>`,
    { model: 'opus', workspace: tree, label: `repair ${pass}` },
  )
  repairs.push(repair.ok ? repair.value : 'The agent was lost, perhaps midway.')
  if (!repair.ok) dropped.push({ item: test, label: `repair ${pass}`, cause: repair.cause, message: repair.message })
  after = await fanfold.sh(test, { workspace: tree, label: `test after repair ${pass}` })
}
const branch = (await tree.diff()).files.length > 0 ? tree.branch : null
await tree.close()
const passes = after.code === 0
if (!passes) patterns.degrade(`\`${test}\` fails on ${tree.branch}`)

const untried = matching.slice(files.length)
if (json) return { branch, passes, changed, untouched, untried, repairs, dropped }
return patterns.report({
  title: `Migration: ${change}`,
  summary: `Changed ${changed.length} of ${matching.length} files${branch ? `, on \`${branch}\`` : ''}. \`${test}\` ${passes ? 'passes' : '**fails**'}.\
${untried.length > 0 ? ` This was a sample, which left ${untried.length} untried.` : ''}`,
  sections: {
    Failing: passes ? [] : [patterns.failureOf(test, after)],
    'Repairs, which nobody reviewed': repairs,
    Changed: changed,
    'Needed no change': untouched,
  },
  dropped,
})
