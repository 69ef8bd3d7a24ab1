// Tournament: a fresh judge for each pair. A winner comes from a knockout, and more places from a quicksort whose every
// level is one round. Both end whatever the judge says, since each round settles somebody.

/** @import { Flow } from './crew.js' */
import { all, Crew } from './crew.js'
import { roles } from './roles.js'
import { prose, record } from './schema.js'
import { tagged } from './text.js'

/**
 * An entrant is known by its seat in the draw. A match gives the winner's seat, or why there is none.
 * @typedef {(one: number, other: number, round: number) => Promise<Fanfold.Attempt<number>>} Play
 * @typedef {{ places: number[], lost: Map<number, Fanfold.Failure>, rounds: number }} Table
 */

const WINNER = { enum: ['A', 'B'] }
const BARE = record({ winner: WINNER })
const EXPLAINED = record({ reason: prose('The difference that decides it, in one or two sentences.'), winner: WINNER })
/** After this many pivots that could not be judged, the fault is not theirs, and more would only cost more. */
const MOST_BAD_PIVOTS = 3

/**
 * @template T
 * @param {Flow} flow
 * @param {readonly T[]} items
 * @param {Fanfold.TournamentOptions<T>} options
 * @returns {Promise<Fanfold.Standings<T>>}
 */
export async function tournament(flow, items, { brief, top = 1, explain = false, judge, ...common }) {
  const crew = new Crew(flow, 'tournament', common)
  crew.requireList(items)
  crew.requireTexts({ brief })
  crew.requireCounts({ top })
  const ask = crew.cast(judge, { model: 'sonnet', tools: [] })

  // A list that is nearly in order already would be the worst case of a quicksort.
  const draw = [...items.keys()].sort((one, other) => scramble(one) - scramble(other))
  const shown = draw.map(index => crew.show(items[index]))
  const itemAt = (/** @type {number} */ seat) => items[draw[seat]]
  const bits = Math.max(1, Math.ceil(Math.log2(items.length)))
  /** @type {Fanfold.Standings<T>['matches']} */
  const matches = []

  /** @type {Play} */
  const play = async (one, other, round) => {
    // Sides alternate by seat, on another of its bits each round. A judge that favours one side then halves every
    // group, and a match has the same sides on resume whoever else has dropped out.
    const turn = top === 1 ? one >> (round + 1) : one >> round % bits
    const [a, b] = turn % 2 ? [other, one] : [one, other]
    const prompt = [roles.judge, brief, tagged('A', shown[a]), tagged('B', shown[b])]
    // Its place is taken now, so that the list does not depend on which judge is quicker.
    const place = matches.length++
    const outcome = await ask(`#${draw[a] + 1} v #${draw[b] + 1}`, prompt, { schema: explain ? EXPLAINED : BARE })
    if (!outcome.ok) return outcome
    const [winner, loser] = outcome.value.winner === 'A' ? [a, b] : [b, a]
    matches[place] = { winner: itemAt(winner), loser: itemAt(loser), reason: outcome.value.reason }
    return { ok: true, value: winner }
  }

  const seats = [...draw.keys()]
  const { places, lost, rounds } = await (top === 1 ? knockOut(seats, play) : quicksort(seats, top, play))
  const accounted = new Set([...places, ...lost.keys()].map(seat => draw[seat]))
  const ranking = places.map(itemAt)
  if (lost.size > 0 && ranking.length === 0) crew.degrade('no item could be placed')
  return {
    winner: ranking[0] ?? null,
    ranking,
    rest: items.filter((_, index) => !accounted.has(index)),
    matches: matches.filter(Boolean),
    rounds,
    dropped: [...lost].map(([seat, why]) => crew.drop(itemAt(seat), crew.name(itemAt(seat), draw[seat]), why)),
  }
}

/**
 * Both sides of a lost match go on to meet someone else, and whoever is in two of those in a row is dropped.
 * @type {(seats: number[], play: Play) => Promise<Table>}
 */
async function knockOut(seats, play) {
  /** @type {Table} */
  const table = { places: seats, lost: new Map(), rounds: 0 }
  const unjudged = new Set()
  while (table.places.length > 1) {
    const field = table.places
    const pairs = Array.from({ length: field.length >> 1 }, (_, index) => field.slice(2 * index, 2 * index + 2))
    const outcomes = await all(pairs, ([one, other]) => play(one, other, table.rounds))
    /** @type {number[][]} */
    const [front, winners, back] = [[], [], []]
    outcomes.forEach((outcome, index) => {
      if (outcome.ok) return winners.push(outcome.value)
      pairs[index].forEach((seat, side) => {
        if (unjudged.has(seat)) table.lost.set(seat, outcome)
        else (side ? back : front).push(seat)
        unjudged.add(seat)
      })
    })
    // Whoever had no opponent moves up, and so has one next time.
    table.places = [...front, ...field.slice(2 * pairs.length), ...winners, ...back]
    for (const seat of winners) unjudged.delete(seat)
    table.rounds++
  }
  return table
}

/**
 * Splits each group that reaches into the `top` places around its first seat, until all those places are settled.
 * @type {(seats: number[], top: number, play: Play) => Promise<Table>}
 */
async function quicksort(seats, top, play) {
  /** @type {Table['lost']} */
  const lost = new Map()
  let groups = [{ seats, badPivots: 0 }]

  for (let rounds = 0; ; rounds++) {
    let ahead = 0
    // Groups that are out of reach are kept, since those ahead of them may yet be dropped.
    const open = new Set(groups.filter(({ seats: { length } }) => (ahead += length) - length < top && length > 1))
    if (open.size === 0) return { places: groups.flatMap(group => group.seats).slice(0, top), lost, rounds }

    const played = await all(groups, group =>
      all(open.has(group) ? group.seats.slice(1) : [], seat => play(seat, group.seats[0], rounds)),
    )
    groups = groups.flatMap((group, index) => {
      if (!open.has(group)) return [group]
      const [[pivot, ...others], outcomes] = [group.seats, played[index]]
      const failures = outcomes.filter(outcome => !outcome.ok)
      // When most of a pivot's matches are lost, the pivot is the likely cause.
      if (failures.length > others.length / 2 && group.badPivots < MOST_BAD_PIVOTS) {
        lost.set(pivot, failures[0])
        // A lone survivor that nobody ever judged has not earned a place.
        if (others.length === 1 && seats.length === lost.size + 1) lost.set(others.pop() ?? pivot, failures[0])
        return [{ seats: others, badPivots: group.badPivots + 1 }]
      }
      /** @type {number[][]} */
      const [better, worse] = [[], []]
      outcomes.forEach((outcome, at) => {
        if (!outcome.ok) lost.set(others[at], outcome)
        else (outcome.value === pivot ? worse : better).push(others[at])
      })
      if (failures.length === others.length) lost.set(pivot, failures[0])
      return [better, lost.has(pivot) ? [] : [pivot], worse].map(part => ({ seats: part, badPivots: 0 }))
    })
    groups = groups.filter(group => group.seats.length > 0)
  }
}

/** Stands in for chance, which a script may not use. */
function scramble(/** @type {number} */ index) {
  let bits = Math.imul(index + 1, 0x9e3779b1)
  bits = Math.imul(bits ^ (bits >>> 15), 0x85ebca6b)
  return bits ^ (bits >>> 13)
}
