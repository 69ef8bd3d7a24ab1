// Waves: tasks that share no file are built side by side in one tree, and must all pass before the next wave starts.

/** @import { Flow } from './crew.js' */
import { all, contain, Crew } from './crew.js'
import { roles } from './roles.js'
import { list, prose, record } from './schema.js'
import { commandLine, counted, failureOf, plain, tagged } from './text.js'

const WORK = record({
  summary: prose('What you changed, with the exact names and signatures that later tasks must use. At most 150 words.'),
})
const REVIEW = record({
  problems: list(prose('Where it is, what is wrong, and how that would fail.'), 10),
  approved: { type: 'boolean', description: 'False if any problem must be fixed before others build on this.' },
})
const BOUNDS = `Other tasks are changing other files in this tree right now, and you can write only your own. If a fault \
outside them stands in your way, say so in your summary.`

/**
 * @template {Fanfold.Task} T
 * @param {Flow} flow
 * @param {readonly T[]} tasks
 * @param {Fanfold.WavesOptions} [options]
 * @returns {Promise<Fanfold.Built<T>>}
 */
export async function waves(flow, tasks, { brief, fixes = 1, worker, reviewer, ...common } = {}) {
  const crew = new Crew(flow, 'waves', common)
  crew.requireList(tasks)
  crew.require(Number.isInteger(fixes) && fixes >= 0, '`fixes` must be a whole number')
  const plan = schedule(crew, tasks)
  const build = crew.cast(worker, { model: 'sonnet' })
  const review = crew.cast(reviewer, { model: 'opus', readOnly: true })

  /** @typedef {{ task: T, summary: string, reviewed: boolean, fault: Fanfold.Failure | null }} Job */
  /** @type {Fanfold.Built<T>['done']} */
  const done = []
  const fixable = (/** @type {Job} */ { fault }) => fault?.cause === 'not_accepted' || fault?.cause === 'not_approved'

  /** An agent never saw the tasks that its own builds on, so it is given their authors' words. */
  const describe = (/** @type {T} */ { name, prompt, files, accept, after = [] }) => {
    const earlier = done.filter(({ item }) => after.includes(item.name)).map(({ item, summary }) => `${item.name}: ${summary}`)
    const facts = { name, prompt, files, acceptance: accept && commandLine(accept), builtOn: earlier.length ? earlier : undefined }
    return tagged('task', plain(facts))
  }

  /** @type {(job: Job, pass: number) => Promise<void>} */
  async function work(job, pass) {
    const { name, files } = job.task
    const mend = job.fault && `The task was tried, and did not pass. Mend the cause, and weaken no test.\n${tagged('problem', job.fault.message)}`
    const prompt = [roles.worker, BOUNDS, brief, describe(job.task), mend]
    const outcome = await build(pass ? `fix ${name} ${pass}` : `build ${name}`, prompt, { files, schema: WORK })
    job.reviewed = false
    job.fault = outcome.ok ? null : outcome
    if (outcome.ok) job.summary = `${job.summary}\n${outcome.value.summary}`.trim()
  }

  /** @type {(job: Job, pass: number) => Promise<Fanfold.Failure | null>} */
  async function faultIn(job, pass) {
    const { name, accept } = job.task
    if (accept) {
      const ran = await contain(flow, () => flow.fanfold.sh(accept, { ...crew.place, label: crew.label(`accept ${name} ${pass + 1}`) }))
      if (!ran.ok) return ran
      if (ran.value.code !== 0) return { ok: false, cause: 'not_accepted', message: failureOf(accept, ran.value) }
    }
    if (job.reviewed) return null
    const scope = `Judge this task by its own files.${accept ? ' Its acceptance command has just passed.' : ''}`
    const outcome = await review(`review ${name} ${pass + 1}`, [roles.reviewer, brief, describe(job.task), scope], { schema: REVIEW })
    if (!outcome.ok) return outcome
    job.reviewed = outcome.value.approved
    return job.reviewed ? null : { ok: false, cause: 'not_approved', message: plain(outcome.value.problems) }
  }

  for (const [index, wave] of plan.entries()) {
    /** @type {Job[]} */
    const jobs = wave.map(task => ({ task, summary: '', reviewed: false, fault: null }))
    // Commands run only while nobody is editing, and all run again after a fix, which may break a neighbour.
    for (let pass = 0, due = jobs; pass <= fixes && due.length > 0; pass++, due = jobs.filter(fixable)) {
      await all(due, job => work(job, pass))
      await all(jobs, async job => (job.fault ??= await faultIn(job, pass)))
    }

    for (const { task, summary, fault } of jobs) if (!fault) done.push({ item: task, wave: index + 1, summary })
    const failed = jobs.flatMap(({ task, fault }) => (fault ? crew.drop(task, task.name, fault) : []))
    if (failed.length === 0) continue
    const halt = { cause: 'halted', message: `never started, since wave ${index + 1} did not pass` }
    const waiting = plan.slice(index + 1).flatMap(later => later.map(task => crew.drop(task, task.name, halt)))
    crew.degrade(`${counted(failed.length, 'task')} of wave ${index + 1} did not pass, and ${waiting.length} never started`)
    return { done, haltedAt: index + 1, dropped: [...failed, ...waiting] }
  }
  return { done, haltedAt: null, dropped: [] }
}

/**
 * Puts each task in the first wave that follows what it builds on, and in which nobody else may write its files.
 * @type {<T extends Fanfold.Task>(crew: Crew<unknown>, tasks: readonly T[]) => T[][]}
 */
function schedule(crew, tasks) {
  const names = new Set()
  for (const task of tasks) {
    crew.requireTexts({ name: task?.name, prompt: task?.prompt })
    crew.require(Array.isArray(task.files) && task.files.length > 0, `the task ${task.name} lists no \`files\``)
    crew.require(!names.has(task.name), `two tasks are named ${task.name}`)
    names.add(task.name)
  }

  const plan = []
  const placed = new Set()
  for (let waiting = tasks; waiting.length > 0; waiting = waiting.filter(task => !placed.has(task.name))) {
    /** @type {(typeof tasks)[number][]} */
    const wave = []
    for (const task of waiting.filter(({ after = [] }) => after.every(name => placed.has(name)))) {
      if (!wave.some(other => other.files.some(theirs => task.files.some(own => mayOverlap(own, theirs))))) wave.push(task)
    }
    const stuck = waiting.map(task => task.name).join(', ')
    crew.require(wave.length > 0, `\`after\` goes in a circle, or names no task, among ${stuck}`)
    for (const task of wave) placed.add(task.name)
    plan.push(wave)
  }
  return plan
}

/**
 * Compares what comes before the first wildcard. A needless yes only costs a later wave.
 * @type {(one: string, other: string) => boolean}
 */
function mayOverlap(one, other) {
  const [left, right] = [one, other].map(glob => `${glob.replace(/^\.\/|\/$/g, '')}/`.split(/[*?[{]/)[0])
  return left.startsWith(right) || right.startsWith(left)
}
