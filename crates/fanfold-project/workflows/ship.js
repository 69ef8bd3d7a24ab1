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

const text = description => ({ type: 'string', description, maxLength: 4000 })
const record = properties => ({ type: 'object', properties, required: Object.keys(properties) })
const list = (items, maxItems) => ({ type: 'array', items, maxItems })
const TASK = record({
  name: text('A short name, used once.'),
  prompt: text('All that its builder needs, with the exact names and signatures that it must provide and may use.'),
  files: { ...list(text('A path that it may write, its tests included.'), 10), minItems: 1 },
  accept: text('A quick shell command that fails now, and passes once this task is done.'),
  after: list({ type: 'integer', minimum: 1, description: 'The number of an earlier task that it builds on, from 1.' }, 12),
})
const FINDING = record({ place: text('path:line'), problem: text('What goes wrong, and when.') })

const { feature, test, json } = patterns.withDefaults(meta, args)
const workspace = await fanfold.worktree({ name: 'ship' })

phase('Plan')
const plan = await patterns.retry(
  `Plan this feature: ${feature}

First read the code that it touches, and how that is tested. Then cut the work into as few tasks as will do. Each goes to a builder \
who sees only that task and can write only its files, so settle every shared name yourself. Tasks that share no file and do not \
build on each other run at once.`,
  { label: 'plan', model: 'opus', readOnly: true, workspace, schema: record({ tasks: { ...list(TASK, 12), minItems: 1 } }) },
)
if (!plan.ok) throw new Error(`no plan could be made: ${plan.message}`)
const names = plan.value.tasks.map(({ name }, index) => `${index + 1} ${name}`)
const tasks = plan.value.tasks.map((task, index) => ({
  ...task,
  name: names[index],
  after: task.after.filter(number => number <= index).map(number => names[number - 1]),
}))

phase('Build')
const built = await patterns.waves(tasks, { brief: `The feature: ${feature}`, workspace, worker: 'sonnet', reviewer: 'opus' })
const dropped = [...built.dropped]

phase('Review')
const { files } = await workspace.diff()
const lenses = ['Does it do all that was asked?', 'Do the parts fit each other, and the code around them?']
const reviewed = await patterns.fanOut(built.haltedAt ? [] : lenses, {
  brief: `${patterns.roles.reviewer}\n\nThe feature: ${feature}\nIt was built in parts, in these files:\n${files.join('\n')}`,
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
dropped.push(...reviewed.dropped, ...settled.dropped)
const tested = test ? await fanfold.sh(test, { workspace, label: 'test' }) : null
if (tested?.code) dropped.push({ item: test, label: 'test', cause: 'not_accepted', message: (tested.stdout + tested.stderr).slice(-4000) })
await workspace.close()

const ready = dropped.length === 0 && settled.accepted.length === 0
if (!ready) patterns.degrade(`${workspace.branch} is not ready to merge`)
if (json) return { branch: workspace.branch, ready, done: built.done, ...settled, dropped }
const line = ({ item, evidence }) => `\`${item.place}\` ${item.problem}\n${evidence}`
return patterns.report({
  title: `Feature: ${feature}`,
  summary: `${built.done.length} of ${tasks.length} tasks passed. \`${workspace.branch}\` is ${ready ? 'ready' : '**not ready**'} to merge.`,
  sections: {
    Built: built.done.map(({ item, summary }) => `${item.name}: ${summary}`),
    'To fix': settled.accepted.map(line),
    Unverified: settled.unverified.map(line),
    'Rejected findings': settled.rejected.map(line),
  },
  dropped,
})
