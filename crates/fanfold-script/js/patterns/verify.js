// Adversarial verification: refuters that vote on each claim, and a settler that rules on what is acted on.

/** @import { Flow } from './crew.js' */
import { all, Crew } from './crew.js'
import { roles } from './roles.js'
import { prose, record } from './schema.js'
import { counted, tagged } from './text.js'

// Evidence comes before the verdict, so that the verdict is written in its light.
const EVIDENCE = prose('What you saw that decides it, and where, in at most three sentences.')
const VOTE = record({ evidence: EVIDENCE, verdict: { enum: ['holds', 'refuted', 'unsure'] } })
const RULING = record({ evidence: EVIDENCE, ruling: { enum: ['accepted', 'rejected', 'unverified'] } })

/**
 * @template T
 * @param {Flow} flow
 * @param {readonly T[]} claims
 * @param {Fanfold.VerifyOptions<T>} options
 */
export async function verify(flow, claims, options) {
  const { rubric, refuters = 3, threshold = 0.5, quorum = 1, max = 100, refuter, ...common } = options
  const crew = new Crew(flow, 'verify', common)
  crew.requireList(claims)
  crew.requireTexts({ rubric })
  crew.requireCounts({ refuters: typeof refuters === 'number' ? refuters : refuters.length, quorum, max })
  crew.require(threshold >= 0.5 && threshold < 1, '`threshold` must be at least 0.5 and below 1')
  const ask = crew.cast(refuter, { model: 'sonnet', readOnly: true })
  const angles = typeof refuters === 'number' ? Array.from({ length: refuters }, () => '') : refuters

  const ballots = await all(claims.slice(0, max), (claim, index) =>
    all(angles, (angle, seat) => {
      const prompt = [roles.refuter, rubric, tagged('claim', crew.show(claim)), angle && `Your angle: ${angle}`]
      return ask(`${crew.name(claim, index)} ${seat + 1}/${angles.length}`, prompt, { schema: VOTE })
    }),
  )

  /** @type {Fanfold.Verified<T> & { dropped: Fanfold.Dropped<T>[] }} */
  const result = { confirmed: [], refuted: [], unverified: [], dropped: [] }
  const overCap = { ok: /** @type {const} */ (false), cause: 'cap', message: `only the first ${max} were checked` }
  claims.forEach((item, index) => {
    /** @type {Fanfold.Vote[]} */
    const votes = []
    for (const outcome of ballots[index] ?? [overCap]) {
      if (outcome.ok) votes.push(outcome.value)
      else result.dropped.push(crew.drop(item, crew.name(item, index), outcome))
    }
    /** @type {(wanted: string) => Fanfold.Vote | undefined} */
    const carried = wanted => {
      const side = votes.filter(vote => vote.verdict === wanted)
      return votes.length >= quorum && side.length > threshold * votes.length ? side[0] : undefined
    }
    const holds = carried('holds')
    const verdict = holds ?? carried('refuted')
    // Refuters look from different angles, so the one that was outvoted may have seen what the others did not.
    const dissent = votes.find(vote => vote.verdict === (holds ? 'refuted' : 'holds'))
    const evidence = verdict ? verdict.evidence + (dissent ? `\nOutvoted: ${dissent.evidence}` : '') : undecided(votes)
    result[holds ? 'confirmed' : verdict ? 'refuted' : 'unverified'].push({ item, evidence, votes })
  })
  crew.expectSome(ballots.flat())
  if (claims.length > max) crew.degrade(`${counted(claims.length - max, 'claim')} past the cap of ${max} went unchecked`)
  const { confirmed, refuted, unverified } = result
  return { ...result, summary: `${confirmed.length} confirmed, ${unverified.length} unverified, ${refuted.length} refuted` }
}

/** @type {(votes: Fanfold.Vote[]) => string} */
const undecided = votes => votes.map(({ verdict, evidence }) => `${verdict}: ${evidence}`).join('\n') || 'Nobody checked it.'

/**
 * @template T
 * @param {Flow} flow
 * @param {readonly T[]} findings
 * @param {Fanfold.SettleOptions<T>} options
 */
export async function settle(flow, findings, { rubric, groupSize = 10, settler, ...common }) {
  const crew = new Crew(flow, 'settle', common)
  crew.requireList(findings)
  crew.requireTexts({ rubric })
  crew.requireCounts({ groupSize })
  const ask = crew.cast(settler, { model: 'opus', readOnly: true })

  const size = Math.min(groupSize, findings.length)
  const starts = [...findings.keys()].filter(index => index % size === 0)
  const tag = (/** @type {number} */ index) => `finding${(index % size) + 1}`
  const outcomes = await all(starts, start => {
    const group = findings.slice(start, start + size)
    // A required field for each finding, so that none can be passed over.
    const schema = record(Object.fromEntries(group.map((_, index) => [tag(index), RULING])))
    const shown = group.map((finding, index) => tagged(tag(index), crew.show(finding)))
    return ask(`${start + 1}-${start + group.length}`, [roles.settler, rubric, ...shown], { schema })
  })

  /** @type {Fanfold.Settled<T> & { dropped: Fanfold.Dropped<T>[] }} */
  const result = { accepted: [], rejected: [], unverified: [], dropped: [] }
  findings.forEach((item, index) => {
    const outcome = outcomes[Math.floor(index / size)]
    if (!outcome.ok) result.dropped.push(crew.drop(item, crew.name(item, index), outcome))
    /** @type {Fanfold.Fitting<typeof RULING>} */
    const { ruling, evidence } = outcome.ok ? outcome.value[tag(index)] : { ruling: 'unverified', evidence: undecided([]) }
    result[ruling].push({ item, evidence })
  })
  // Nothing checks after a settler, so its loss is never a small one.
  if (result.dropped.length > 0) crew.degrade(`${counted(result.dropped.length, 'finding')} went unsettled`)
  const { accepted, rejected, unverified } = result
  return { ...result, summary: `${accepted.length} confirmed, ${unverified.length} unverified, ${rejected.length} rejected` }
}
