// The global `patterns`. `src/vm/modules.rs` lists these files, each after those that it imports.

/** @import { Flow } from './crew.js' */
import { readChange } from './change.js'
import { classify } from './classify.js'
import { degrade } from './crew.js'
import { readList, report, withDefaults } from './edges.js'
import { generate } from './generate.js'
import { untilDone } from './loop.js'
import { fanOut, merge } from './merge.js'
import { retry } from './retry.js'
import { roles } from './roles.js'
import { list, prose, record } from './schema.js'
import { tally } from './tally.js'
import { failureOf } from './text.js'
import { tournament } from './tournament.js'
import { settle, verify } from './verify.js'
import { waves } from './waves.js'

/**
 * @param {() => Flow} flow Gives one workflow's globals, as they are when a pattern is called.
 * @returns {Fanfold.Patterns}
 */
export function library(flow) {
  /** @type {<A extends unknown[], R>(pattern: (flow: Flow, ...values: A) => R) => (...values: A) => R} */
  const bound =
    pattern =>
    (...values) =>
      pattern(flow(), ...values)

  return {
    classify: bound(classify),
    fanOut: bound(fanOut),
    merge: bound(merge),
    verify: bound(verify),
    settle: bound(settle),
    generate: bound(generate),
    tournament: bound(tournament),
    untilDone: bound(untilDone),
    waves: bound(waves),
    retry: bound(retry),
    tally: bound(tally),
    degrade: bound(degrade),
    readList: bound(readList),
    readChange: bound(readChange),
    failureOf,
    report,
    withDefaults,
    roles,
    schema: { list, prose, record },
  }
}
