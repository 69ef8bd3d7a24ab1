export const meta = {
  name: 'triage',
  description: 'Sort tickets from strangers in quarantine, and optionally try to fix the bugs',
  phases: ['Read', 'Fix'],
  args: {
    type: 'object',
    additionalProperties: false,
    properties: {
      file: { type: 'string', description: 'A file of tickets: one a line, or a .json array' },
      items: { type: 'array', examples: [['It crashes on save', { id: 'T-2', text: 'How do I export?' }]], description: 'Or the tickets themselves' },
      labels: { type: 'object', minProperties: 1, additionalProperties: { type: 'string' }, description: 'What each label means' },
      fix: { type: 'boolean', examples: [true], description: 'Try to fix each ticket labelled `bug`, on a branch of its own' },
      json: { type: 'boolean', description: 'Give data, and not a report' },
    },
  },
}

const LABELS = {
  bug: 'something is broken: an error, a crash, an outage or a wrong result',
  feature: 'a wish for something that does not exist yet',
  question: 'asks how to do something',
  account: 'signing in, security, billing or personal details',
  noise: 'spam, or nothing to act on',
}

const { file, items, labels = LABELS, fix, json } = patterns.withDefaults(meta, args)
if (!items === !file) throw new Error('give either --arg file=PATH or --arg items=JSON')
if (fix && !labels.bug) throw new Error('--arg fix=true works on the label `bug`, so give `labels` one')
const entries = items ?? (await patterns.readList(file))
// An id is a stranger's text too, and goes into labels, branch names and the report.
const idOf = (ticket, index) => String(ticket?.id ?? ticket?.number ?? `#${index + 1}`).replace(/\s+/g, ' ').slice(0, 80)
const tickets = entries.map((ticket, index) => ({ id: idOf(ticket, index), content: ticket }))

// The fixer can write and run commands, so it sees the reader's summary and never the ticket.
async function mend({ id }, { summary }) {
  const workspace = await fanfold.worktree({ name: `triage-${id}` })
  const prompt = `${patterns.roles.actor}\n\nAdd a test that fails without your change. Answer in three sentences.\n<report>\n${summary}\n</report>`
  const acted = await fanfold.attempt(prompt, { model: 'opus', workspace, phase: 'Fix', label: `fix ${id}` })
  const { files } = await workspace.diff()
  await workspace.close()
  return acted.ok ? `${files.length > 0 ? `Changed on \`${workspace.branch}\`` : 'Left for a person'}: ${acted.value}` : acted
}

async function handle(ticket) {
  const { classified, dropped } = await patterns.classify([ticket], {
    labels,
    brief: `${patterns.roles.reader}\n\nA ticket is urgent only if serious harm is happening now: an outage, a break-in or lost data.`,
    show: ({ content }) => fanfold.untrusted(content),
    name: ({ id }) => id,
    fields: {
      urgent: { type: 'boolean' },
      summary: patterns.schema.prose(fix ? 'What was done, what happened and what was expected.' : 'The problem, in one short sentence.', 1000),
    },
    act: fix ? { bug: mend } : undefined,
    classifier: { model: 'sonnet', tools: [] },
    label: 'read',
  })
  return { ok: dropped.length === 0, classified, dropped }
}

phase('Read')
// With --every, a ticket is handled again only if it has changed, or was lost.
const outcomes = await Promise.all(tickets.map(ticket => fanfold.once(JSON.stringify(ticket.content), () => handle(ticket))))
const handled = outcomes.filter(outcome => outcome !== undefined)
const repeats = tickets.filter((_, index) => !outcomes[index]).map(({ id }) => id)
const dropped = handled.flatMap(outcome => outcome.dropped)

const sorted = handled.flatMap(({ classified }) => classified).map(({ item, answer, result }) => ({ id: item.id, ...answer, fix: result }))
if (handled.length > 1 && sorted.length === 0) patterns.degrade('no ticket could be read')
if (json) return { tickets: sorted, repeats, dropped }
const line = ({ id, summary }) => `${id}: ${summary.replace(/\s+/g, ' ')}`
const labelled = name => sorted.filter(({ label }) => label === name).map(ticket => `${line(ticket)}\n${ticket.fix ?? ''}`)
return patterns.report({
  title: 'Triage',
  summary: `Sorted ${sorted.length} of ${tickets.length} tickets.`,
  sections: {
    Urgent: sorted.filter(({ urgent }) => urgent).map(line),
    ...Object.fromEntries(Object.keys(labels).map(name => [`Labelled ${name}`, labelled(name)])),
    'Skipped as repeats': repeats.join(', '),
  },
  dropped,
})
