export const meta = {
  name: 'ship',
  description: 'Plan a feature, build it in tested waves on a branch, and review the whole',
  phases: ['Plan', 'Build', 'Review'],
  args: {
    type: 'object',
    required: ['feature'],
    additionalProperties: false,
    properties: {
      feature: { type: 'string', description: 'What to build' },
      test: { type: 'string', description: 'A command that the finished branch must pass' },
      json: { type: 'boolean', description: 'Give data, and not a report' },
    },
  },
}

const { list, prose, record } = patterns.schema
const TASK = record({
  name: prose('A short name, used once.'),
  prompt: prose('All that its builder needs, with the exact names and signatures that it must provide and may use.'),
  files: list(prose('A path from the root that it may write, its tests included.'), 10, 1),
  accept: prose('A quick shell command that fails now, and passes once this task is done.'),
  after: list({ type: 'integer', minimum: 1, description: 'The number of an earlier task that it builds on, from 1.' }, 12),
})
const PLAN = record({ tasks: list(TASK, 12, 1) })
const FINDING = record({ place: prose('path:line'), problem: prose('What goes wrong, and when.') })

const { feature, test, json } = patterns.withDefaults(meta, args)
const workspace = await fanfold.worktree({ name: 'ship' })

// A plan that cannot be followed goes back to its author, before anything is built on it.
function faultIn({ tasks }) {
  const outside = tasks.flatMap(({ files }) => files).find(path => /^\s*$|^[/!~]|(^|\/)\.\.(\/|$)/.test(path))
  if (outside !== undefined) return `"${outside}" is not a relative path inside the project.`
  return tasks.some(({ prompt, accept }) => !prompt.trim() || !accept.trim()) && 'Every task needs a prompt and an acceptance command.'
}

phase('Plan')
const plan = await patterns.retry(
  `Plan this feature: ${feature}

First read the code that it touches, and how that is tested. Then cut the work into as few tasks as will do. Each goes to a builder \
who sees only that task and can write only its files, so settle every shared name yourself. Tasks that share no file and do not \
build on each other run at once.`,
  { label: 'plan', model: 'opus', readOnly: true, workspace, schema: PLAN, check: faultIn },
)
if (!plan.ok) throw new Error(`no plan could be made: ${plan.message}`)
const names = plan.value.tasks.map(({ name }, index) => `${index + 1} ${name}`)
const tasks = plan.value.tasks.map((task, index) => ({
  ...task,
  name: names[index],
  // Only earlier tasks count, so the order cannot go in a circle.
  after: task.after.filter(number => number <= index).map(number => names[number - 1]),
}))

phase('Build')
const built = await patterns.waves(tasks, { brief: `The feature: ${feature}`, workspace, worker: 'sonnet', reviewer: 'opus' })

phase('Review')
const { files } = await workspace.diff()
const lenses = [
  'Go through the request a clause at a time. Is each one built, reachable by a user, and tested?',
  'Check each seam between the parts, and with the code around them: names, types, errors and order.',
]
const reviewed = await patterns.fanOut(built.haltedAt ? [] : lenses, {
  brief: `${patterns.roles.reviewer}\n\nThe feature: ${feature}\nIt was built in parts, in these files:\n${files.join('\n')}`,
  show: lens => `Your lens: ${lens}`,
  schema: record({ findings: list(FINDING, 8) }),
  worker: 'opus',
  workspace,
  label: 'review',
})
const settled = await patterns.settle(reviewed.results.flatMap(({ value }) => value.findings), {
  rubric: `Accept a finding only if it keeps this feature from working as asked: ${feature}`,
  settler: 'opus',
  workspace,
})
const dropped = [...built.dropped, ...reviewed.dropped, ...settled.dropped]

// A later wave may have broken what an earlier one built.
const lastWave = built.done.at(-1)?.wave
const earlier = built.done.filter(({ wave }) => wave !== lastWave).map(({ item }) => item.accept)
const failing = []
for (const command of new Set(test ? [...earlier, test] : earlier)) {
  const ran = await fanfold.sh(command, { workspace })
  if (ran.code !== 0) failing.push(patterns.failureOf(command, ran))
}
await workspace.close()

const branch = files.length > 0 ? workspace.branch : null
const ready = branch !== null && dropped.length + failing.length + settled.accepted.length === 0
const verdict = branch ? `\`${branch}\` is ${ready ? 'ready' : '**not ready**'} to merge.` : '**Nothing was changed.**'
if (!ready) patterns.degrade(branch ? `${branch} is not ready to merge` : 'nothing was changed')
if (json) return { branch, ready, done: built.done, failing, ...settled, dropped }
const line = ({ item, evidence }) => `\`${item.place}\` ${item.problem}\n${evidence}`
return patterns.report({
  title: `Feature: ${feature}`,
  summary: `${built.done.length} of ${tasks.length} tasks passed. ${verdict}${test ? '' : ' No test suite was run: name one with `--arg test=COMMAND`.'}`,
  sections: {
    Built: built.done.map(({ item, summary }) => `${item.name}: ${summary}`),
    Failing: failing,
    'To fix': settled.accepted.map(line),
    Unverified: settled.unverified.map(line),
    'Rejected findings': settled.rejected.map(line),
  },
  dropped,
})
